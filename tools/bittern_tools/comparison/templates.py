"""The 2013 challenge's winner: median clipping, template matching, and extra trees."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import scipy.ndimage
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from bittern.card import Features
from bittern.native import Filterbank, Floats
from bittern_tools.comparison.clips import Clip, Scores, Truth, band_power, frames_of
from bittern_tools.comparison.descriptions import clipped
from bittern_tools.comparison.matching import LONGEST_TEMPLATE, Gallery, Template

MOST_TEMPLATES_OF_A_CLIP = 20
_BANDS, _BLUR, _MARGIN = 256, 1.5, 5
_LEAST_PIXELS = 60
_STATISTIC_BANDS = 16
_CLIPS_AT_ONCE = 64
_TREES, _PENALTY_OF_A_COLUMN = 500, 2


class _Seen(NamedTuple):
    picture: Floats  # blurred, and so halved in both directions
    boxes: list[tuple[slice, slice]]  # within it, the largest first
    statistics: Floats


def _segments(power: Floats) -> list[tuple[slice, slice]]:
    square = np.ones((3, 3), bool)
    marked = scipy.ndimage.binary_dilation(
        scipy.ndimage.binary_closing(clipped(power), square), square
    )
    numbers, _ = scipy.ndimage.label(scipy.ndimage.uniform_filter(1.0 * marked, 5) > 0.5, square)
    sizes, boxes = np.bincount(numbers.ravel())[1:], scipy.ndimage.find_objects(numbers)
    return [
        boxes[place] for place in np.argsort(-sizes, kind="stable") if sizes[place] >= _LEAST_PIXELS
    ]


def _summary(values: Any) -> list[float]:
    return [f(values) for f in (np.min, np.max, np.mean, np.std)] if np.size(values) else [0] * 4


def _see(power: Floats) -> _Seen:
    amplitude, segments = np.sqrt(power / (power.max() + 1e-30)), _segments(power)
    shapes = np.reshape(
        [(t.stop - t.start, f.stop - f.start, f.start) for t, f in segments], (-1, 3)
    )
    parts = [amplitude, *np.array_split(amplitude, _STATISTIC_BANDS, axis=1), *shapes.T]
    statistics = np.array(
        [len(segments), *(x for part in parts for x in _summary(part))], np.float32
    )
    boxes = [(_halved(time), _halved(band)) for time, band in segments[:MOST_TEMPLATES_OF_A_CLIP]]
    return _Seen(scipy.ndimage.gaussian_filter(amplitude, _BLUR)[::2, ::2], boxes, statistics)


def _halved(span: slice) -> slice:
    start = max(0, span.start - _MARGIN) // 2
    return slice(start, min((span.stop + _MARGIN) // 2, start + LONGEST_TEMPLATE))


class Templates:
    """Each label's trees see the statistics, and the matches of templates from its own clips.

    A label with a few clips gives its trees little to split on, so a regression on every template
    has an equal vote.
    """

    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._features, self._templates, owners = features, list[Template](), list[int]()
        for place, seen in enumerate(self._look_at(clips)):
            for box in seen.boxes if truth[place].any() else ():
                self._templates.append(Template(seen.picture[box].copy(), box[1].start))
                owners.append(place)
        rows = self._describe(clips)
        shared = rows.shape[1] - len(owners)
        # No new clip will match a template as perfectly as the one that it was cut from.
        at_home = owners, shared + np.arange(len(owners))
        rows[at_home] = -1
        rows[at_home] = rows[:, shared:].max(axis=0)
        self._scaler = StandardScaler()
        rows = self._scaler.fit_transform(rows)
        self._columns = [
            np.r_[:shared, shared + np.flatnonzero(column[owners])] for column in truth.T
        ]
        self._forests = [
            ExtraTreesRegressor(_TREES, max_features=4, min_samples_split=3, random_state=0).fit(
                rows[:, columns], column
            )
            for columns, column in zip(self._columns, truth.T, strict=True)
        ]
        self._regression = Ridge(_PENALTY_OF_A_COLUMN * rows.shape[1]).fit(rows, 1.0 * truth)

    def scores(self, clips: Sequence[Clip]) -> Scores:
        rows = self._scaler.transform(self._describe(clips))
        each = zip(self._forests, self._columns, strict=True)
        votes = np.column_stack([forest.predict(rows[:, columns]) for forest, columns in each])
        scores: Scores = (votes + self._regression.predict(rows).reshape(votes.shape)) / 2
        return scores

    def _look_at(self, clips: Sequence[Clip]) -> Iterator[_Seen]:
        rate_hz, size = self._features.sample_rate_hz, self._features.frame_size
        band_hz = self._features.low_hz, self._features.high_hz
        hop = min(size // 4, self._features.hop)
        bank = Filterbank(rate_hz, size, hop, min(_BANDS, size // 2), *band_hz)
        for path, of_one_file in groupby(clips, attrgetter("path")):
            power, _ = band_power(path, bank)
            for clip in of_one_file:
                yield _see(frames_of(power, clip.start_s, clip.end_s, hop / rate_hz))

    def _describe(self, clips: Sequence[Clip]) -> Floats:
        seen, rows = self._look_at(clips), []
        with ThreadPoolExecutor(os.process_cpu_count()) as threads:
            for some in batched(seen, _CLIPS_AT_ONCE, strict=False):
                matches = threads.map(
                    Gallery([each.picture for each in some]).best_matches, self._templates
                )
                rows.append(np.column_stack([[each.statistics for each in some], *matches]))
        return np.vstack(rows)
