"""The board's clock, and whether anything vouches for it."""

import ctypes
import fcntl
import struct
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

RTC = Path("/sys/class/rtc/rtc0")
#: No true time is earlier. A clock that has lost its battery starts in 1970 or 2000.
EARLIEST_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()

_KERNEL_CLOCK_UNSYNCHRONISED = 5
_RTC_SET_TIME = 0x4024700A
_RTC_TOLERANCE_S = 300  # The two drift apart over months without a boot.


class SystemClock:
    def __init__(self, run: Path = Path("/run"), rtc: Path = RTC) -> None:
        self._rtc = rtc
        # In memory, so they last exactly as long as the boot.
        self._set_by_hand = run / "bittern-clock-set"
        self._timesyncd = run / "systemd/timesync/synchronized"

    @property
    def boot_id(self) -> str:
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()

    def uptime_s(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def booted_s(self) -> float:
        """When the board booted, by its clock. This changes only when the clock is stepped."""
        # A pause between the two halves of a reading can only make it smaller.
        return max(time.time() - self.uptime_s() for _ in range(2))

    def time_s(self) -> float:
        return self.booted_s() + self.uptime_s()

    def sleep(self, seconds: float, stop: threading.Event) -> None:
        stop.wait(seconds)

    def voucher(self) -> str | None:
        if self.time_s() < EARLIEST_S:
            return None
        if self._timesyncd.exists() or self.is_synchronised():
            return "network"
        with suppress(OSError, ValueError):
            if abs(float(self._set_by_hand.read_text(encoding="ascii")) - self.booted_s()) < 2:
                return "hand"
        for chip in self._chips():
            with suppress(OSError, ValueError):
                rtc_s = int((chip / "since_epoch").read_text(encoding="ascii"))
                if abs(rtc_s - self.time_s()) < _RTC_TOLERANCE_S:
                    return "rtc"
        return None

    def is_synchronised(self) -> bool:
        # A zeroed `struct timex` only asks, and changes nothing.
        state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512))
        return state not in (-1, _KERNEL_CLOCK_UNSYNCHRONISED)

    def step(self, time_s: float) -> None:
        time.clock_settime(time.CLOCK_REALTIME, time_s)

    def set_by_hand(self, time_s: float) -> None:
        self.step(time_s)
        self._set_by_hand.write_text(str(self.booted_s()), encoding="ascii")

    @property
    def has_rtc(self) -> bool:
        return bool(self._chips())

    def _chips(self) -> list[Path]:
        """A Pi 5 with an added chip has two."""
        return sorted(self._rtc.parent.glob("rtc*"))

    def set_rtc(self) -> None:
        now = time.gmtime(round(self.time_s()))
        fields = (
            now.tm_sec,
            now.tm_min,
            now.tm_hour,
            now.tm_mday,
            now.tm_mon - 1,
            now.tm_year - 1900,
        )
        for chip in self._chips():
            with Path("/dev", chip.name).open("rb", buffering=0) as device:
                fcntl.ioctl(device, _RTC_SET_TIME, struct.pack("9i", *fields, 0, 0, 0))
