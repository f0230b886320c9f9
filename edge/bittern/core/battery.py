"""Decides from a battery's voltage when to stop listening, and when to start again."""

from bittern.config import Battery

LOW_BATTERY = "low_battery"

_LOW_FOR_S = 30  # A voltage dips for a moment under load.
# After this long with no reading it is taken for good: a failed sensor must not end a season.
_SENSOR_PATIENCE_S = 600
_RESUME_MARGIN = 1.05


class BatteryWatch:
    def __init__(self, limits: Battery | None, now_s: float, was_low: bool) -> None:
        self._limits = limits
        self._good_at_s = self._read_at_s = now_s
        self.is_low = was_low and limits is not None

    def update(self, volts: float | None, now_s: float) -> str | None:
        """Says so when its verdict changes."""
        if not (limits := self._limits):
            return None
        if volts:
            self._read_at_s = now_s
        if not volts or volts >= limits.low_v:
            self._good_at_s = now_s
        was_low = self.is_low
        if was_low:
            recharged = (volts or 0) >= (limits.resume_v or _RESUME_MARGIN * limits.low_v)
            self.is_low = not recharged and now_s - self._read_at_s < _SENSOR_PATIENCE_S
        else:
            self.is_low = now_s - self._good_at_s >= _LOW_FOR_S
        if self.is_low == was_low:
            return None
        action = "Stopping: the battery is low" if self.is_low else "Listening again"
        return f"{action}, at {volts:.2f} V." if volts else f"{action}."
