"""The log's streams, each with its clock and its clips, for the tables that are made of them."""

import sqlite3
from collections.abc import Iterator

import msgspec

from bittern.config import parse_zone
from bittern_tools.times import StreamClock

_STREAMS = """
    SELECT streams.id, key, file, sample_rate_hz, setup, station, timezone, settings
    FROM streams JOIN runs ON run = runs.id JOIN setups ON setup = fingerprint
    WHERE ? OR NOT superseded ORDER BY file, streams.id
"""
#: For a row `d`: the clip that holds the most of it from its start on, or else the first that holds
#: any of it.
CLIP_OF_ROW = """coalesce(
    (SELECT path FROM clips WHERE stream = :stream AND NOT deleted AND medium = 'audio'
        AND start_sample <= d.start_sample
        AND end_sample BETWEEN d.start_sample + 1 AND d.start_sample + :longest
        ORDER BY end_sample DESC LIMIT 1),
    (SELECT path FROM clips WHERE stream = :stream AND NOT deleted AND medium = 'audio'
        AND start_sample < d.end_sample
        AND end_sample BETWEEN d.start_sample + 1 AND d.end_sample + :longest
        ORDER BY end_sample LIMIT 1),
    '')"""


class _Group(msgspec.Struct):
    of: str


class _Settings(msgspec.Struct):
    groups: dict[str, _Group]


class LoggedStream(msgspec.Struct, frozen=True):
    key: str
    file: str
    rate_hz: int
    setup: str
    station: str
    clock: StreamClock
    detector_of: dict[str, str]  # each group
    where: dict[str, int]  # a query's `stream`, and its `longest` clip

    def seconds(self, samples: float) -> str:
        return f"{samples / self.rate_hz:.6f}"


def logged_streams(log: sqlite3.Connection, every_setup: bool) -> Iterator[LoggedStream]:
    for stream, key, file, rate_hz, setup, station, timezone, settings in log.execute(
        _STREAMS, [every_setup]
    ):
        clock = StreamClock(log, stream, parse_zone(timezone) if timezone else None)
        (longest,) = log.execute(
            "SELECT max(end_sample - start_sample) FROM clips WHERE stream = ?", [stream]
        ).fetchone()
        groups = msgspec.json.decode(settings, type=_Settings).groups
        detector_of = {name: group.of for name, group in groups.items()}
        where = {"stream": stream, "longest": longest}
        yield LoggedStream(key, file, rate_hz, setup, station, clock, detector_of, where)
