"""How well a video's sound and picture agree, by a camera whose frames show their own time."""

import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.sources.camera_programs import FFMPEG, require_programs
from bittern_tools.benchmark.alsa_file import PERIODS_PER_S, PacedPipe, alsa_config
from bittern_tools.console import say, write_table

_RATE_HZ = 48_000
_BITS, _BIT_PIXELS, _HEIGHT = 24, 16, 64
_CALL_LEVEL = 0.3


def clock_picture(epoch_s: float) -> list[str]:
    """ffmpeg's input for frames that spell, in stripes, the milliseconds since `epoch_s`."""
    stripes = f"255*mod(floor(T*1000/pow(2,floor(X/{_BIT_PIXELS}))),2)"
    filters = [
        f"color=s={_BITS * _BIT_PIXELS}x{_HEIGHT}:r=25,format=gray,realtime,settb=1/1000",
        f"setpts=RTCTIME/1000-{epoch_s * 1000:.0f},geq=lum='{stripes}'",
    ]
    return ["-f", "lavfi", "-i", ",".join(filters)]


def _decoded(path: Path, *options: str) -> bytes:
    command = [*FFMPEG, "-xerror", "-i", f"file:{path}", *options, "-"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def times_shown_s(path: Path) -> NDArray[np.float64]:
    """What a player shows at each 10 ms of a video, or what a photo shows."""
    timing = ["-vf", "fps=100:start_time=0:round=up"] if path.suffix == ".mp4" else []
    pixels = _decoded(path, *timing, "-pix_fmt", "gray", "-f", "rawvideo")
    frames = np.frombuffer(pixels, np.uint8).reshape(-1, _HEIGHT, _BITS, _BIT_PIXELS)
    bits = frames[:, _HEIGHT // 2, :, _BIT_PIXELS // 2] > 128
    return np.asarray(bits @ 2 ** np.arange(_BITS) / 1000)


def calls_heard_s(path: Path) -> NDArray[np.float64]:
    """Where each call of `calling` begins in a video's sound."""
    options = ["-af", "aresample=first_pts=0", "-ac", "1", "-ar", str(_RATE_HZ), "-f", "f32le"]
    loud = np.flatnonzero(np.abs(np.frombuffer(_decoded(path, *options), np.float32)) > 0.1)
    return np.asarray(loud[np.diff(loud, prepend=-_RATE_HZ) > _RATE_HZ / 10] / _RATE_HZ)


def calling(length_s: int, *starts_s: float) -> list[bytes]:
    """Periods of hiss, with a tone at each of those times."""
    samples = np.random.default_rng(0).normal(0, 0.002, length_s * _RATE_HZ)
    tone = _CALL_LEVEL * np.sin(2 * np.pi * 1000 * np.arange(_RATE_HZ // 4) / _RATE_HZ)
    for start_s in starts_s:
        samples[round(start_s * _RATE_HZ) :][: len(tone)] += tone
    periods = np.rint(samples * 32767).astype(np.int16).reshape(-1, _RATE_HZ // PERIODS_PER_S)
    return [period.tobytes() for period in periods]


class Filmed(NamedTuple):
    files: list[Path]
    calls_s: NDArray[np.float64]  # when they were made, by the camera's clock

    def errors_s(self, video: Path) -> NDArray[np.float64]:
        """As each call is heard, how much later than its true time the picture is."""
        shown_s = times_shown_s(video)[np.rint(calls_heard_s(video) * 100).astype(int)]
        nearest = np.abs(shown_s[:, None] - self.calls_s).argmin(axis=1)
        return np.asarray(shown_s - self.calls_s[nearest])


def film(
    folder: Path, epoch_s: float, camera: object, do: object, length_s: int, *calls_s: float
) -> Filmed:
    """Runs a station in real time, with these settings for its camera and its one trigger."""
    settings = {
        "audio": {"device": "testmic", "sample_rate_hz": _RATE_HZ},
        "camera": camera,
        "detectors": {"calls": {"type": "hilbert"}},
        "triggers": [{"do": do}],
    }
    (folder / "site.yaml").write_text(json.dumps(settings), encoding="utf-8")
    command = [sys.executable, "-m", "bittern_tools", "run", "-c", "site.yaml", "-o", "out"]
    environment = alsa_config(folder, folder / "pipe")
    with closing(PacedPipe(folder / "pipe", calling(length_s, *calls_s))) as pipe:
        command += ["--for", f"{length_s}s"]
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    began_s = pipe.began_s + time.time() - time.monotonic() - epoch_s
    return Filmed(sorted(folder.glob("out/clips/2*/*")), began_s + np.array(calls_s))


def report_filming(quick: bool) -> None:
    require_programs(FFMPEG)
    epoch_s, before_s = time.time(), 3
    pairs_s = 6 + 10.37 * np.arange(1 if quick else 6)
    camera = {"ffmpeg_input": clock_picture(epoch_s)}
    do = [{"video": {"before": f"{before_s}s", "after": "2s"}}]
    with TemporaryDirectory(prefix="bittern-") as scratch:
        calls_s = sorted([*pairs_s, *(pairs_s + 1.5)])
        filmed = film(Path(scratch), epoch_s, camera, do, int(pairs_s[-1]) + 9, *calls_s)
        errors_s = np.concatenate([filmed.errors_s(video) for video in filmed.files])
        leads_s = filmed.calls_s[::2] - [times_shown_s(video)[0] for video in filmed.files]
    say(f"Video of {len(calls_s)} calls in pairs, at 25 frames a second")
    write_table(
        [
            ("", "measured", "target"),
            ("Files", len(filmed.files), len(pairs_s)),
            ("Least picture ahead of a call", f"{leads_s.min():.2f} s", f"{before_s} s"),
            (
                "Worst gap between sound and picture",
                f"{np.abs(errors_s).max() * 1e3:.0f} ms",
                "100 ms",
            ),
        ]
    )
