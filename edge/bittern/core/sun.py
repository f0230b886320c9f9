"""When the sun rises and sets, from its elevation alone, so that polar days need no exceptions.

Times are seconds since the Unix epoch.
"""

from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache

DAY_S = 86_400
# Of the sun's centre, without refraction: its top edge on the horizon, and civil twilight.
ELEVATIONS = {"dawn": -6, "sunrise": -0.833, "sunset": -0.833, "dusk": -6}
MORNING_EVENTS = ("dawn", "sunrise")


class Sun:
    """A day runs from the sun's lowest point to its next. Where it never sets, it rises as the day
    begins and sets as it ends; where it never rises, it does both at noon."""

    def __init__(self, latitude: float, longitude: float, zone: tzinfo | None) -> None:
        from astral import Observer  # Most settings have no use for it.

        self._observer, self._zone = Observer(latitude, longitude), zone
        self._noon_after_utc_midnight_s = DAY_S / 2 - longitude / 360 * DAY_S
        self.time = lru_cache(16)(self._time)

    def _time(self, event: str, day: date) -> float:
        noon_s = self._turning_point(day, 0)
        dark_s = self._turning_point(day, -1 if event in MORNING_EVENTS else 1)
        if self._is_up(event, dark_s):
            return dark_s
        light_s = noon_s
        while self._is_up(event, noon_s) and abs(light_s - dark_s) > 1:
            middle_s = (light_s + dark_s) // 2
            light_s, dark_s = (
                (middle_s, dark_s) if self._is_up(event, middle_s) else (light_s, middle_s)
            )
        return light_s

    def stays_up(self, event: str, day: date) -> bool:
        """Through the night that follows this day."""
        return self._is_up(event, self._turning_point(day, 1))

    def _is_up(self, event: str, time_s: float) -> bool:
        return self._elevation(time_s) > ELEVATIONS[event]

    def _elevation(self, time_s: float) -> float:
        from astral.sun import elevation

        return elevation(self._observer, datetime.fromtimestamp(time_s, UTC), with_refraction=False)

    def _turning_point(self, day: date, half_days: int) -> float:
        """The sun's highest point on this day, or its lowest half a day before or after."""
        mean_s = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        mean_s += round(self._noon_after_utc_midnight_s)
        # Zones near the date line are a whole day from their longitude's time.
        if self._zone:
            mean_s += DAY_S * (day - datetime.fromtimestamp(mean_s, self._zone).date()).days
        mean_s += half_days * DAY_S / 2
        # The real sun runs up to 17 minutes from the mean one.
        nearby_s = [mean_s + 180 * step for step in range(-6, 7)]
        return (min if half_days else max)(nearby_s, key=self._elevation)
