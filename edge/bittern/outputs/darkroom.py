"""Turns the raw parts of videos and photos into their files, by ffmpeg, without waiting for it.

The parts stay on the card until the file is in the log, so after a crash the work is done again.
"""

import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from bittern.events import ClipEnd, ClipSaved
from bittern.layout import UNFINISHED_FOLDER
from bittern.outputs.clip_plans import ClipPlan
from bittern.outputs.clips import partial_path
from bittern.sources.camera import last_complaint
from bittern.sources.camera_programs import FFMPEG
from bittern.system import programs
from bittern.system.programs import ProgramError

_PATIENCE_S = 60  # and as long again as the video lasts
# systemd stops a service by signalling all its processes, while there is still time to finish.
_TOLD_TO_STOP = (255, -signal.SIGTERM)


def picture_path(folder: Path, plan: ClipPlan) -> Path:
    return partial_path(folder, plan).with_suffix(".ts")


def sound_path(folder: Path, plan: ClipPlan) -> Path:
    return partial_path(folder, plan).with_suffix(".wav")


def _command(folder: Path, plan: ClipPlan) -> list[str]:
    picture, sound, result = (
        f"file:{path(folder, plan).absolute()}" for path in (picture_path, sound_path, partial_path)
    )
    command = [*FFMPEG, "-y", "-f", "mpegts", "-i", picture]
    if plan.track[1] == "photo":
        still = f"-ss {max(0, plan.lead_s):.3f} -frames:v 1 -q:v 2 -pix_fmt yuvj420p -f mjpeg"
        return [*command, *still.split(), result]
    # Both tracks start at zero, since many players ignore an offset.
    align = f"adelay=delays={plan.lead_s * 1000:.1f}:all=1"
    tracks = f"-map 0:v:0 -map 1:a -c:v copy -af {align} -ar 48000 -c:a aac -f mp4"
    notes = "\n".join(f"{name}: {value}" for name, value in plan.guano.items() if value)
    return [*command, "-i", sound, *tracks.split(), "-metadata", f"comment={notes}", result]


class _Job(NamedTuple):
    process: subprocess.Popen[bytes]
    complaints: IO[bytes]
    give_up_s: float


class Darkroom:
    """One at a time, in order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.waiting: deque[tuple[ClipPlan, ClipEnd]] = deque()
        self._job: _Job | None = None
        self._failed: set[str] = set()  # tried again at the next start
        self._restarted = ""
        self.problem: str | None = None

    @property
    def paths(self) -> set[str]:
        return self._failed | {plan.path for plan, _ in self.waiting}

    def finished(self) -> Iterator[tuple[ClipSaved, ClipPlan]]:
        """Moves the work along, and gives what is done."""
        while self.waiting:
            plan, end = self.waiting[0]
            try:
                self._job = self._job or self._start(plan, end)
                if self._job.process.poll() in _TOLD_TO_STOP and self._restarted != plan.path:
                    self.close()
                    self._job, self._restarted = self._start(plan, end), plan.path
                if not self._is_done(self._job):
                    return
                saved, self.problem = self._keep(plan, end), None
            except (ProgramError, OSError) as error:
                saved, reason = None, getattr(error, "strerror", None) or str(error).rstrip(".")
                self._failed.add(plan.path)
                self.problem = (
                    f"A {plan.track[1]} could not be finished ({reason}). "
                    f"Its parts are in {UNFINISHED_FOLDER}."
                )
            self.close()
            self.waiting.popleft()
            if saved:
                yield saved, plan

    def close(self) -> None:
        if self._job:
            programs.kill(self._job.process)
            self._job.complaints.close()
        self._job = None

    def _start(self, plan: ClipPlan, end: ClipEnd) -> _Job:
        complaints = TemporaryFile(dir="/dev/shm")  # noqa: SIM115 (closed with the job)
        process = programs.start(_command(self._folder, plan), subprocess.DEVNULL, complaints)
        programs.yield_to_capture(process)
        length_s = (end.end - end.start) / plan.audio.rate_hz
        return _Job(process, complaints, time.monotonic() + _PATIENCE_S + length_s)

    @staticmethod
    def _is_done(job: _Job) -> bool:
        status = job.process.poll()
        if status is None and time.monotonic() > job.give_up_s:
            raise ProgramError("ffmpeg took too long")
        if status:
            job.complaints.seek(max(0, job.complaints.tell() - programs.KEPT_OUTPUT_BYTES))
            raise ProgramError(last_complaint(job.complaints.read()) or "ffmpeg failed")
        return status == 0

    def _keep(self, plan: ClipPlan, end: ClipEnd) -> ClipSaved:
        partial, whole = partial_path(self._folder, plan), self._folder / plan.path
        if not (size_bytes := partial.stat().st_size):
            raise ProgramError("it has no picture")
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        whole.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(whole)
        return ClipSaved(end, plan.path, size_bytes, plan.event)
