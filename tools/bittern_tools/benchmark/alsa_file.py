"""A microphone with no sound card: real libasound, reading a file or a pipe."""

import fcntl
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PERIODS_PER_S = 20  # as bittern.sources.alsa asks for


def alsa_config(folder: Path, raw: Path, more: str = "") -> dict[str, str]:
    """The environment in which the device `testmic` delivers the bytes of `raw`."""
    path = folder / "asound.conf"
    path.write_text(
        "</usr/share/alsa/alsa.conf>\n"
        'pcm.testmic { type file; slave.pcm { type null }; file "/dev/null"; format "raw"; '
        f'infile "{raw.absolute()}" }}\n{more}\n',
        encoding="utf-8",
    )
    return {**os.environ, "ALSA_CONFIG_PATH": str(path.absolute())}


class PacedPipe:
    """Writes periods into a named pipe in real time, as a sound card fills its buffer."""

    def __init__(self, path: Path, periods: Iterable[bytes]) -> None:
        os.mkfifo(path)
        self.sent_s = 0.0
        self.began_s = 0.0  # the monotonic time of the first sample
        self._path = path
        self._thread = threading.Thread(target=self._write, args=[periods], daemon=True)
        self._thread.start()

    def _write(self, periods: Iterable[bytes]) -> None:
        with suppress(BrokenPipeError), self._path.open("wb", buffering=0) as pipe:
            # As much as a card would buffer.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
            self.began_s = time.monotonic()
            for number, period in enumerate(periods, start=1):
                due_s = self.began_s + number / PERIODS_PER_S
                time.sleep(max(0, due_s - time.monotonic()))
                pipe.write(period)
                self.sent_s = number / PERIODS_PER_S

    def close(self) -> None:
        """Once its reader has gone, or if there never was one."""
        os.close(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK))
        self._thread.join(2)
        self._path.unlink()
