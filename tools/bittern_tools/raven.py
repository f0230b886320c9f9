"""The log's detections as one Raven selection table, over its files laid end to end."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from bittern.outputs.log import read_log
from bittern_tools.console import cell
from bittern_tools.detections import read_detections

_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin Path\tFile Offset (s)\tAnnotation\tScore"
)
_LENGTHS = """
    SELECT file, time_expansion, 1.0 * max(end_sample) / sample_rate_hz
    FROM effort JOIN streams ON stream = id
    WHERE NOT superseded AND file != '' GROUP BY id ORDER BY file, id
"""


def _lines(log: sqlite3.Connection) -> Iterator[str]:
    """Raven plays a time-expanded file slowly, and its selections must lie on what it shows."""
    files, total_s = {}, 0.0
    for file, factor, length_s in log.execute(_LENGTHS):
        files[cell(file)], total_s = (total_s, factor), total_s + factor * length_s
    yield _HEADER
    for number, row in enumerate((row for row in read_detections(log) if row.file), start=1):
        origin_s, factor = files[row.file]
        start_s, end_s = factor * float(row.start_s), factor * float(row.end_s)
        times = f"{origin_s + start_s:.6f}", f"{origin_s + end_s:.6f}"
        band = round(row.low_hz / factor), round(row.high_hz / factor)
        cells = [number, "Spectrogram 1", row.channel, *times, *band]
        cells += [row.file, f"{start_s:.6f}", row.label or row.source, row.score]
        yield "\t".join(re.sub(r"[\t\r\n]", " ", str(each)) for each in cells)


def write_raven(folder: Path) -> None:
    with read_log(folder) as log:
        for line in _lines(log):
            print(line)
