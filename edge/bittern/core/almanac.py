"""The local time of any sample, for rules that count days or keep hours."""

from datetime import datetime

from msgspec.structs import replace

from bittern.config import Settings, Window
from bittern.core.schedule import Schedule
from bittern.core.sun import DAY_S
from bittern.events import ClockAnchor


class Almanac:
    def __init__(self, settings: Settings, rate_hz: int) -> None:
        self.rate_hz, self._settings = rate_hz, settings
        self.anchor: ClockAnchor | None = None
        self._locate(settings.station.position)

    def set_position(self, latitude: float, longitude: float) -> None:
        self._locate(self._settings.station.position or (latitude, longitude))

    def _locate(self, position: tuple[float, float] | None) -> None:
        self.position = position
        self._hours: dict[tuple[Window, ...], Schedule] = {}
        # A day by UTC would end in the middle of a morning in Borneo.
        by_place = self._schedule(()).zone if position else None
        self._zone = self._settings.station.zone or by_place

    def _schedule(self, windows: tuple[Window, ...]) -> Schedule:
        if windows not in self._hours:
            self._hours[windows] = Schedule(
                replace(self._settings, schedule=windows), self.position
            )
        return self._hours[windows]

    def local_time(self, sample: int) -> datetime | None:
        time = self.anchor.time_at(sample, self.rate_hz) if self.anchor else None
        return time.astimezone(self._zone) if time and time.tzinfo and self._zone else time

    def day(self, sample: int) -> str:
        time = self.local_time(sample)
        return time.date().isoformat() if time else str(sample // (DAY_S * self.rate_hz))

    def is_during(self, windows: tuple[Window, ...], sample: int) -> bool:
        """While the time is in doubt it says yes, so that a wrong clock hides no call."""
        if not (windows and self.anchor and self.anchor.trusted):
            return True
        time_s = self.anchor.time_at(sample, self.rate_hz).timestamp()
        return self._schedule(windows).state_at(time_s)[0]
