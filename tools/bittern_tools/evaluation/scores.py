"""How well scores and detections agree with labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Spans = NDArray[np.float64]  # rows of start and end


class Curve(NamedTuple):
    """The true and the false positives at each threshold, from the highest. Ties go together."""

    true: NDArray[np.float64]
    false: NDArray[np.float64]

    @classmethod
    def of(cls, truth: NDArray[np.bool_], scores: NDArray[np.floating]) -> Curve:
        order = np.argsort(-scores)
        last_of_tie = np.r_[np.diff(scores[order]) != 0, True]
        true, false = np.cumsum(truth[order]), np.cumsum(~truth[order])
        return cls(np.r_[0.0, true[last_of_tie]], np.r_[0.0, false[last_of_tie]])

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.true[1:] / (self.true[1:] + self.false[1:])

    @property
    def recall(self) -> NDArray[np.float64]:
        return np.asarray(self.true[1:] / self.true[-1])

    @property
    def roc_area(self) -> float:
        true, false = self
        return float(np.diff(false) @ (true[1:] + true[:-1]) / (2 * true[-1] * false[-1]))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.true) @ self.precision / self.true[-1])


def auc_and_cmap(truth: NDArray[np.bool_], scores: NDArray[np.floating]) -> tuple[float, float]:
    """ROC area and average precision of arrays shaped (clips, labels), as means over the labels
    that some clips have and some lack. Both are NaN where there are no such labels."""
    judged = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
    curves = [Curve.of(truth[:, label], scores[:, label]) for label in judged]
    if not curves:
        return np.nan, np.nan
    auc, cmap = np.mean([(curve.roc_area, curve.average_precision) for curve in curves], axis=0)
    return float(auc), float(cmap)


def merged(spans: Spans) -> Spans:
    """In order, with those that overlap joined."""
    spans = spans[np.argsort(spans[:, 0])]
    reach = np.maximum.accumulate(spans[:, 1])
    begins = spans[:, 0] >= np.r_[-np.inf, reach[:-1]]
    return np.column_stack([spans[begins, 0], reach[np.roll(begins, -1)]])


def overlapping(labelled: Spans, found: Spans) -> tuple[NDArray[np.intp], ...]:
    """The places of each pair that overlaps. `found` is in order, and does not overlap itself."""
    firsts = np.searchsorted(found[:, 1], labelled[:, 0], "right")
    counts = np.maximum(0, np.searchsorted(found[:, 0], labelled[:, 1]) - firsts)
    calls = np.repeat(np.arange(len(labelled)), counts)
    return calls, np.arange(len(calls)) + np.repeat(firsts - np.cumsum(counts) + counts, counts)


def matched_overlaps(labelled: Spans, found: Spans, least_iou: float = 0.3) -> list[float]:
    """Pairs spans one to one, the best first, and gives each pair's intersection over union."""
    calls, finds = overlapping(labelled, found)
    inner, outer = (pick(labelled[calls], found[finds]) for pick in (np.minimum, np.maximum))
    iou = (inner[:, 1] - outer[:, 0]) / (outer[:, 1] - inner[:, 0])
    best = np.argsort(-iou, kind="stable")[: np.count_nonzero(iou >= least_iou)]
    used_calls: set[int] = set()
    by_find: dict[int, float] = {}
    for call, find, overlap in zip(
        *(each[best].tolist() for each in (calls, finds, iou)), strict=True
    ):
        if call not in used_calls and find not in by_find:
            used_calls.add(call)
            by_find[find] = overlap
    return list(by_find.values())


def holds_enough(
    calls: Spans, first_s: ArrayLike, last_s: ArrayLike, window_s: float
) -> NDArray[np.bool_]:
    """Whether a stretch of audio has half of each call, or else a quarter of a window of it."""
    starts_s, ends_s = calls.T
    heard_s = np.minimum(ends_s, last_s) - np.maximum(starts_s, first_s)
    return np.asarray(heard_s >= np.minimum((ends_s - starts_s) / 2, window_s / 4))
