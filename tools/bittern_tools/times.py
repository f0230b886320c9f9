"""The time of any sample in the log, corrected where a wrong clock was later put right."""

import sqlite3
from bisect import bisect_right
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from bittern.events import ClockAnchor
from bittern.utc import utc_text


class Moment(NamedTuple):
    utc: str
    local: str
    clock: str  # "trusted", "untrusted" or "corrected"; empty where the time is a file's


class StreamClock:
    def __init__(self, log: sqlite3.Connection, stream: int, zone: tzinfo | None = None) -> None:
        self._rate_hz, boot, booted_s, since_s = log.execute(
            "SELECT sample_rate_hz, boot, booted_unix_s, since_uptime_s FROM streams "
            "LEFT JOIN boots ON boot = boots.id WHERE streams.id = ?",
            [stream],
        ).fetchone()
        self._zone = zone
        self._anchors: list[tuple[ClockAnchor, str]] = []
        for sample, text, trusted, uptime_s in log.execute(
            "SELECT sample, time, trusted, uptime_s FROM clock_anchors "
            "WHERE stream = ? ORDER BY sample",
            [stream],
        ):
            time, quality = datetime.fromisoformat(text), "trusted" if trusted else "untrusted"
            if booted_s is not None and (not trusted or uptime_s < since_s):
                time, quality = datetime.fromtimestamp(booted_s + uptime_s, UTC), "corrected"
            self._anchors.append((ClockAnchor(sample, time), quality if boot else ""))
        self._samples = [anchor.sample for anchor, _ in self._anchors]

    def __call__(self, sample: int) -> Moment:
        if not self._anchors:
            return Moment("", "", "")
        anchor, quality = self._anchors[max(0, bisect_right(self._samples, sample) - 1)]
        time = anchor.time_at(sample, self._rate_hz)
        if not time.tzinfo:
            return Moment("", time.isoformat("T", "milliseconds"), quality)
        local = time.astimezone(self._zone or time.tzinfo)
        return Moment(utc_text(time), local.isoformat("T", "milliseconds"), quality)
