"""A board whose time passes as fast as its microphone is read."""

import threading
from collections.abc import Callable

from bittern.events import Microphone, Samples
from bittern.sources.device import Reading
from bittern.system.clock import SystemClock


class SimulatedClock(SystemClock):
    boot_id = "simulated"

    def __init__(self, booted_s: float, vouched_by: str | None = "rtc") -> None:
        super().__init__()
        self.now_s, self.boot_time_s, self.vouched_by = 0.0, booted_s, vouched_by

    def uptime_s(self) -> float:
        return self.now_s

    def booted_s(self) -> float:
        return self.boot_time_s

    def sleep(self, seconds: float, stop: threading.Event) -> None:
        self.now_s += seconds

    def voucher(self) -> str | None:
        return self.vouched_by

    def step(self, time_s: float) -> None:
        self.boot_time_s = time_s - self.now_s


class SimulatedMicrophone:
    microphone = Microphone("int16", "a simulated microphone")

    def __init__(
        self, clock: SimulatedClock, rate_hz: float, hear: Callable[[float], Samples]
    ) -> None:
        """`hear` gives the block that begins at an uptime, or raises a fault."""
        self._clock, self._rate_hz, self._hear = clock, rate_hz, hear

    def read(self) -> Reading | None:
        samples = self._hear(self._clock.now_s)
        self._clock.now_s += len(samples) / self._rate_hz
        return Reading(samples, 0)

    def close(self) -> None:
        """It holds nothing."""
