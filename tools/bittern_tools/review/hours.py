"""When a station listened, hour by hour of its local clock."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from bittern.config import SCHEDULE
from bittern.events import NOT_TRIGGERED, NOT_TRIGGERED_IDLE
from bittern_tools.results.logged import LoggedPart

HOUR_S = 3600
EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)


class Knot(NamedTuple):
    """From this sample until the next knot, the local clock runs evenly."""

    stream: int
    sample: int
    local_s: float  # NaN if it is not known
    rate_hz: int


class Outage(NamedTuple):
    time: datetime
    length_s: float
    cause: str


def local_seconds(time: datetime) -> float:
    return (time.replace(tzinfo=None) - EPOCH) / _SECOND


class Hours:
    def __init__(self, log: sqlite3.Connection, parts: Iterable[LoggedPart]) -> None:
        self.listened_s, self.lost_s = Counter[int](), Counter[int]()
        self.knots: list[Knot] = []
        self.outages: list[Outage] = []
        for part in parts:
            self._add_knot(part, part.start)
            for span in part.effort(log):
                if span.gap in (SCHEDULE, NOT_TRIGGERED_IDLE):
                    continue
                is_lost = span.gap not in (None, NOT_TRIGGERED)
                tally = self.lost_s if is_lost else self.listened_s
                tally.update(dict(self._by_hour(part, span.start, span.end)))
                if is_lost and span.gap and (time := part.clock(span.start).time):
                    length_s = (span.end - span.start) / part.rate_hz
                    self.outages.append(Outage(time, length_s, span.gap))

    def _add_knot(self, part: LoggedPart, sample: int) -> float | None:
        time = part.clock(sample).time
        at_s = local_seconds(time) if time else None
        self.knots.append(
            Knot(part.stream, sample, math.nan if at_s is None else at_s, part.rate_hz)
        )
        return at_s

    def _by_hour(self, part: LoggedPart, start: int, end: int) -> Iterator[tuple[int, float]]:
        """The hour in which the clocks go back is heard twice."""
        seconds = dict[int, float]()
        for sample, last in part.clock.steady_spans(start, end):
            while sample < last and (at_s := self._add_knot(part, sample)) is not None:
                hour = int(at_s // HOUR_S)
                length = min(last - sample, math.ceil((HOUR_S - at_s % HOUR_S) * part.rate_hz))
                seconds[hour] = seconds.get(hour, 0) + length / part.rate_hz
                sample += length
        yield from seconds.items()
