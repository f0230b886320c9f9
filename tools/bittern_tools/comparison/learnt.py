"""Features that are learnt from patches of spectrogram without labels, and pooled over a clip."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit
from sklearn.decomposition import PCA, MiniBatchDictionaryLearning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.preprocessing import StandardScaler

from bittern.card import Features
from bittern.native import Floats
from bittern_tools.comparison.classic import EachLabel, described
from bittern_tools.comparison.clips import Clip, Scores, Truth
from bittern_tools.comparison.descriptions import height_db, unit_rows

_PATCH_FRAMES, _PATCH_STRIDE = 8, 2
_PATCHES_LEARNT = 20_000
_WHITENED, _ATOMS, _HIDDEN = 96, 400, 200
_FULL_HEIGHT_DB = 30


def _patches(power: Floats) -> Floats:
    windows = sliding_window_view(height_db(power), _PATCH_FRAMES, axis=0)[::_PATCH_STRIDE]
    return windows.reshape(len(windows), -1)


def _typical_patches(clips: Sequence[Clip]) -> Floats:
    """As many of each clip, and mostly where something is happening."""
    random, chosen = np.random.default_rng(0), []
    for clip in clips[:: 1 + len(clips) // _PATCHES_LEARNT]:
        patches = _patches(clip.mel_power)
        weights = np.square(patches, dtype=float).sum(axis=1) ** 2 + 1e-9
        count = min(len(patches), 1 + _PATCHES_LEARNT // len(clips))
        chosen.append(patches[random.choice(len(patches), count, p=weights / weights.sum())])
    return random.permutation(np.vstack(chosen))


class _Pooled:
    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._learn(_typical_patches(clips))
        self._scaler = StandardScaler()
        rows = self._scaler.fit_transform(described(clips, self._pool))
        self._regressions = EachLabel(lambda: LogisticRegression(C=0.01), rows, truth)

    def _learn(self, patches: Floats) -> None:
        raise NotImplementedError

    def _encode(self, patches: Floats) -> Floats:
        raise NotImplementedError

    def _pool(self, power: Floats) -> Floats:
        codes = self._encode(_patches(power))
        pooled: Floats = np.sqrt(np.r_[codes.max(axis=0), codes.mean(axis=0)])
        return pooled

    def scores(self, clips: Sequence[Clip]) -> Scores:
        return self._regressions(self._scaler.transform(described(clips, self._pool)))


class SparseCodes(_Pooled):
    """The dictionary is learnt by the lasso. Thresholding then encodes as well, for far less."""

    def _learn(self, patches: Floats) -> None:
        self._whitener = PCA(min(_WHITENED, *patches.shape), whiten=True, random_state=0)
        whitened = unit_rows(self._whitener.fit_transform(patches))
        learner = MiniBatchDictionaryLearning(
            _ATOMS,
            alpha=0.25,
            max_iter=1,
            fit_algorithm="cd",
            positive_code=True,
            transform_algorithm="threshold",
            random_state=0,
        )
        self._atoms = learner.fit(whitened).components_

    def _encode(self, patches: Floats) -> Floats:
        codes: Floats = np.maximum(self._whitener.transform(patches) @ self._atoms.T - 1, 0)
        return codes


class Boltzmann(_Pooled):
    def _learn(self, patches: Floats) -> None:
        machine = BernoulliRBM(_HIDDEN, learning_rate=0.05, batch_size=50, n_iter=5, random_state=0)
        machine.fit(np.minimum(patches / _FULL_HEIGHT_DB, 1))
        self._weights, self._biases = machine.components_, machine.intercept_hidden_

    def _encode(self, patches: Floats) -> Floats:
        visible = np.minimum(patches / _FULL_HEIGHT_DB, 1)
        hidden: Floats = expit(visible @ self._weights.T + self._biases)
        return hidden
