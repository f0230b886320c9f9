"""The reference methods, and roughly what each costs before it is tried."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bittern.card import Features
from bittern_tools.comparison import classic, exemplars, learnt, templates
from bittern_tools.comparison.clips import Clip, Truth

MOST_CPU_S, MOST_MEMORY_BYTES = 1800, 3e9


class Size(NamedTuple):
    train: int  # clips
    test: int
    labels: int
    frames: int  # of them all

    @property
    def pairs(self) -> int:
        return self.train * (self.train + self.test)


class Cost(NamedTuple):
    cpu_s: float
    memory_bytes: float

    @property
    def is_affordable(self) -> bool:
        return self.cpu_s < MOST_CPU_S and self.memory_bytes < MOST_MEMORY_BYTES


class Method(NamedTuple):
    fit: Callable[[Sequence[Clip], Truth, Features], classic.Fitted]
    cost: Callable[[Size], Cost]  # on a desktop of 2025, to within a few times


def _plain(size: Size) -> Cost:
    return Cost(2e-5 * size.frames + 1e-8 * size.pairs * size.labels, 1000 * size.frames / 4)


def _forest(size: Size) -> Cost:
    return Cost(2e-5 * size.train * (100 + size.labels), 2000 * size.train * (8 + size.labels))


def _gaussian_process(size: Size) -> Cost:
    solving_s = 5e-10 * size.train**2 * (size.train + size.test) * size.labels
    return Cost(3e-6 * size.pairs + solving_s, 8 * size.train**2 * (size.labels + 8))


def _nearest(size: Size) -> Cost:
    return Cost(1e-7 * size.pairs, 8 * size.pairs + 20_000 * (size.train + size.test))


def _templates(size: Size) -> Cost:
    count = size.train * templates.MOST_TEMPLATES_OF_A_CLIP / 2
    return Cost(1e-7 * count * size.frames, 8 * count * (size.train + size.test) + 4000 * count)


METHODS = {
    "mfcc-svm": Method(classic.MfccSvm, _plain),
    "mfcc-knn": Method(classic.MfccKnn, _plain),
    "mfcc-gmm": Method(
        classic.MfccGmm, lambda size: Cost(2e-7 * size.frames * size.labels, 200 * size.frames)
    ),
    "denoised-forest": Method(classic.DenoisedForest, _forest),
    "pca-forest": Method(classic.PcaForest, _forest),
    "templates": Method(templates.Templates, _templates),
    "dtw-gp": Method(exemplars.DtwGaussianProcess, _gaussian_process),
    "nearest": Method(exemplars.NearestWithRejection, _nearest),
    "sparse-codes": Method(learnt.SparseCodes, _plain),
    "rbm": Method(learnt.Boltzmann, _plain),
}
