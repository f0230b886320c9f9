"""An AudioMoth that records on a trigger writes a marker in place of each silence."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

import numpy as np

from bittern.sources.riff import Chunk

MARKER_FRAMES = 256
_MARKER_BYTES = 2 * MARKER_FRAMES
_BITS = 32
_MARKERS_READ_AT_ONCE = 2048


def may_be_triggered(name: str, comment: str) -> bool:
    return bool(
        re.search(r"(?i)\d_?T\.wav$", name) or re.search("AudioMoth.*(threshold|trigger)", comment)
    )


class Silence(NamedTuple):
    start: int  # in real time
    frames: int


def find_silences(file: BinaryIO, audio: Chunk) -> Iterator[Silence]:
    """Of 16-bit mono audio. Markers are aligned to the file, and not to its audio."""
    place, skipped = file.seek(audio.start + -audio.start % _MARKER_BYTES), 0
    while count := min(_MARKERS_READ_AT_ONCE, max(0, audio.end - place) // _MARKER_BYTES):
        blocks = np.frombuffer(file.read(count * _MARKER_BYTES), "<i2").reshape(-1, MARKER_FRAMES)
        for row in np.flatnonzero((np.abs(blocks[:, 0]) == 1) & (blocks[:, -1] == 0)).tolist():
            bits, rest = blocks[row, :_BITS], blocks[row, _BITS:]
            if rest.any() or (np.abs(bits) != 1).any() or (bits < 0).all():
                continue
            frames = MARKER_FRAMES * int((bits > 0) @ 2 ** np.arange(_BITS))
            yield Silence((place - audio.start) // 2 + row * MARKER_FRAMES + skipped, frames)
            skipped += frames - MARKER_FRAMES
        place += count * _MARKER_BYTES


class Silences:
    """Between frames in real time, and frames as the file stores them and other programs show."""

    def __init__(self, silences: Iterable[Silence] = ()) -> None:
        self.each = list(silences)
        self._skipped = [0, *accumulate(each.frames - MARKER_FRAMES for each in self.each)]
        self._ends = [each.start + each.frames for each in self.each]
        self._stored_ends = [end - n for end, n in zip(self._ends, self._skipped[1:], strict=True)]

    def stored(self, real: float) -> float:
        return real - self._skipped[bisect_right(self._ends, real)]

    def real(self, stored: float) -> float:
        return stored + self._skipped[bisect_right(self._stored_ends, stored)]

    def sounding(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The spans between these times that were recorded."""
        for silence in self.each[bisect_right(self._ends, start) :]:
            if silence.start >= end:
                break
            if silence.start > start:
                yield start, silence.start
            start = silence.start + silence.frames
        if start < end:
            yield start, end
