"""The log's detections, as the table that users analyse."""

import sqlite3
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from bittern.card import Card
from bittern.events import event_id
from bittern.outputs.log import read_log
from bittern_tools.console import cell, write_csv
from bittern_tools.groups import Membership
from bittern_tools.logged import CLIP_OF_ROW, logged_streams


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
    duration_s: str
    start_hz: int | str
    end_hz: int | str
    peak_hz: int | str
    group: str
    interval_s: str
    settings: str


_DETECTIONS = f"""
    SELECT start_sample, end_sample, channel, low_hz, high_hz, source, label, score, {CLIP_OF_ROW},
        start_hz, end_hz, peak_hz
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

    for stream in logged_streams(log, every_setup):
        file_cell, station_cell = cell(stream.file), cell(stream.station)
        label_names, membership = names(stream.setup), Membership(log, stream)
        found = log.execute(_DETECTIONS, stream.where)
        for start, end, channel, low_hz, high_hz, source, label, score, clip, *shape_hz in found:
            start_hz, end_hz, peak_hz = (round(hertz) or "" for hertz in shape_hz)
            group, interval_s = membership(source, channel, start)
            utc, local, quality = stream.clock(start)
            common, scientific = label_names.get((source, label), ("", ""))
            yield Row(
                utc,
                file_cell,
                stream.seconds(start),
                stream.seconds(end),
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
                event_id(stream.key, (source, channel, label), start),
                stream.seconds(end - start),
                start_hz,
                end_hz,
                peak_hz,
                group,
                interval_s,
                stream.setup,
            )


def write_detections(folder: Path, every_setup: bool) -> None:
    width = len(Row._fields) - (not every_setup)
    with read_log(folder) as log:
        write_csv(Row._fields[:width], (row[:width] for row in read_detections(log, every_setup)))
