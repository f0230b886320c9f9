"""The program that turns each kind of camera into a transport stream on its standard output."""

import shutil

from bittern.config import Camera
from bittern.config.links import PI_CAMERA
from bittern.system.programs import ProgramError

FFMPEG = ["ffmpeg", "-nostdin", "-hide_banner", "-loglevel", "error"]
_PACKAGES = {"ffmpeg": "ffmpeg", "rpicam-vid": "rpicam-apps"}


def camera_command(camera: Camera) -> list[str]:
    """With a key frame each second, where we have the choice: a video can start only at one."""
    source, (width, height) = camera.source.value if camera.source else PI_CAMERA, camera.size
    encode = (
        "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -fps_mode vfr "
        f"-b:v {camera.bitrate} -force_key_frames expr:gte(t,n_forced)"
    ).split()
    if camera.ffmpeg_input:
        options = [*(argument.value for argument in camera.ffmpeg_input), *encode]
    elif source == PI_CAMERA:
        return (
            "rpicam-vid --timeout 0 --nopreview --verbose 0 --codec libav --libav-format mpegts "
            f"--low-latency --inline --flush --width {width} --height {height} --output - "
            f"--framerate {camera.fps} --intra {camera.fps} --bitrate {camera.bitrate}"
        ).split()
    elif "://" in source:
        options = ["-rtsp_transport", "tcp", "-i", source, "-c:v", "copy"]
    else:
        wanted = ["-video_size", f"{width}x{height}", "-framerate", str(camera.fps)]
        options = ["-f", "v4l2", *wanted, "-i", source, *encode]
    return [*FFMPEG, *options, "-an", "-sn", "-dn", "-flush_packets", "1", "-f", "mpegts", "pipe:1"]


def require_programs(command: list[str]) -> None:
    """ffmpeg finishes the files of any camera."""
    for program in (command[0], FFMPEG[0]):
        if not shutil.which(program):
            raise ProgramError(f"{program} is missing; run: sudo apt install {_PACKAGES[program]}")
