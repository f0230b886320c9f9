"""Halting, waking, and the battery's voltage."""

import math
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from bittern.config import Battery, Power
from bittern.errors import BitternError
from bittern.system import programs
from bittern.system.clock import RTC

_COMMAND_TIMEOUT_S = 20
_ALARM_TOLERANCE_S = 5
_RTCS_THAT_WAKE = ("rpi-rtc", "rtc_cmos")  # a Pi 5's, and a PC's


class PowerError(BitternError):
    pass


def _run(command: Sequence[str], environment: Mapping[str, str] = {}) -> str:
    try:
        return programs.run(command, _COMMAND_TIMEOUT_S, environment)
    except programs.ProgramError as error:
        raise PowerError(str(error)) from error


class PowerSwitch:
    def __init__(
        self, settings: Power, rtc: Path = RTC, halt: Sequence[str] = ("systemctl", "poweroff")
    ) -> None:
        self._wake_command, self._rtc, self._halt_command = settings.wake_command, rtc, halt

    def arm(self, in_s: float, now_s: float) -> None:
        """Returns only once the alarm is set. It is set by a delay, and not by a time, so it is
        right even where the clock chip is not."""
        delay_s = round(in_s)
        if self._wake_command:
            wake = datetime.fromtimestamp(round(now_s + delay_s), UTC)
            times = {"BITTERN_WAKE_IN_S": str(delay_s), "BITTERN_WAKE_UTC": f"{wake:%FT%TZ}"}
            _run(self._wake_command, times)
            return
        try:
            # Other chips accept an alarm too, but are not wired to switch the board on.
            if not (self._rtc / "name").read_text(encoding="ascii").startswith(_RTCS_THAT_WAKE):
                raise PowerError("This board's RTC cannot switch it on; it needs a 'wake_command'.")
            self.disarm()  # An alarm that is already set cannot be changed.
            due_s = self._read("since_epoch") + delay_s
            (self._rtc / "wakealarm").write_text(str(due_s), encoding="ascii")
            if abs(self._read("wakealarm") - due_s) > _ALARM_TOLERANCE_S:
                raise PowerError("The wake alarm did not keep the time that it was given.")
        except OSError as error:
            raise PowerError(
                f"The wake alarm cannot be set: {error.strerror}, {self._rtc}."
            ) from error

    def disarm(self) -> None:
        (self._rtc / "wakealarm").write_text("0", encoding="ascii")

    def _read(self, name: str) -> int:
        return int((self._rtc / name).read_text(encoding="ascii").strip() or 0)

    def halt(self) -> None:
        _run(self._halt_command)


def read_volts(settings: Battery) -> float:
    try:
        text = (
            Path(settings.file).read_text("ascii", "replace")
            if settings.file
            else _run(settings.command)
        )
    except OSError as error:
        raise PowerError(
            f"The battery cannot be read: {error.strerror}, {settings.file}."
        ) from error
    with suppress(ValueError, IndexError):
        volts = float(text.split()[0]) * settings.scale
        # A board that is running has some voltage, so 0 is a fault of the sensor.
        if volts > 0 and math.isfinite(volts):
            return volts
    raise PowerError(f"The battery's reading, {text[:20]!r}, is not a voltage.")


class BatteryGauge:
    """Reads in the background, so that a slow command delays nothing."""

    def __init__(self, settings: Battery, interval_s: float = 10) -> None:
        self.volts: float | None = None
        self.problem: str | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._follow, args=(settings, interval_s), daemon=True).start()

    def _follow(self, settings: Battery, interval_s: float) -> None:
        while not self._closed.is_set():
            try:
                self.volts, self.problem = read_volts(settings), None
            except PowerError as error:
                self.volts, self.problem = None, str(error)
            self._closed.wait(interval_s)

    def close(self) -> None:
        self._closed.set()
