"""The log's passes, trains and bouts."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bittern.events import event_id
from bittern.outputs.log import read_log
from bittern.sources.folders import printable
from bittern_tools.results.choice import Choice, chosen_parts
from bittern_tools.results.logged import CLIP_OF_ROW, IN_PART, LoggedPart, in_order


class Row(NamedTuple):
    """One line of the table. Numbers are already rounded, and empty where there is none."""

    time_utc: str
    file: str
    start_s: str
    end_s: str
    channel: int
    low_hz: int
    high_hz: int
    source: str
    calls: int
    score: str
    clip: str
    station: str
    time_local: str
    clock: str
    group: str
    median_interval_s: str
    median_duration_s: str
    median_peak_hz: int | str
    folder: str
    settings: str


_GROUPS = f"""
    SELECT start_sample, end_sample, channel, low_hz, high_hz, source, calls, score, {CLIP_OF_ROW}
    FROM groups AS d WHERE {IN_PART} ORDER BY start_sample, source, channel
"""
_CALLS = """
    SELECT start_sample, end_sample - start_sample, peak_hz FROM detections
    WHERE stream = ? AND start_sample >= ? AND start_sample < ? AND source = ? AND channel = ?
    ORDER BY start_sample
"""
_HOLDING = """
    SELECT start_sample, end_sample FROM groups
    WHERE stream = ? AND source = ? AND channel = ? AND start_sample <= ?
    ORDER BY start_sample DESC LIMIT 1
"""
_CALL_BEFORE = """
    SELECT max(start_sample) FROM detections
    WHERE stream = ? AND start_sample >= ? AND start_sample < ? AND source = ? AND channel = ?
"""


class Membership:
    """Takes one part's calls in order. Of a detector's groups, it goes by the first."""

    def __init__(self, log: sqlite3.Connection, part: LoggedPart) -> None:
        self._log, self._part = log, part
        self._group_of = {source: name for name, source in reversed(part.setup.detector_of.items())}
        # By group and channel: its name, its end, and the start of its latest call.
        self._latest: dict[tuple[str, int], tuple[str, int, int]] = {}

    def __call__(self, source: str, channel: int, start: int) -> tuple[str, str]:
        """The call's group, and the time since the one before it there."""
        if (group := self._group_of.get(source)) is None:
            return "", ""
        log, part = self._log, self._part
        name, end, previous = self._latest.get((group, channel), ("", 0, 0))
        if start >= end:
            first, end = log.execute(_HOLDING, (part.stream, group, channel, start)).fetchone() or (
                0,
                0,
            )
            if start >= end:
                return "", ""
            name = event_id(part.key, (group, channel, ""), first)
            # The group may have begun in the file before.
            wanted = part.stream, first, start, source, channel
            (previous,) = log.execute(_CALL_BEFORE, wanted).fetchone()
        self._latest[group, channel] = name, end, start
        return name, "" if previous is None else part.seconds(start - previous)


def _rows(log: sqlite3.Connection, part: LoggedPart, choice: Choice, folder: str) -> Iterator[Row]:
    for start, end, channel, low_hz, high_hz, source, calls, score, clip in log.execute(
        _GROUPS, part.where
    ):
        moment, detector = part.clock(start), part.setup.detector_of[source]
        is_of_source = not choice.sources or choice.sources & {source, detector}
        is_strong = choice.min_score is None or round(score, 2) >= choice.min_score
        if not (is_of_source and is_strong and choice.covers(moment.time)):
            continue
        wanted = part.stream, start, end, detector, channel
        starts, lengths, peaks_hz = np.fromiter(log.execute(_CALLS, wanted), (float, 3)).T
        yield Row(
            moment.utc,
            part.file,
            part.seconds(start - part.start),
            part.seconds(end - part.start),
            channel,
            round(low_hz),
            round(high_hz),
            source,
            calls,
            f"{score:.2f}",
            clip,
            part.setup.station,
            moment.local,
            moment.clock,
            event_id(part.key, (source, channel, ""), start),
            part.seconds(float(np.median(np.diff(starts)))) if len(starts) > 1 else "",
            part.seconds(np.median(lengths)),
            round(np.median(peaks_hz)) or "",
            folder,
            part.setup.fingerprint,
        )


def group_rows(folders: Iterable[Path], choice: Choice) -> Iterator[Row]:
    for folder in folders:
        with read_log(folder) as log:
            rows_of = partial(_rows, log, choice=choice, folder=printable(str(folder)))
            yield from in_order(chosen_parts(log, choice), rows_of, lambda row: float(row.start_s))
