"""Ties the samples to UTC, and says so again whenever the clock or the sound card has moved."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

from bittern.config import Clock
from bittern.events import ClockAnchor, Notice, Position
from bittern.sources.gps import Gps
from bittern.system.clock import SystemClock

_LEAST_STEP_S = 1
_LEAST_DRIFT_S = 0.05
_DRIFT_INTERVAL_S = 60
_MOST_RATE_ERROR = 0.01
_VOUCHER_INTERVAL_S = 5
_LEAST_MOVE_DEGREES = 0.001


def clock_voucher(settings: Clock, clock: SystemClock, gps: Gps | None) -> str | None:
    if gps and gps.fix:
        return "gps"
    return "settings" if settings.trust == "always" else clock.voucher()


class Timekeeper:
    """A GPS corrects the station's time without setting the board's clock."""

    def __init__(self, settings: Clock, rate_hz: int, clock: SystemClock, gps: Gps | None) -> None:
        self._settings, self._rate_hz, self._clock, self._gps = settings, rate_hz, clock, gps
        self.voucher: str | None = None
        self.booted_s = clock.booted_s()
        self._anchor: ClockAnchor | None = None
        self._position: Position | None = None
        self._ask_again_s = self._drift_due_s = -math.inf
        self._least_drift_s = math.inf
        self.problem: str | None = None

    def poll(self, sample: int, uptime_s: float) -> Iterator[ClockAnchor | Position | Notice]:
        """`uptime_s` is when that sample was captured."""
        fix = self._gps.fix if self._gps else None
        booted_s = fix.booted_s if fix else self._clock.booted_s()
        step_s, was_trusted = booted_s - self.booted_s, self.voucher is not None
        stepped = abs(step_s) >= _LEAST_STEP_S
        # Trust lasts until a step, even if the network that gave it does not.
        if fix or stepped or (not was_trusted and uptime_s >= self._ask_again_s):
            self.voucher = clock_voucher(self._settings, self._clock, self._gps)
            self._ask_again_s = uptime_s + _VOUCHER_INTERVAL_S

        if self._anchor is None or stepped or was_trusted != (self.voucher is not None):
            cause = "start" if self._anchor is None else "step" if stepped else "trusted"
            self.booted_s = booted_s
            yield self._anchor_at(sample, uptime_s, cause)
            moved = f"moved by {step_s:+.1f} s, and " if cause == "step" else ""
            trust = f"is vouched for by: {self.voucher}" if self.voucher else "is not trusted"
            yield Notice(sample, "clock", f"The clock {moved}{trust}.")
        else:
            yield from self._follow_drift(self._anchor, sample, uptime_s)
        if fix and self._has_moved(fix.latitude, fix.longitude):
            self._position = Position(fix.latitude, fix.longitude)
            yield self._position
            yield Notice(
                sample, "gps", f"The station is at {fix.latitude:.5f}, {fix.longitude:.5f}."
            )

    def _has_moved(self, latitude: float, longitude: float) -> bool:
        last = self._position
        return (
            not last
            or math.dist((last.latitude, last.longitude), (latitude, longitude))
            > _LEAST_MOVE_DEGREES
        )

    def _anchor_at(self, sample: int, uptime_s: float, cause: str) -> ClockAnchor:
        time = datetime.fromtimestamp(self.booted_s + uptime_s, UTC)
        self._anchor = ClockAnchor(sample, time, self.voucher is not None, cause, uptime_s)
        self._drift_due_s, self._least_drift_s = uptime_s + _DRIFT_INTERVAL_S, math.inf
        return self._anchor

    def _follow_drift(
        self, anchor: ClockAnchor, sample: int, uptime_s: float
    ) -> Iterator[ClockAnchor]:
        """A busy board can only make a block seem late, so a minute's earliest is its truest."""
        assert anchor.uptime_s is not None
        counted_s = anchor.uptime_s + (sample - anchor.sample) / self._rate_hz
        self._least_drift_s = min(self._least_drift_s, uptime_s - counted_s)
        if uptime_s < self._drift_due_s:
            return
        real_hz = self._rate_hz * (counted_s - anchor.uptime_s) / (uptime_s - anchor.uptime_s)
        self.problem = None
        if abs(real_hz / self._rate_hz - 1) > _MOST_RATE_ERROR:
            rounded_hz = float(f"{real_hz:.2g}")
            self.problem = (
                f"The microphone gives about {rounded_hz:.0f} Hz, not {self._rate_hz} Hz."
            )
        if abs(self._least_drift_s) >= _LEAST_DRIFT_S:
            yield self._anchor_at(sample, counted_s + self._least_drift_s, "drift")
        self._drift_due_s, self._least_drift_s = uptime_s + _DRIFT_INTERVAL_S, math.inf
