"""The sticky HDP-HMM's weak-limit blocked Gibbs sampler (Fox and others, 2011)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.native import GaussianHmm
from bittern_tools.discovery.conjugate import (
    Frames,
    GammaPrior,
    Integers,
    Moments,
    NormalInverseWishart,
    draw_dirichlet,
    draw_shares,
    draw_tables,
)
from bittern_tools.discovery.merging import emission_gains, transition_gains


class Priors(NamedTuple):
    emissions: NormalInverseWishart
    diversity: GammaPrior = GammaPrior(2, 0.2)  # gamma
    concentration: GammaPrior = GammaPrior(2, 0.1)  # alpha + kappa
    stickiness: tuple[float, float] = (10, 2)  # of the beta distribution of kappa / (alpha + kappa)


class StickyHmm:
    """One chain. It starts from a draw from the prior."""

    def __init__(self, priors: Priors, state_count: int, random: np.random.Generator) -> None:
        self._priors, self._random, self.state_count = priors, random, state_count
        self.diversity = self.concentration = self.stickiness = 0.5
        self.shares = np.full(state_count, 1 / state_count)  # beta
        self._beliefs: Frames | None = None
        no_frames = np.empty((0, len(priors.emissions.mean)), np.float32)
        self.learn(no_frames, np.empty(0, bool), np.empty(0, np.int32))

    @property
    def model(self) -> GaussianHmm:
        return GaussianHmm(self.shares, self.transitions, self.whitening, self.offsets)

    def sweep(self, frames: Frames, begins: NDArray[np.bool_]) -> float:
        """Gives the log-likelihood of the parameters that it began with."""
        model = self.model
        self._beliefs, log_likelihood = model.filter(frames, begins, self._beliefs)
        self.learn(frames, begins, model.trace(self._beliefs, begins, self._random))
        return log_likelihood

    def learn(self, frames: Frames, begins: NDArray[np.bool_], states: Integers) -> None:
        """Draws every parameter, given the states."""
        random, priors, size = self._random, self._priors, self.state_count
        self.states = states
        steps = (size * states[:-1] + states[1:])[~begins[1:]]
        self._counts = counts = np.bincount(steps, minlength=size * size).reshape(size, size)

        tables = draw_tables(random, counts, self._weights())
        # Some of the tables that serve a restaurant's own dish do so only because it is sticky.
        sticky = self.stickiness / (self.stickiness + (1 - self.stickiness) * self.shares)
        overridden = random.binomial(tables.diagonal(), sticky)
        # A sequence's first state is drawn straight from the shares.
        chosen = tables.sum(axis=0) - overridden + np.bincount(states[begins], minlength=size)

        total = int(tables.sum())
        self.concentration = priors.concentration.draw_concentration(
            random, self.concentration, counts.sum(axis=1), total
        )
        stuck, free = priors.stickiness
        self.stickiness = random.beta(stuck + overridden.sum(), free + total - overridden.sum())
        self.shares, self.diversity = draw_shares(random, priors.diversity, self.diversity, chosen)
        self.transitions = draw_dirichlet(random, self._weights() + counts)
        self._moments = Moments.of(frames, states, size)
        self.whitening, self.offsets = priors.emissions.draw(random, self._moments)

    def merging_gains(self) -> NDArray[np.float64]:
        by_frames = emission_gains(self._priors.emissions, self._moments)
        return by_frames + transition_gains(self._counts.astype(float))

    def _weights(self) -> NDArray[np.float64]:
        staying = self.stickiness * np.eye(self.state_count)
        return np.asarray(self.concentration * ((1 - self.stickiness) * self.shares + staying))
