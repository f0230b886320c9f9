"""The log's detections, as the table that users analyse."""

import sqlite3
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from bittern.card import Card
from bittern.config import parse_zone
from bittern.events import event_id
from bittern.outputs.log import read_log
from bittern_tools.console import cell, write_csv
from bittern_tools.times import StreamClock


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
    label: str
    score: str
    clip: str
    station: str
    time_local: str
    common_name: str
    scientific_name: str
    clock: str
    event: str
    settings: str


_STREAMS = """
    SELECT streams.id, key, file, sample_rate_hz, setup, station, timezone
    FROM streams JOIN runs ON run = runs.id JOIN setups ON setup = fingerprint
    WHERE ? OR NOT superseded ORDER BY file, streams.id
"""
# A detection's clip is the one that holds the most of it from its start on, or else the first
# that holds any of it.
_DETECTIONS = """
    SELECT start_sample, end_sample, channel, low_hz, high_hz, source, label, score, coalesce(
        (SELECT path FROM clips WHERE stream = :stream AND NOT deleted AND medium = 'audio'
            AND start_sample <= d.start_sample
            AND end_sample BETWEEN d.start_sample + 1 AND d.start_sample + :longest
            ORDER BY end_sample DESC LIMIT 1),
        (SELECT path FROM clips WHERE stream = :stream AND NOT deleted AND medium = 'audio'
            AND start_sample < d.end_sample
            AND end_sample BETWEEN d.start_sample + 1 AND d.end_sample + :longest
            ORDER BY end_sample LIMIT 1),
        '')
    FROM detections AS d WHERE stream = :stream ORDER BY start_sample, source, label, channel
"""


def read_detections(log: sqlite3.Connection, every_setup: bool = False) -> Iterator[Row]:
    """In order of file, start, source and label, and in flat memory."""

    @cache
    def names(setup: str) -> dict[tuple[str, str], tuple[str, str]]:
        cards = log.execute("SELECT source, card FROM classifiers WHERE setup = ?", [setup])
        return {
            (source, label.label): (cell(label.common_name), cell(label.scientific_name))
            for source, card in cards
            for label in msgspec.json.decode(card, type=Card).labels
        }

    for stream, key, file, rate_hz, setup, station, timezone in log.execute(
        _STREAMS, [every_setup]
    ):
        clock = StreamClock(log, stream, parse_zone(timezone) if timezone else None)
        (longest,) = log.execute(
            "SELECT max(end_sample - start_sample) FROM clips WHERE stream = ?", [stream]
        ).fetchone()
        file_cell, station_cell, label_names = cell(file), cell(station), names(setup)
        found = log.execute(_DETECTIONS, {"stream": stream, "longest": longest})
        for start, end, channel, low_hz, high_hz, source, label, score, clip in found:
            utc, local, quality = clock(start)
            common, scientific = label_names.get((source, label), ("", ""))
            yield Row(
                utc,
                file_cell,
                f"{start / rate_hz:.6f}",
                f"{end / rate_hz:.6f}",
                channel,
                round(low_hz),
                round(high_hz),
                cell(source),
                cell(label),
                f"{score:.4f}" if label else f"{score:.2f}",
                clip,
                station_cell,
                local,
                common,
                scientific,
                quality,
                event_id(key, (source, channel, label), start),
                setup,
            )


def write_detections(folder: Path, every_setup: bool) -> None:
    width = len(Row._fields) - (not every_setup)
    with read_log(folder) as log:
        write_csv(Row._fields[:width], (row[:width] for row in read_detections(log, every_setup)))
