"""Keeps a camera running while it is wanted. It is a program of its own, so it can be killed."""

import fcntl
import os
import re
import select
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from bittern import config
from bittern.events import Event, Watching
from bittern.sources.camera_programs import camera_command, require_programs
from bittern.sources.mpegts import FrameSplitter
from bittern.sources.reel import MOST_BYTES, Cue, Reel
from bittern.system import programs
from bittern.system.programs import ProgramError

STARTING_S = 20
STALL_S = 5
TOO_MUCH_VIDEO = (
    f"The camera's last {MOST_BYTES / 1e6:.0f} MB do not reach back far enough, so videos start "
    "late or are lost; lower its bitrate, or 'before' and 'within'."
)
_LONGEST_RETRY_S = 30
_PIPE_BYTES = 1 << 20
_POLL_S = 0.1


def last_complaint(output: bytes) -> str:
    """Without any address, which may hold a password, or any pointer, which is never the same."""
    lines = output.decode(errors="replace").strip().splitlines() or [""]
    plain = re.sub(r"\w+://\S+?(?=:?(\s|$))", "its address", re.sub(r"\[.*?\] *", "", lines[-1]))
    return plain.strip(" .")[:200]


class Camera:
    def __init__(
        self, settings: config.Camera, hindsight_s: float, uptime_s: Callable[[], float]
    ) -> None:
        self._settings, self._uptime_s = settings, uptime_s
        self._hindsight_s = hindsight_s
        # Earlier ones are kept too: a call is asked for late, and the camera may have died since.
        self._reels: list[Reel] = []
        self._wanted, self._closed = threading.Event(), threading.Event()
        self.problem: str | None = None
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self._thread.start()

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if type(event) is Watching:
                (self._wanted.set if event.on else self._wanted.clear)()
        return ()

    def cue(self, start_s: float, end_s: float) -> Cue | None:
        return next(filter(None, (reel.cue(start_s, end_s) for reel in self._reels)), None)

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._thread.join(2)

    def _keep_running(self) -> None:
        retry_s = 0.0
        while self._wanted.wait() and not self._closed.is_set():
            began_s = time.monotonic()
            try:
                self._run()
            except (ProgramError, OSError) as error:
                self.problem = f"The camera does not work: {str(error).rstrip('.')}."
                worked_a_while = time.monotonic() - began_s > 60
                retry_s = 0.5 if worked_a_while else min(_LONGEST_RETRY_S, 2 * retry_s + 0.5)
                self._closed.wait(retry_s)

    def _run(self) -> None:
        command = camera_command(self._settings)
        require_programs(command)
        reel = Reel(self._hindsight_s, self._settings.delay_s)
        process = programs.start(command, subprocess.PIPE, subprocess.PIPE)
        try:
            programs.yield_to_capture(process)
            self._read(process, reel)
        finally:
            reel.has_ended = True
            programs.kill(process)

    def _read(self, process: subprocess.Popen[bytes], reel: Reel) -> None:
        assert process.stdout
        assert process.stderr
        video, remarks = process.stdout.fileno(), process.stderr.fileno()
        with suppress(OSError):
            fcntl.fcntl(video, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(remarks, False)
        splitter, said = FrameSplitter(), b""
        give_up_s = time.monotonic() + STARTING_S
        while self._wanted.is_set() and not self._closed.is_set():
            data = (
                os.read(video, _PIPE_BYTES) if select.select([video], [], [], _POLL_S)[0] else None
            )
            arrival_s = self._uptime_s()
            if data == b"":
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)  # for its last words
            with suppress(BlockingIOError):
                said = (said + os.read(remarks, _PIPE_BYTES))[-programs.KEPT_OUTPUT_BYTES :]
            if data == b"":
                raise ProgramError(last_complaint(said) or "its program has ended")
            try:
                frames = list(splitter.feed(data or b"", arrival_s))
            except ValueError:
                raise ProgramError("what it sends is not video") from None
            for frame in frames:
                reel.add(frame)
                if frame.is_key and not reel.header:
                    reel.header, self._reels = splitter.header, [*self._reels, reel]
            if frames and reel.header:
                self.problem = TOO_MUCH_VIDEO if reel.is_too_short else None
                self._reels = [each for each in self._reels if each.useful_until_s > arrival_s]
                give_up_s = time.monotonic() + STALL_S
            elif time.monotonic() > give_up_s:
                raise ProgramError("it gives no pictures")
