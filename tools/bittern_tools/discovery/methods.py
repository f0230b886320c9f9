"""The methods: how each finds the sounds in a piece, and sorts them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bittern.config import HilbertDetector, Settings
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern_tools.discovery.chains import Settled, best_of
from bittern_tools.discovery.clustering import Sorter, by_affinity, by_k_means, by_ward
from bittern_tools.discovery.conjugate import Frames, Moments, NormalInverseWishart
from bittern_tools.discovery.features import Piece, hop_of
from bittern_tools.discovery.mixture import FAMILIES, Mixture
from bittern_tools.discovery.scale import Scale, Source
from bittern_tools.discovery.segments import SHORTEST_FRAMES, Segments, cut
from bittern_tools.discovery.sticky_hmm import Priors, StickyHmm
from bittern_tools.evaluation.detectors import find_calls

STATES = 48
_CHAINS = 4
_QUIET_DB = 3  # States that are this close to the quietest are background.
_STATE_SHARE = np.float32(0.25)
_MOST_MIXED_FRAMES = 30_000


class Ear(Protocol):
    #: What it learnt, for the report.
    summary: str

    def hear(self, piece: Piece) -> tuple[Segments, Frames]:
        """Its sounds, and the frames by which they are to be described."""
        ...


class StateEar:
    """Hears through the states of a fitted model."""

    def __init__(self, settled: Settled, mfcc: Frames, height_db: Frames, name: str) -> None:
        self._model = settled.model
        moments = Moments.of(
            np.column_stack([mfcc, height_db]), settled.states, settled.model.states
        )
        self._means, heights_db = moments.means[:, :-1].astype(np.float32), moments.means[:, -1]
        self._is_used = moments.counts > 0
        # Dropouts lie below the floor, which is by its definition a little below the background.
        quietest_db = max(heights_db[self._is_used].min(), 1)
        is_quiet = (heights_db < quietest_db + _QUIET_DB)[settled.states]
        self._background_db = float(np.median(height_db[is_quiet]))
        self._is_sound = (heights_db > self._background_db + _QUIET_DB) | ~self._is_used
        quiet = np.count_nonzero(~self._is_sound)
        self.summary = (
            f"{name} with {self._is_used.sum()} states ({quiet} for background), "
            f"after {settled.sweeps} sweeps"
        )

    def hear(self, piece: Piece) -> tuple[Segments, Frames]:
        """Each frame is drawn some way toward its state's mean, which takes off noise."""
        begins = np.arange(len(piece.mfcc)) == 0
        states = self._model.trace(self._model.filter(piece.mfcc, begins)[0], begins)
        path: Frames = np.where(self._is_used[states, None], self._means[states], piece.mfcc)
        return cut(
            self._is_sound[states], piece.height_db - self._background_db
        ), piece.mfcc + _STATE_SHARE * (path - piece.mfcc)


class HilbertEar:
    """Hears what the recorder's Hilbert detector does."""

    summary = "the Hilbert detector"

    def __init__(self, scale: Scale) -> None:
        detector = HilbertDetector(
            band_hz=(scale.low_hz, scale.high_hz),
            threshold_db=9,
            drop_db=20,
            smoothing_s=0.7 * scale.hop_s,
            min_duration_s=SHORTEST_FRAMES * scale.hop_s,
            merge_gap_s=1.5 * scale.hop_s,
            floor_rise_db_per_s=min(100, 0.006 / scale.hop_s),
        )
        self._scale, self._setup = scale, Setup(Settings(detectors={"units": detector}), {})
        self._found: dict[Source, Segments] = {}

    def hear(self, piece: Piece) -> tuple[Segments, Frames]:
        if self._scale.are_clips:
            return np.empty((0, 2), np.intp), piece.mfcc
        if (source := piece.source) not in self._found:
            with AudioFile(source.path) as file:
                spans_s = find_calls(self._setup, file.format, file)
            frames = spans_s * source.rate_hz / hop_of(source, self._scale)
            self._found[source] = frames.round().astype(np.intp)
        segments = self._found[source] - piece.first
        segments = segments[(segments[:, 0] >= 0) & (segments[:, 0] < len(piece.mfcc))]
        segments = segments.clip(max=len(piece.mfcc))
        return segments[segments[:, 1] > segments[:, 0]], piece.mfcc


def _joined(sample: Sequence[Piece]) -> tuple[Frames, Frames]:
    return np.concatenate([p.mfcc for p in sample]), np.concatenate([p.height_db for p in sample])


def _sticky_hmm(sample: Sequence[Piece], scale: Scale, seed: int, family: str | None) -> Ear:
    mfcc, height_db = _joined(sample)
    begins = np.concatenate([np.arange(len(piece.mfcc)) == 0 for piece in sample])
    chain = partial(StickyHmm, Priors(NormalInverseWishart.suited_to(mfcc)), STATES)
    return StateEar(
        best_of([chain] * _CHAINS, mfcc, begins, seed), mfcc, height_db, "a sticky HDP-HMM"
    )


def _mixture(sample: Sequence[Piece], scale: Scale, seed: int, family: str | None) -> Ear:
    mfcc, height_db = _joined(sample)
    step = 1 + len(mfcc) // _MOST_MIXED_FRAMES
    mfcc, height_db = mfcc[::step].copy(), height_db[::step]
    names, prior = (
        [family] * _CHAINS if family else list(FAMILIES),
        NormalInverseWishart.suited_to(mfcc),
    )
    chains = [partial(Mixture, prior, FAMILIES[name], STATES) for name in names]
    best = best_of(chains, mfcc, np.ones(len(mfcc), bool), seed)
    return StateEar(best, mfcc, height_db, f"an infinite Gaussian mixture ({names[best.chain]})")


def _hilbert(sample: Sequence[Piece], scale: Scale, seed: int, family: str | None) -> Ear:
    return HilbertEar(scale)


class Method(NamedTuple):
    learn: Callable[[Sequence[Piece], Scale, int, str | None], Ear]
    sorter: Sorter


METHODS = {
    "hdp-hmm": Method(_sticky_hmm, by_ward),
    "gmm": Method(_mixture, by_ward),
    "kmeans": Method(_hilbert, by_k_means),
    "affinity": Method(_hilbert, by_affinity),
}
