"""A description of each clip, and a classifier from scikit-learn."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bittern.card import Features
from bittern.native import Floats
from bittern_tools.comparison import descriptions
from bittern_tools.comparison.clips import Clip, Scores, Truth

_NEIGHBOURS, _TREES, _COMPONENTS = 7, 200, 40
_FRAMES_IN_A_MIXTURE, _LOUD_SHARE = 4000, 0.3


class Fitted(Protocol):
    """Each method is a class that is made from the training clips, their truth and front end."""

    def scores(self, clips: Sequence[Clip]) -> Scores: ...


def described(clips: Sequence[Clip], describe: Callable[[Floats], Floats]) -> Floats:
    return np.array([describe(clip.mel_power) for clip in clips])


class EachLabel:
    """One classifier for each label, against all other clips."""

    def __init__(self, make: Callable[[], Any], rows: Floats, truth: Truth) -> None:
        self._each = [make().fit(rows, column) for column in truth.T]

    def __call__(self, rows: Floats, method: str = "decision_function") -> Scores:
        answers = (getattr(each, method)(rows) for each in self._each)
        return np.column_stack([each.reshape(len(rows), -1)[:, -1] for each in answers])


class MfccSvm:
    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._scaler = StandardScaler()
        rows = self._scaler.fit_transform(described(clips, descriptions.mfcc_statistics))
        self._machines = EachLabel(lambda: SVC(C=10), rows, truth)

    def scores(self, clips: Sequence[Clip]) -> Scores:
        return self._machines(
            self._scaler.transform(described(clips, descriptions.mfcc_statistics))
        )


class _AllLabelsAtOnce:
    """Regressing on zeros and ones gives each label's share of the votes."""

    def _fit(
        self,
        describe: Callable[[Floats], Floats],
        steps: list[Any],
        clips: Sequence[Clip],
        truth: Truth,
    ) -> None:
        self._describe = describe
        self._pipeline = make_pipeline(*steps).fit(
            described(clips, describe), 1.0 * truth.squeeze()
        )

    def scores(self, clips: Sequence[Clip]) -> Scores:
        return np.reshape(
            self._pipeline.predict(described(clips, self._describe)), (len(clips), -1)
        )


def _forest() -> Any:
    return RandomForestRegressor(_TREES, max_features="sqrt", random_state=0)


class MfccKnn(_AllLabelsAtOnce):
    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        voters = KNeighborsRegressor(min(_NEIGHBOURS, len(clips)), weights="distance")
        self._fit(descriptions.mfcc_statistics, [StandardScaler(), voters], clips, truth)


class DenoisedForest(_AllLabelsAtOnce):
    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        self._fit(descriptions.denoised_statistics, [_forest()], clips, truth)


def _picture(power: Floats) -> Floats:
    return descriptions.main_event(descriptions.height_db(power), 128, 16).ravel()


class PcaForest(_AllLabelsAtOnce):
    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        components = PCA(min(_COMPONENTS, len(clips)), random_state=0)
        self._fit(_picture, [components, _forest()], clips, truth)


def _loud_frames(power: Floats) -> Floats:
    loudness = descriptions.height_db(power).sum(axis=1)
    frames: Floats = descriptions.mfcc_frames(power)[
        loudness >= np.quantile(loudness, 1 - _LOUD_SHARE)
    ]
    return frames


class MfccGmm:
    """How much likelier a clip's frames are under a label's mixture than under that of all."""

    def __init__(self, clips: Sequence[Clip], truth: Truth, features: Features) -> None:
        frames = [_loud_frames(clip.mel_power) for clip in clips]
        self._all = self._mixture(frames, 16)
        self._each = [
            self._mixture([frames[n] for n in np.flatnonzero(column)], 4) for column in truth.T
        ]

    @staticmethod
    def _mixture(frames: list[Floats], components: int) -> Any:
        rows = np.vstack(frames, dtype=float)
        rows = rows[:: 1 + len(rows) // _FRAMES_IN_A_MIXTURE]
        mixture = GaussianMixture(
            min(components, 1 + len(rows) // 20),
            covariance_type="diag",
            reg_covar=0.1,
            random_state=0,
        )
        return mixture.fit(rows)

    def scores(self, clips: Sequence[Clip]) -> Scores:
        frames = [_loud_frames(clip.mel_power) for clip in clips]
        rows, lengths = np.vstack(frames), np.array([len(each) for each in frames])

        def likelihood(mixture: Any) -> Scores:
            means: Scores = (
                np.add.reduceat(mixture.score_samples(rows), lengths.cumsum() - lengths) / lengths
            )
            return means

        each = np.column_stack(list(map(likelihood, self._each)))
        ratios: Scores = each - likelihood(self._all)[:, None]
        return ratios
