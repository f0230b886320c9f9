"""Raven selection tables."""

import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bittern.outputs.log import read_log
from bittern_tools.console import cell
from bittern_tools.detections import read_detections

_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin Path\tFile Offset (s)\tAnnotation\tScore\n"
)
_LENGTHS = """
    SELECT file, time_expansion, 1.0 * max(end_sample) / sample_rate_hz
    FROM effort JOIN streams ON stream = id
    WHERE NOT superseded AND file != '' GROUP BY id ORDER BY file, id
"""


class Selection(NamedTuple):
    """In true times and frequencies."""

    file: str
    channel: int
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    label: str
    score: str
    time_expansion: int
    origin_s: float = 0  # how long the files before it play for


def lines(selections: Iterable[Selection]) -> Iterator[str]:
    """Raven plays a time-expanded file slowly, and selections must lie on what it shows."""
    yield _HEADER
    for number, each in enumerate(selections, start=1):
        start_s, end_s = each.time_expansion * each.start_s, each.time_expansion * each.end_s
        times = f"{each.origin_s + start_s:.6f}", f"{each.origin_s + end_s:.6f}"
        band = round(each.low_hz / each.time_expansion), round(each.high_hz / each.time_expansion)
        cells = [number, "Spectrogram 1", each.channel, *times, *band]
        cells += [each.file, f"{start_s:.6f}", each.label, each.score]
        yield "\t".join(re.sub(r"[\t\r\n]", " ", str(text)) for text in cells) + "\n"


def _detections(log: sqlite3.Connection) -> Iterator[Selection]:
    """With the files laid end to end."""
    files, total_s = {}, 0.0
    for file, factor, length_s in log.execute(_LENGTHS):
        files[cell(file)], total_s = (factor, total_s), total_s + factor * length_s
    for row in read_detections(log):
        if row.file:
            box = float(row.start_s), float(row.end_s), row.low_hz, row.high_hz
            yield Selection(
                row.file, row.channel, *box, row.label or row.source, row.score, *files[row.file]
            )


def write_raven(folder: Path) -> None:
    with read_log(folder) as log:
        sys.stdout.writelines(lines(_detections(log)))
