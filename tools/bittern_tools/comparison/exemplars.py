"""Methods that set a clip's main event beside that of every training clip."""

from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.preprocessing import StandardScaler

from bittern.card import Features
from bittern.native import Floats
from bittern_tools.comparison.classic import EachLabel, described
from bittern_tools.comparison.clips import Clip, Scores, Truth
from bittern_tools.comparison.descriptions import clipped, height_db, main_event, unit_rows

_FRAMES, _STEPS = 128, 32
_PRIOR_VARIANCE = 30
_QUIET_DB = 20  # Quiet steps are alike, whatever the shape of their noise.
_DEVIATIONS = 2


def warping_costs(sequences: Floats, library: Floats) -> Floats:
    """Of the best alignment of each with each, by the cosine distance of their unit-length steps.

    Each step of a sequence takes the other on by 0, 1 or 2 steps. No cell then depends on its own
    row, and a whole library is aligned at once.
    """
    steps = np.ascontiguousarray(library.transpose(1, 0, 2)).reshape(-1, library.shape[2])
    costs = np.empty((len(sequences), len(library)), np.float32)
    for cost, sequence in zip(costs, sequences, strict=True):
        distances = 1 - (sequence @ steps.T).reshape(len(sequence), -1, len(library))
        totals = np.full((library.shape[1] + 2, len(library)), np.inf, np.float32)
        totals[2] = distances[0, 0]
        for row in distances[1:]:
            totals[2:] = row + np.minimum(np.minimum(totals[2:], totals[1:-1]), totals[:-2])
        cost[:] = totals[-1] / len(sequence)
    return costs


def _sequence(power: Floats) -> Floats:
    event = main_event(height_db(power), _FRAMES, _STEPS)
    return unit_rows(np.pad(event, [(0, 0), (0, 1)], constant_values=_QUIET_DB))


class DtwGaussianProcess:
    """A clip is its costs against the whole library, under a squared exponential kernel."""

    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._library, self._scaler = described(clips, _sequence), StandardScaler()
        rows = self._scaler.fit_transform(warping_costs(self._library, self._library))
        kernel = _PRIOR_VARIANCE * RBF(max(1e-6, float(np.median(pdist(rows)))))
        self._processes = EachLabel(
            lambda: GaussianProcessClassifier(kernel, optimizer=None, copy_X_train=False),
            rows,
            truth,
        )

    def scores(self, clips: Sequence[Clip]) -> Scores:
        costs = warping_costs(described(clips, _sequence), self._library)
        return self._processes(self._scaler.transform(costs), "predict_proba")


def _outline(power: Floats) -> Floats:
    event = main_event(clipped(power).astype(np.float32), _FRAMES, _STEPS)
    return unit_rows(scipy.ndimage.gaussian_filter(event, (2, 1)).ravel())


class NearestWithRejection:
    """A clip scores 0 for a label if it is further from that label's nearest clip than the label's
    own clips are from each other."""

    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._library, self._truth = described(clips, _outline), truth
        self._thresholds = np.ones(truth.shape[1])
        for place, column in enumerate(truth.T):
            if column.sum() > 2:
                own = self._library[column]
                nearest = (1 - own @ own.T + 2 * np.eye(len(own), dtype=np.float32)).min(axis=1)
                self._thresholds[place] = nearest.mean() + _DEVIATIONS * nearest.std(ddof=1) + 1e-6

    def scores(self, clips: Sequence[Clip]) -> Scores:
        distances = 1 - described(clips, _outline) @ self._library.T
        nearest = np.column_stack([distances[:, column].min(axis=1) for column in self._truth.T])
        scores: Scores = np.maximum(0, 1 - nearest / self._thresholds)
        return scores
