"""One opening of a microphone, read by a thread that does nothing else."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from bittern.events import Microphone, Samples
from bittern.sources.device import Device, OverrunError

LONGEST_BACKLOG_S = 20
_LARGEST_BACKLOG_BYTES = 64e6
_FASTEST_REAL_CLOCK = 1.05
_FILE_LEAD_S = 1


class Block(NamedTuple):
    samples: Samples
    end_uptime_s: float
    lost_before: str | None  # why samples are missing ahead of it
    dropped_frames: int  # how many, where that is known


class Capture:
    """Everything that can hang happens in its thread, which can be abandoned."""

    def __init__(
        self, open_device: Callable[[], Device], rate_hz: int, uptime_s: Callable[[], float]
    ) -> None:
        self._rate_hz, self._uptime_s = rate_hz, uptime_s
        self._queue: queue.SimpleQueue[Microphone | Block | Exception] = queue.SimpleQueue()
        self._frames_put = self._frames_taken = 0  # Each has one writer, so neither needs a lock.
        self._closed, self._taken = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=[open_device], daemon=True)
        self._thread.start()

    @property
    def backlog_s(self) -> float:
        return (self._frames_put - self._frames_taken) / self._rate_hz

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def get(self, timeout_s: float) -> Microphone | Block | None:
        """Raises what ended the capture, after the blocks that came before it."""
        try:
            item = self._queue.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            raise item
        if isinstance(item, Block):
            self._frames_taken += len(item.samples)
            self._taken.set()
        return item

    def close(self, wait_s: float) -> None:
        self._closed.set()
        self._taken.set()
        self._thread.join(wait_s)

    def _run(self, open_device: Callable[[], Device]) -> None:
        try:
            with closing(open_device()) as device:
                self._queue.put(device.microphone)
                self._read(device)
        except Exception as error:  # noqa: BLE001 (raised again by `get`)
            self._queue.put(error)

    def _read(self, device: Device) -> None:
        began_s, overran, dropped = time.monotonic(), False, 0
        while not self._closed.is_set():
            try:
                reading = device.read()
            except OverrunError:
                overran = True
                continue
            if reading is None:
                continue
            samples, now_s = reading.samples, self._uptime_s()
            backlog_bytes = (self._frames_put - self._frames_taken) * samples[0].nbytes
            fullness = max(
                self.backlog_s / LONGEST_BACKLOG_S, backlog_bytes / _LARGEST_BACKLOG_BYTES
            )
            # One long gap is more use than many short ones.
            if fullness > (0.5 if dropped else 1):
                dropped += len(samples)
                continue
            cause = "overrun" if overran else "backlog" if dropped else None
            self._frames_put += len(samples)
            self._queue.put(
                Block(samples, now_s - reading.waiting_frames / self._rate_hz, cause, dropped)
            )
            overran, dropped = False, 0
            self._pace(began_s)

    def _pace(self, began_s: float) -> None:
        """A device that outruns the clock is a file. Waiting for the core loses nothing of that."""
        elapsed_s = time.monotonic() - began_s
        is_a_file = (
            self._frames_put / self._rate_hz > _FILE_LEAD_S + _FASTEST_REAL_CLOCK * elapsed_s
        )
        while is_a_file and self.backlog_s > _FILE_LEAD_S and not self._closed.is_set():
            self._taken.wait()
            self._taken.clear()
