"""From a piece's frames to its sounds, and from each sound to one vector that describes it."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bittern_tools.discovery.conjugate import Frames

type Segments = NDArray[np.intp]  # rows of first frame and end

SHORTEST_FRAMES, LONGEST_FRAMES = 4, 1000
_LEAST_PEAK_DB = 5  # above the background
_MOST_EDGE_DB, _EDGE_SHARE = 6.5, 0.4  # A sound reaches down this close to the background,
_RISE_DB, _FALL_DB = 35, 30  # but starts and ends no further below its peak, which cuts off echoes.
_DEEP_DIP_DB, _LEAST_DIP_DB = 20, 6

_SLICES, _SMOOTH_COEFFICIENTS = 10, 3
_LOUDNESS_WEIGHT = 0.2  # A caller that turns its head is still singing the same unit.
_DB_PER_LOG_LENGTH = 10


def runs(marked: NDArray[np.bool_]) -> Segments:
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def _sounds(height_db: Frames, first: int, end: int) -> Iterator[tuple[int, int]]:
    waiting = [(first, end)]
    while waiting:
        first, end = waiting.pop()
        part_db = height_db[first:end]
        if end - first < SHORTEST_FRAMES or (peak_db := float(part_db.max())) < _LEAST_PEAK_DB:
            continue
        edge_db = min(_MOST_EDGE_DB, _EDGE_SHARE * peak_db)
        before_db, after_db = np.maximum.accumulate(part_db), np.maximum.accumulate(part_db[::-1])
        dips_db = np.minimum(before_db, after_db[::-1]) - part_db
        is_gap = (dips_db > _DEEP_DIP_DB) | ((dips_db > _LEAST_DIP_DB) & (part_db < edge_db))
        if is_gap.any():
            gap = first + int((dips_db * is_gap).argmax())
            waiting += (gap + 1, end), (first, gap)
            continue
        yield (
            first + int(np.searchsorted(before_db, max(edge_db, peak_db - _RISE_DB))),
            end - int(np.searchsorted(after_db, max(edge_db, peak_db - _FALL_DB))),
        )


def cut(is_sound: NDArray[np.bool_], height_db: Frames) -> Segments:
    """States say where there is sound, but are too coarse for its edges and for the brief gaps
    that echoes half fill. Those come from each frame's height above the background."""
    found = [
        sound for first, end in runs(is_sound).tolist() for sound in _sounds(height_db, first, end)
    ]
    segments = np.array(found, np.intp).reshape(-1, 2)
    return segments[np.diff(segments)[:, 0] >= SHORTEST_FRAMES]


def describe(frames: Frames, segments: Segments) -> Frames:
    """Each one's mean frame in ten equal slices, and its length."""
    lengths = np.diff(segments)
    totals = np.vstack([np.zeros(frames.shape[1]), frames.cumsum(axis=0, dtype=float)])
    edges = segments[:, :1] + lengths * np.linspace(0, 1, _SLICES + 1)
    whole = np.minimum(edges.astype(int), len(frames) - 1)
    up_to_edges = totals[whole] + (edges - whole)[..., None] * frames[whole]
    slices = np.diff(up_to_edges, axis=1) * (_SLICES / lengths)[..., None]
    slices[..., 0] -= (1 - _LOUDNESS_WEIGHT) * slices[..., 0].mean(axis=1, keepdims=True)
    shapes = slices.reshape(len(segments), _SLICES * frames.shape[1]) / np.sqrt(_SLICES)
    return np.hstack([shapes, _DB_PER_LOG_LENGTH * np.log(lengths)]).astype(np.float32)


class Likeness(NamedTuple):
    """What some sounds have in common. Gusts, waves and crackles share only a smooth spectrum."""

    pattern_db: float  # the fine detail of their mean spectrum
    pattern_ratio: float  # of that, to how far each strays from it
    length_spread: float  # as a share

    @classmethod
    def of(cls, descriptions: Frames) -> Self:
        detail = descriptions[:, :-1].reshape(len(descriptions), _SLICES, -1)[
            ..., _SMOOTH_COEFFICIENTS:
        ]
        variance = float(detail.var(axis=0, ddof=1).sum())
        pattern_db = (
            max(0, float(np.square(detail.mean(axis=0)).sum()) - variance / len(detail)) ** 0.5
        )
        length_spread = float(descriptions[:, -1].std(ddof=1)) / _DB_PER_LOG_LENGTH
        return cls(pattern_db, pattern_db / (variance**0.5 + 1e-9), length_spread)
