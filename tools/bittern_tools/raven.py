"""Raven selection tables."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bittern_tools.console import cell

_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin Path\tFile Offset (s)\tAnnotation\tScore\n"
)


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

    @property
    def as_played(self) -> tuple[float, float, float, float]:
        """A time-expanded file plays slowly, and selections must lie on what is shown."""
        slow = self.time_expansion
        return slow * self.start_s, slow * self.end_s, self.low_hz / slow, self.high_hz / slow


def on_one_line(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def _text(text: str) -> str:
    """These tables have no quoting, but spreadsheets and R look for it all the same."""
    return on_one_line(cell(f"'{text}" if text.startswith('"') else text))


def lines(selections: Iterable[Selection]) -> Iterator[str]:
    yield _HEADER
    for number, each in enumerate(selections, start=1):
        start_s, end_s, low_hz, high_hz = each.as_played
        times = f"{each.origin_s + start_s:.6f}", f"{each.origin_s + end_s:.6f}"
        cells = [number, "Spectrogram 1", each.channel, *times, f"{low_hz:.1f}", f"{high_hz:.1f}"]
        cells += [_text(each.file), f"{start_s:.6f}", _text(each.label), each.score]
        yield "\t".join(map(str, cells)) + "\n"
