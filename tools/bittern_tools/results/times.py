"""The time of any sample in the log, corrected where a wrong clock was later put right."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import pairwise
from typing import NamedTuple

from bittern.events import ClockAnchor
from bittern.utc import utc_text

UNTRUSTED = "untrusted"

_ANCHORS = """
    SELECT sample, time, trusted, uptime_s, sample_rate_hz, boot, booted_unix_s, since_uptime_s
    FROM clock_anchors JOIN streams ON stream = streams.id LEFT JOIN boots ON boot = boots.id
    WHERE stream = ? ORDER BY sample
"""


class Moment(NamedTuple):
    time: datetime | None  # local, with its offset if that is known
    clock: str  # "trusted", "untrusted" or "corrected"; empty where the time is a file's

    @property
    def utc(self) -> str:
        return utc_text(self.time) if self.time and self.time.tzinfo else ""

    @property
    def local(self) -> str:
        return self.time.isoformat("T", "milliseconds") if self.time else ""


class StreamClock:
    def __init__(self, log: sqlite3.Connection, stream: int, zone: tzinfo | None = None) -> None:
        self.zone, self._rate_hz = zone, 1
        self._anchors: list[tuple[ClockAnchor, str]] = []
        for sample, text, trusted, uptime_s, rate_hz, boot, booted_s, since_s in log.execute(
            _ANCHORS, [stream]
        ):
            time, quality = datetime.fromisoformat(text), "trusted" if trusted else UNTRUSTED
            if booted_s is not None and (not trusted or uptime_s < since_s):
                time, quality = datetime.fromtimestamp(booted_s + uptime_s, UTC), "corrected"
            self._anchors.append((ClockAnchor(sample, time), quality if boot else ""))
            self._rate_hz = rate_hz
        self._samples = [anchor.sample for anchor, _ in self._anchors]

    def __call__(self, sample: int) -> Moment:
        if not self._anchors:
            return Moment(None, "")
        anchor, quality = self._anchors[max(0, bisect_right(self._samples, sample) - 1)]
        time = anchor.time_at(sample, self._rate_hz)
        return Moment(time.astimezone(self.zone) if time.tzinfo and self.zone else time, quality)

    def steady_spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Splits a span wherever the clock was set."""
        first, last = bisect_right(self._samples, start), bisect_right(self._samples, end - 1)
        return pairwise([start, *self._samples[first:last], end])
