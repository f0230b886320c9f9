"""Joins states that are one. A Gibbs sampler would do so too, but by a random walk of a frame at a
time, which takes thousands of sweeps. Each gain is in the log-probability of frames and states."""

import numpy as np
from scipy.special import multigammaln, xlogy

from bittern_tools.discovery.conjugate import Doubles, Integers, Moments, NormalInverseWishart


def _pooled(counts: Doubles, other_counts: Doubles) -> Doubles:
    """What is gained by no longer having to tell two counts apart."""
    both = counts + other_counts
    gains: Doubles = xlogy(both, both) - xlogy(counts, counts) - xlogy(other_counts, other_counts)
    return gains


def share_gains(counts: Doubles) -> Doubles:
    return _pooled(counts[:, None], counts)


def transition_gains(counts: Doubles) -> Doubles:
    arriving, leaving = (_pooled(each[:, None], each).sum(axis=2) for each in (counts.T, counts))
    # The four steps among the two states become one, and those sums have counted them amiss.
    stay, other_stay, there, back = counts.diagonal()[:, None], counts.diagonal(), counts, counts.T
    among = (
        _pooled(stay + there, back + other_stay) - _pooled(stay, back) - _pooled(there, other_stay)
    )
    return np.asarray(arriving + leaving + among - share_gains(counts.sum(axis=1)))


def _pairs(moments: Moments) -> tuple[Doubles, Doubles]:
    """For each: the product of the counts over their sum, and the difference of the means."""
    counts = moments.counts
    weights = counts[:, None] * counts / np.maximum(1, counts[:, None] + counts)
    return weights, moments.means[:, None] - moments.means


def emission_gains(prior: NormalInverseWishart, moments: Moments) -> Doubles:
    """With each state's mean and covariance integrated out."""
    size, dimensions = moments.means.shape

    def evidence(moments: Moments) -> Doubles:
        freedoms = prior.freedom + moments.counts
        volumes = np.linalg.slogdet(prior.scale + prior.spreads(moments))[1]
        weights = dimensions * np.log(prior.mean_weight + moments.counts)
        return np.asarray(
            multigammaln(freedoms / 2, dimensions) - (freedoms * volumes + weights) / 2
        )

    (weights, apart), counts = _pairs(moments), moments.counts[:, None] + moments.counts
    totals = moments.counts[:, None] * moments.means
    means = (totals[:, None] + totals) / np.maximum(1, counts)[..., None]
    scatters = moments.scatters[:, None] + moments.scatters
    scatters += weights[..., None, None] * apart[..., None] * apart[..., None, :]
    joined = Moments(
        counts.ravel(), means.reshape(-1, dimensions), scatters.reshape(-1, dimensions, dimensions)
    )
    alone, empty = evidence(moments), evidence(Moments(*(0 * each[:1] for each in moments)))
    return np.asarray(evidence(joined).reshape(size, size) + empty - alone[:, None] - alone)


def mean_gains(whitening: Doubles, moments: Moments) -> Doubles:
    """For states that share a shape, with the covariances as they are."""
    weights, apart = _pairs(moments)
    squares = np.square(apart @ whitening.transpose(0, 2, 1)).sum(axis=2)
    saved = apart.shape[2] * np.log1p(weights)
    return np.asarray((saved - weights * np.maximum(squares, squares.T)) / 2)


def merged(states: Integers, gains: Doubles) -> Integers | None:
    """With the best pairs joined, each state in one pair at most. None if no pair gains."""
    free = np.bincount(states, minlength=len(gains)) > 0
    renamed, pairs = np.arange(len(gains), dtype=states.dtype), np.argwhere(np.triu(gains > 0, 1))
    has_changed = False
    for one, other in pairs[np.argsort(-gains[*pairs.T], kind="stable")]:
        if free[one] and free[other]:
            renamed[other], free[[one, other]], has_changed = one, False, True
    return renamed[states] if has_changed else None
