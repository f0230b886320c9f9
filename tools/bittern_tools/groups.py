"""The log's passes, trains and bouts."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bittern.events import event_id
from bittern.outputs.log import read_log
from bittern_tools.console import cell, write_csv
from bittern_tools.logged import CLIP_OF_ROW, LoggedStream, logged_streams


class Row(NamedTuple):
    """One line of the table, as text."""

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
    settings: str


_GROUPS = f"""
    SELECT start_sample, end_sample, channel, low_hz, high_hz, source, calls, score, {CLIP_OF_ROW}
    FROM groups AS d WHERE stream = :stream ORDER BY start_sample, source, channel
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


class Membership:
    """Takes one stream's calls in order. Of a detector's groups, it goes by the first."""

    def __init__(self, log: sqlite3.Connection, stream: LoggedStream) -> None:
        self._log, self._stream = log, stream
        self._group_of = {source: name for name, source in reversed(stream.detector_of.items())}
        # By group and channel: its name, its end, and the start of its latest call.
        self._latest: dict[tuple[str, int], tuple[str, int, int]] = {}

    def __call__(self, source: str, channel: int, start: int) -> tuple[str, str]:
        """The call's group, and the time since the one before it there."""
        if (group := self._group_of.get(source)) is None:
            return "", ""
        name, end, previous = self._latest.get((group, channel), ("", 0, 0))
        interval = self._stream.seconds(start - previous)
        if start >= end:
            wanted = self._stream.where["stream"], group, channel, start
            first, end = self._log.execute(_HOLDING, wanted).fetchone() or (0, 0)
            if start >= end:
                return "", ""
            name, interval = event_id(self._stream.key, (group, channel, ""), first), ""
        self._latest[group, channel] = name, end, start
        return name, interval


def read_groups(log: sqlite3.Connection, every_setup: bool = False) -> Iterator[Row]:
    for stream in logged_streams(log, every_setup):
        found = log.execute(_GROUPS, stream.where)
        for start, end, channel, low_hz, high_hz, source, calls, score, clip in found:
            wanted = stream.where["stream"], start, end, stream.detector_of[source], channel
            starts, lengths, peaks_hz = np.fromiter(log.execute(_CALLS, wanted), (float, 3)).T
            utc, local, quality = stream.clock(start)
            yield Row(
                utc,
                cell(stream.file),
                stream.seconds(start),
                stream.seconds(end),
                channel,
                round(low_hz),
                round(high_hz),
                cell(source),
                calls,
                f"{score:.2f}",
                clip,
                cell(stream.station),
                local,
                quality,
                event_id(stream.key, (source, channel, ""), start),
                stream.seconds(float(np.median(np.diff(starts)))) if len(starts) > 1 else "",
                stream.seconds(np.median(lengths)),
                round(np.median(peaks_hz)) or "",
                stream.setup,
            )


def write_groups(folder: Path, every_setup: bool) -> None:
    width = len(Row._fields) - (not every_setup)
    with read_log(folder) as log:
        write_csv(Row._fields[:width], (row[:width] for row in read_groups(log, every_setup)))
