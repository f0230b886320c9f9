"""The log's files and runs, each with its clock and its clips, for the tables made of them."""

import heapq
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from functools import cache, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from bittern.card import Card, Label
from bittern.config import parse_zone
from bittern.events import Effort
from bittern_tools.results.times import StreamClock

_PARTS = """
    SELECT stream, setup, streams.key, file, likeness, coalesce(folder, ''),
        sample_rate_hz, time_expansion, borrowed,
        start_sample, end_sample
    FROM parts JOIN streams ON stream = streams.id JOIN runs ON run = runs.id
    WHERE ? OR NOT superseded ORDER BY file, likeness, stream
"""
#: For a row `d`: whether it is in the part.
IN_PART = "d.stream = :stream AND d.start_sample >= :start AND d.start_sample < :end"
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
_EFFORT = """
    SELECT max(start_sample, :start), min(end_sample, :end), gap FROM effort
    WHERE stream = :stream AND start_sample < :end AND end_sample > :start ORDER BY start_sample
"""


class _Group(msgspec.Struct):
    of: str


class _Settings(msgspec.Struct):
    detectors: dict[str, Any]
    groups: dict[str, _Group]


class LoggedSetup(msgspec.Struct, frozen=True, eq=False):
    fingerprint: str
    station: str
    zone: tzinfo | None
    detectors: list[str]
    detector_of: dict[str, str]  # each group
    labels: dict[tuple[str, str], Label]  # by source and label


class LoggedPart(msgspec.Struct, frozen=True):
    """A file, or a live run."""

    stream: int
    setup: LoggedSetup
    key: str  # its stream's
    file: str
    likeness: str  # tells apart files that had the same path
    folder: str
    rate_hz: int
    time_expansion: int
    is_borrowed: bool
    start: int
    end: int
    clock: StreamClock
    longest_clip: int

    @property
    def audio(self) -> str:
        """Names what was heard, whichever stream heard it."""
        return self.likeness or self.key

    @property
    def where(self) -> dict[str, int]:
        """For a query."""
        span = {"start": self.start, "end": self.end}
        return {"stream": self.stream, "longest": self.longest_clip, **span}

    def seconds(self, samples: float) -> str:
        return f"{samples / self.rate_hz:.6f}"

    def effort(self, log: sqlite3.Connection) -> list[Effort]:
        return [Effort(*row) for row in log.execute(_EFFORT, self.where)]


def logged_setup(log: sqlite3.Connection, fingerprint: str) -> LoggedSetup:
    station, timezone, described = log.execute(
        "SELECT station, timezone, settings FROM setups WHERE fingerprint = ?", [fingerprint]
    ).fetchone()
    settings = msgspec.json.decode(described, type=_Settings)
    cards = log.execute("SELECT source, card FROM classifiers WHERE setup = ?", [fingerprint])
    return LoggedSetup(
        fingerprint,
        station,
        parse_zone(timezone) if timezone else None,
        list(settings.detectors),
        {name: group.of for name, group in settings.groups.items()},
        {
            (source, label.label): label
            for source, card in cards
            for label in msgspec.json.decode(card, type=Card).labels
        },
    )


def logged_parts(log: sqlite3.Connection, every_setup: bool = False) -> Iterator[LoggedPart]:
    """In order of file."""
    setup_of = cache(lambda fingerprint: logged_setup(log, fingerprint))

    @lru_cache(4)
    def about(stream: int, setup: LoggedSetup) -> tuple[StreamClock, int]:
        (longest,) = log.execute(
            "SELECT max(end_sample - start_sample) FROM clips WHERE stream = ?", [stream]
        ).fetchone()
        return StreamClock(log, stream, setup.zone), longest or 0

    for stream, fingerprint, *facts in log.execute(_PARTS, [every_setup]):
        setup = setup_of(fingerprint)
        yield LoggedPart(stream, setup, *facts, *about(stream, setup))  # type: ignore[call-arg]


def in_order[Row](
    parts: Iterable[LoggedPart],
    rows_of: Callable[[LoggedPart], Iterable[Row]],
    key: Callable[[Row], Any],
) -> Iterator[Row]:
    """Part by part, but for the calls that ran on into a file, which go among its own."""
    for _, of_one_name in groupby(parts, attrgetter("file", "likeness")):
        alike = list(of_one_name)
        if any(part.is_borrowed for part in alike):
            yield from heapq.merge(*map(rows_of, alike), key=key)
        else:
            for part in alike:
                yield from rows_of(part)
