"""When to listen. docs/recorder.md states the rules. Times are seconds since the Unix epoch."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from bittern.config import Settings, TimeOfDay, Window
from bittern.core.sun import DAY_S, MORNING_EVENTS, Sun
from bittern.events import ClockAnchor

type Span = tuple[float, float]

_HOUR_S = 3600
_WHOLE_DAY = TimeOfDay("midnight", 0), TimeOfDay("midnight", DAY_S)
_USUAL_HOUR = {"midnight": 0, "dawn": 5.5, "sunrise": 6, "sunset": 18, "dusk": 18.5}
# How far the sun's times stray from their usual hours, at the latitudes where most people work.
_SEASONAL_SWING_S = 5 * _HOUR_S
_MIDNIGHT_SUN_MARGIN_S = _HOUR_S


def _usual_s(when: TimeOfDay) -> float:
    return _USUAL_HOUR[when.event] * _HOUR_S + when.offset_s


def _ends_next_day(start: TimeOfDay, end: TimeOfDay) -> bool:
    """Decided by the window's wording, so that a season that closes it cannot make it 23 hours."""
    if start.event == end.event:
        return end.offset_s <= start.offset_s
    if "midnight" in (start.event, end.event):
        return _usual_s(end) < _usual_s(start) - _SEASONAL_SWING_S
    return start.event not in MORNING_EVENTS and end.event in MORNING_EVENTS


def merge(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_s)
        else:
            merged.append((start_s, end_s))
    return merged


class Schedule:
    def __init__(self, settings: Settings, position: tuple[float, float] | None = None) -> None:
        """`position` stands in where the settings give none."""
        self._windows = settings.schedule
        position = settings.station.position or position
        needs_sun = any(window.follows_the_sun for window in self._windows)
        zone = settings.station.zone
        self._sun = Sun(*position, zone) if position and needs_sun else None
        #: With no windows, or with no place for the sun's, the station listens all the time.
        self.applies = bool(self._windows) and (bool(position) or not needs_sun)
        by_longitude = timezone(timedelta(hours=round(position[1] / 15))) if position else UTC
        self.zone: tzinfo = zone or by_longitude
        self._around = lru_cache(1)(self._merge_around)

    def windows(self, first_day: date, days: int) -> list[Span]:
        """Those that belong to these days, by the station's calendar."""
        return merge(
            span
            for day in (first_day + timedelta(days=number) for number in range(days))
            for window in self._windows or [Window()]
            for span in self._spans(window, day)
        )

    def state_at(self, time_s: float) -> tuple[bool, float]:
        """Whether to listen, and a time before which that will not change: a day on at most."""
        if not self.applies:
            return True, math.inf
        spans = self._around(datetime.fromtimestamp(time_s, self.zone).date())
        place = bisect_right(spans, (time_s, math.inf))
        if place and time_s < spans[place - 1][1]:
            return True, min(spans[place - 1][1], time_s + DAY_S)
        return False, min(spans[place][0] if place < len(spans) else math.inf, time_s + DAY_S)

    def _merge_around(self, day: date) -> list[Span]:
        return self.windows(day - timedelta(days=2), 5)

    def _spans(self, window: Window, day: date) -> Iterator[Span]:
        if window.dates and not window.dates[0] <= day <= window.dates[1]:
            return
        start, end = (window.start, window.end) if window.start and window.end else _WHOLE_DAY
        overnight = _ends_next_day(start, end)
        start_s, end_s = (
            self._time_s(start, day),
            self._time_s(end, day + timedelta(days=overnight)),
        )
        if start.event == end.event == "midnight" and end_s <= start_s:
            # Its start fell in the hour that daylight saving skips.
            end_s = start_s + (end.offset_s - start.offset_s) % DAY_S
        is_night = overnight and start.event in ("sunset", "dusk") and end.event in MORNING_EVENTS
        if is_night and self._sun and self._sun.stays_up(start.event, day):
            start_s, end_s = start_s - _MIDNIGHT_SUN_MARGIN_S, end_s + _MIDNIGHT_SUN_MARGIN_S

        every_s, listen_s = window.every_s or math.inf, window.listen_s or math.inf
        while start_s < end_s:
            yield start_s, min(start_s + listen_s, end_s)
            start_s += every_s

    def _time_s(self, when: TimeOfDay, day: date) -> float:
        if when.event == "midnight":
            return (
                datetime.combine(day, time(), self.zone) + timedelta(seconds=when.offset_s)
            ).timestamp()
        assert self._sun
        return self._sun.time(when.event, day) + when.offset_s


class Timetable:
    """The schedule on a stream's own time line. Until its clock is trusted, it listens always."""

    def __init__(self, settings: Settings, rate_hz: int) -> None:
        self._settings, self._rate_hz = settings, rate_hz
        self._schedule = Schedule(settings)
        self._anchor: ClockAnchor | None = None
        self._state: tuple[bool, float] = True, math.inf

    def set_clock(self, anchor: ClockAnchor) -> None:
        self._anchor, self._state = anchor, (True, -math.inf)

    def set_position(self, latitude: float, longitude: float) -> None:
        self._schedule = Schedule(self._settings, (latitude, longitude))
        self._state = True, -math.inf

    def at(self, sample: int) -> tuple[bool, float]:
        """Whether to listen, and a later sample before which that holds. Never ask backwards."""
        if sample >= self._state[1]:
            self._state = self._look_up(sample)
        return self._state

    def _look_up(self, sample: int) -> tuple[bool, float]:
        anchor = self._anchor
        if not (anchor and anchor.trusted and self._schedule.applies):
            return True, math.inf
        origin_s = anchor.time.timestamp() - anchor.sample / self._rate_hz
        # The middle of the sample, so that rounding cannot put it on the wrong side of an edge.
        listening, until_s = self._schedule.state_at(origin_s + (sample + 0.5) / self._rate_hz)
        return listening, max(sample + 1, round((until_s - origin_s) * self._rate_hz))
