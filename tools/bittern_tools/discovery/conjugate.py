"""Draws from the conjugate posteriors that both samplers use, for all states at once."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type Doubles = NDArray[np.float64]
type Frames = NDArray[np.float32]
type Integers = NDArray[np.integer]

_MEAN_WEIGHT = 0.05  # of the prior, in frames
_SHARE_OF_VARIANCE = 0.1  # that one state is expected to have


class Moments(NamedTuple):
    """Of each state's frames."""

    counts: Doubles
    means: Doubles
    scatters: Doubles  # about the means

    @classmethod
    def of(cls, frames: Frames, states: Integers, state_count: int) -> Self:
        counts, dimensions = np.bincount(states, minlength=state_count), frames.shape[1]
        means = np.zeros((state_count, dimensions))
        scatters = np.zeros((state_count, dimensions, dimensions))
        order, ends = np.argsort(states.astype(np.int16), kind="stable"), np.cumsum(counts)
        ones = np.ones(counts.max(), np.float32)
        for state in np.flatnonzero(counts):
            own = frames.take(order[ends[state] - counts[state] : ends[state]], axis=0)
            means[state] = mean = ones[: len(own)] @ own / len(own)
            own -= mean
            scatters[state] = own.T @ own
        return cls(counts.astype(float), means, scatters)


class NormalInverseWishart(NamedTuple):
    mean: Doubles
    mean_weight: float
    scale: Doubles
    freedom: float

    @classmethod
    def suited_to(cls, frames: Frames) -> Self:
        """Its weight keeps a state of digital silence or of a few frames from becoming a point."""
        variances = frames.var(axis=0, dtype=float) + 1e-6
        weight = 2 * frames.shape[1]
        scale = np.diag(weight * _SHARE_OF_VARIANCE * variances)
        return cls(
            frames.mean(axis=0, dtype=float), _MEAN_WEIGHT, scale, frames.shape[1] + 1 + weight
        )

    def spreads(self, moments: Moments) -> Doubles:
        """What each state's frames add to the scale."""
        counts, strays = moments.counts, moments.means - self.mean
        shares = self.mean_weight * counts / (self.mean_weight + counts)
        return moments.scatters + shares[:, None, None] * strays[:, :, None] * strays[:, None]

    def draw(self, random: np.random.Generator, moments: Moments) -> tuple[Doubles, Doubles]:
        """The whitening and the offsets of each state."""
        scales = self.scale + self.spreads(moments)
        whitening = draw_whitening(random, scales, self.freedom + moments.counts)
        return whitening, self.draw_offsets(random, moments, whitening)

    def draw_offsets(
        self, random: np.random.Generator, moments: Moments, whitening: Doubles
    ) -> Doubles:
        """The means, whitened."""
        weights = (self.mean_weight + moments.counts)[:, None]
        centres = (self.mean_weight * self.mean + moments.counts[:, None] * moments.means) / weights
        noise = random.standard_normal(centres.shape) / np.sqrt(weights)
        offsets: Doubles = (whitening @ centres[..., None])[..., 0] + noise
        return offsets


def draw_whitening(random: np.random.Generator, scales: Doubles, freedoms: Doubles) -> Doubles:
    """Lower triangles W such that the inverse of W'W is inverse-Wishart, by Bartlett's method."""
    diagonal = np.arange(scales.shape[1])
    factors = np.tril(random.standard_normal(scales.shape), -1)
    factors[:, diagonal, diagonal] = np.sqrt(random.chisquare(freedoms[:, None] - diagonal[::-1]))
    whitening: Doubles = np.tril(factors @ np.linalg.inv(np.linalg.cholesky(scales)))
    return whitening


def draw_dirichlet(random: np.random.Generator, weights: Doubles) -> Doubles:
    """Along the last axis. In logarithms, since gamma draws of a tiny shape are all zero."""
    weights = np.maximum(weights, 1e-100)
    logs = (
        np.log(random.standard_gamma(weights + 1))
        - random.standard_exponential(weights.shape) / weights
    )
    shares = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200))
    normalised: Doubles = shares / shares.sum(axis=-1, keepdims=True)
    return normalised


def draw_tables(random: np.random.Generator, customers: Integers, weights: Doubles) -> Integers:
    """How many tables each Chinese restaurant opens for its customers."""
    counts = customers.ravel()
    restaurant = np.repeat(np.arange(len(counts)), counts)
    seated = np.arange(len(restaurant)) - (np.cumsum(counts) - counts)[restaurant]
    weight = np.broadcast_to(weights, customers.shape).ravel()[restaurant]
    opens = random.random(len(restaurant)) * (weight + seated) <= weight
    return np.bincount(restaurant[opens], minlength=len(counts)).reshape(customers.shape)


class GammaPrior(NamedTuple):
    shape: float
    rate: float

    def draw_concentration(
        self, random: np.random.Generator, last: float, customers: Integers, tables: int
    ) -> float:
        """Shared by restaurants with so many customers each, by Escobar and West's method."""
        busy = customers[customers > 0]
        rate = self.rate - np.log(random.beta(last + 1, busy)).sum()
        flips = np.count_nonzero(random.random(len(busy)) * (busy + last) < busy)
        return float(random.gamma(self.shape + tables - flips) / rate)


def draw_shares(
    random: np.random.Generator, prior: GammaPrior, concentration: float, counts: Integers
) -> tuple[Doubles, float]:
    """The weak limit of a Dirichlet process: the shares of its states, and its concentration."""
    tables = int(draw_tables(random, counts, np.array(concentration / len(counts))).sum())
    concentration = prior.draw_concentration(
        random, concentration, counts.sum(keepdims=True), tables
    )
    return draw_dirichlet(random, concentration / len(counts) + counts.astype(float)), concentration
