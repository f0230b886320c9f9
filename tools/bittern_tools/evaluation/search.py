"""Searches a detector's settings for those that best find the calls in some excerpts."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bittern.config import Detector, EnergyDetector, HilbertDetector, RegionDetector, Settings
from bittern.events import Audio, AudioFormat, End
from bittern_tools.evaluation.detectors import Counts, alone, call_spans, find_calls
from bittern_tools.evaluation.scores import Spans
from bittern_tools.labels.recording import Recording
from bittern_tools.pool import advance
from bittern_tools.whole_files import read_channels

_SAMPLES_PER_SEARCH = 4e9
_SAMPLES_A_FILE_IS_WORTH = 200_000
_FEWEST_TRIES, _MOST_TRIES = 240, 2400
_EDGE_WEIGHT = 0.15
_MARGIN_S = 2, 10  # the least and the most

type _Point = NDArray[np.float64]
type Tunable = EnergyDetector | HilbertDetector | RegionDetector


class Excerpt(NamedTuple):
    """The part of a recording that its labels speak for."""

    path: str
    samples: NDArray[np.float32]
    rate_hz: int
    calls: Spans

    @classmethod
    def read(cls, recording: Recording, time_expansion: int) -> Excerpt:
        """People label one stretch of a long file, and the calls beyond it are no false alarms."""
        channels, rate_hz = read_channels(recording.path, time_expansion)
        calls = call_spans(recording)
        first, end = 0, channels.shape[1]
        if len(calls):
            gaps_s = calls[1:, 0] - calls[:-1, 1] if len(calls) > 1 else [0]
            margin_s = np.clip(np.median(gaps_s), *_MARGIN_S)
            first = max(0, round((calls.min() - margin_s) * rate_hz))
            end = round((calls.max() + margin_s) * rate_hz)
        return cls(recording.path, channels.T[first:end].copy(), rate_hz, calls - first / rate_hz)

    def score(self, detector: Detector, settings: Settings) -> Counts:
        audio = AudioFormat(self.rate_hz, self.samples.shape[1])
        found = find_calls(alone(detector, settings), audio, [Audio(self.samples), End()])
        return Counts.of(self.calls, found, len(self.samples) / self.rate_hz)


class _Space:
    """Gives a detector for each point of a unit cube, scaled to the calls and to the audio."""

    DIMENSIONS = 12

    def __init__(self, excerpts: Sequence[Excerpt], start: Tunable) -> None:
        self._start = start
        lengths_s = np.concatenate([np.diff(each.calls).ravel() for each in excerpts])
        usual_s = np.median(lengths_s[lengths_s > 0]) if lengths_s.any() else 1
        self._call_s = float(np.clip(usual_s, 0.001, 30))
        self._top_hz = min(each.rate_hz for each in excerpts) / 2

    def detector(self, point: _Point) -> Tunable:
        shares, start, top_hz = iter(point.tolist()), self._start, self._top_hz

        def between(low: float, high: float) -> float:
            return float(f"{low * (high / low) ** next(shares):.3g}")

        def seconds(low: float, high: float, most_s: float = 60) -> float:
            return min(most_s, between(low * self._call_s, high * self._call_s))

        if isinstance(start, RegionDetector):
            # Its band, resolution and durations say what is wanted. Fitted to the few species in
            # some labelled files, they would shut out the rest.
            edge_db, hysteresis_db = between(4, 7.5), between(3, 9)
            return replace(
                start,
                threshold_db=round(edge_db + hysteresis_db, 2),
                hysteresis_db=hysteresis_db,
                min_mass_db=between(25, 250),
                drop_db=between(6, 30),
                broadband_rejection=between(0.1, 0.8),
                floor_percentile=between(20, 50),
            )

        edge_hz = between(top_hz / 500, top_hz / 1.5)
        low_hz = math.ceil(edge_hz)
        high_hz = min(int(top_hz), math.ceil(between(1.3 * edge_hz + 25, top_hz + 25)))
        threshold_db = between(2, 40)
        levels: dict[str, Any] = {
            "band_hz": (low_hz, high_hz),
            "threshold_db": threshold_db,
            "hysteresis_db": round(threshold_db * between(0.03, 0.7), 2),
            "drop_db": between(6, 60),
            "smoothing_s": seconds(0.01, 0.7, most_s=1),
            "min_duration_s": seconds(0.02, 0.8, most_s=min(60, start.max_duration_s)),
            "merge_gap_s": seconds(0.005, 2),
            "floor_percentile": between(5, 60),
            "floor_rise_db_per_s": between(0.2, 20),
        }
        if isinstance(start, EnergyDetector):
            levels["resolution_hz"] = max(1, round((high_hz - low_hz) * between(1 / 64, 1)))
            levels["broadband_rejection"] = round(max(0, 2 * next(shares) - 1), 2)
        return replace(start, **levels)


def _merit(counts: Counts) -> float:
    """F1, with a little for closer edges: a match that only just holds is lost on other audio."""
    earned = (1 - _EDGE_WEIGHT) * counts.matched + _EDGE_WEIGHT * counts.overlap
    return 2 * earned / max(1, counts.labelled + counts.found)


def _evolve(merit: Callable[[_Point], float], tries: int) -> tuple[float, _Point]:
    """Differential evolution: each point moves toward one of the best, and along the difference of
    two others, and stays there if that is no worse. It needs no slope, and F1 has none."""
    random, size = np.random.default_rng(0), int(np.clip(tries // 60, 10, 40))
    points = random.random((6 * size, _Space.DIMENSIONS))
    merits = np.array([merit(point) for point in points])
    kept = np.argsort(-merits, kind="stable")[:size]
    points, merits = points[kept], merits[kept]
    for number in range(tries - 6 * size):
        point, (one, other) = points[number % size], random.choice(points, 2, replace=False)
        leader = points[random.choice(np.argsort(-merits, kind="stable")[: size // 5])]
        moved = point + random.uniform(0.4, 0.9) * (leader - point + one - other)
        trial = np.where(random.random(len(point)) < 0.8, moved, point).clip(0, 1)
        if (earned := merit(trial)) >= merits[number % size]:
            points[number % size], merits[number % size] = trial, earned
    return merits.max(), points[merits.argmax()]


def starts(given: Tunable) -> list[Tunable]:
    """One of each type to try. Only a region detector measures its calls, so it stays one."""
    if isinstance(given, RegionDetector):
        return [given]
    return [kind(max_duration_s=given.max_duration_s) for kind in (HilbertDetector, EnergyDetector)]


class Searcher:
    def __init__(self, excerpts: Sequence[Excerpt], settings: Settings) -> None:
        self._excerpts, self._settings = excerpts, settings
        self._samples = sum(each.samples.size + _SAMPLES_A_FILE_IS_WORTH for each in excerpts)
        self._tries = int(np.clip(_SAMPLES_PER_SEARCH / self._samples, _FEWEST_TRIES, _MOST_TRIES))
        self.worth_bytes = self._tries * self._samples

    def search(self, task: tuple[Tunable, Sequence[int]]) -> tuple[float, Tunable]:
        """The best detector of one type on the excerpts with these numbers, after its merit."""
        start, numbers = task
        excerpts = [self._excerpts[number] for number in numbers]
        space = _Space(excerpts, start)

        def merit(point: _Point) -> float:
            advance(self._samples)
            detector = space.detector(point)
            return _merit(Counts.total(each.score(detector, self._settings) for each in excerpts))

        best, point = _evolve(merit, self._tries)
        return best, space.detector(point)
