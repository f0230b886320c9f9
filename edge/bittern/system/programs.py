"""Other programs, run so that none can hang the station, flood it, or be left behind."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from bittern.errors import BitternError

KEPT_OUTPUT_BYTES = 1000
_PIPE_BYTES = 65_536
_POLL_S = 0.02
_BACKGROUND_NICENESS = 10


class ProgramError(BitternError):
    def __init__(self, sentence: str, output: str = "") -> None:
        super().__init__(sentence)
        self.output = output


def start(
    command: Sequence[str],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes] | None,
    environment: Mapping[str, str] = {},
    folder: Path | None = None,
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C leaves it to us, and `kill` gets its children."""
    inherited = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=inherited | dict(environment),
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        raise ProgramError(f"{command[0]} cannot be run: {error.strerror}.") from error


def yield_to_capture(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, _BACKGROUND_NICENESS)


def kill(process: subprocess.Popen[bytes]) -> None:
    """A process that is stuck in a driver cannot die, and is not waited for."""
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
    for pipe in filter(None, [process.stdout, process.stderr]):
        pipe.close()


def run(
    command: Sequence[str],
    timeout_s: float,
    environment: Mapping[str, str] = {},
    *,
    folder: Path | None = None,
    with_errors: bool = False,
    abort: threading.Event | None = None,
) -> str:
    """The start of what it prints. What it starts in the background is neither awaited nor ended,
    unless it overruns its time."""
    errors = subprocess.STDOUT if with_errors else None
    process = start(command, subprocess.PIPE, errors, environment, folder)
    assert process.stdout
    output, give_up_s = b"", time.monotonic() + timeout_s
    try:
        while True:
            has_ended = process.poll() is not None
            if select.select([process.stdout], [], [], 0 if has_ended else _POLL_S)[0]:
                more = os.read(process.stdout.fileno(), _PIPE_BYTES)
                output = (output + more)[:KEPT_OUTPUT_BYTES]
                if not more or len(output) == KEPT_OUTPUT_BYTES:
                    # Pausing keeps a flood from taking the processor.
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            text = output.decode(errors="replace").strip()
            if has_ended:
                break
            if abort and abort.is_set():
                raise ProgramError(f"{command[0]} was ended as the station stopped.", text)
            if time.monotonic() > give_up_s:
                raise ProgramError(f"{command[0]} took over {timeout_s:g} s.", text)
    finally:
        kill(process)
    if process.returncode:
        raise ProgramError(f"{command[0]} failed with status {process.returncode}.", text)
    return text
