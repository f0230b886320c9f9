"""The infinite parsimonious Gaussian mixture (Bartcus, Chamroukhi, Razik and Glotin, 2013), by the
blocked Gibbs sampler of its weak limit."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.native import GaussianHmm
from bittern_tools.discovery.conjugate import (
    Doubles,
    Frames,
    GammaPrior,
    Integers,
    Moments,
    NormalInverseWishart,
    draw_shares,
    draw_whitening,
)
from bittern_tools.discovery.merging import emission_gains, mean_gains, share_gains

_DIVERSITY = GammaPrior(2, 0.2)
_VOLUME_FREEDOM = 4


class Family(NamedTuple):
    """A covariance is a volume times a shape. Each is one for all, or each component's own."""

    shape: Literal["spherical", "diagonal", "full"]
    own_volume: bool
    own_shape: bool = False

    def parameters(self, components: int, dimensions: int) -> int:
        shape = {"spherical": 1, "diagonal": dimensions, "full": dimensions * (dimensions + 1) // 2}
        own = shape[self.shape] if self.own_shape else self.own_volume
        return components * (1 + dimensions + own) - 1 + shape[self.shape] - own


#: By the names that model-based clustering gives them.
FAMILIES = {
    "EII": Family("spherical", own_volume=False),
    "VII": Family("spherical", own_volume=True),
    "EEI": Family("diagonal", own_volume=False),
    "VEI": Family("diagonal", own_volume=True),
    "EEE": Family("full", own_volume=False),
    "VEE": Family("full", own_volume=True),
    "VVV": Family("full", own_volume=True, own_shape=True),
}


class Mixture:
    """One chain. Call `learn` before `sweep`."""

    def __init__(
        self,
        prior: NormalInverseWishart,
        family: Family,
        state_count: int,
        random: np.random.Generator,
    ) -> None:
        self._prior, self._random = prior, random
        self.family, self.state_count = family, state_count
        self._volumes, self._diversity = np.ones(state_count), 1.0
        self._beliefs: Frames | None = None

    @property
    def model(self) -> GaussianHmm:
        """One whose next state does not depend on the last."""
        return GaussianHmm(self.shares, self.shares, self.whitening, self.offsets)

    def sweep(self, frames: Frames, begins: NDArray[np.bool_]) -> float:
        model, each_alone = self.model, np.ones_like(begins)
        self._beliefs, log_likelihood = model.filter(frames, each_alone, self._beliefs)
        self.learn(frames, begins, model.trace(self._beliefs, each_alone, self._random))
        return log_likelihood

    def learn(self, frames: Frames, begins: NDArray[np.bool_], states: Integers) -> None:
        random, prior, self.states = self._random, self._prior, states
        self._moments = moments = Moments.of(frames, states, self.state_count)
        self.shares, self._diversity = draw_shares(
            random, _DIVERSITY, self._diversity, moments.counts.astype(int)
        )
        if self.family.own_shape:
            self.whitening, self.offsets = prior.draw(random, moments)
            return
        spreads = prior.spreads(moments)
        pooled = prior.scale + np.tensordot(1 / self._volumes, spreads, 1)
        shared = self._draw_shape(pooled, prior.freedom + len(frames))
        if self.family.own_volume:
            squares = _VOLUME_FREEDOM + np.tensordot(spreads, shared.T @ shared, 2)
            self._volumes = squares / random.chisquare(
                _VOLUME_FREEDOM + len(shared) * moments.counts
            )
        self.whitening = shared / np.sqrt(self._volumes)[:, None, None]
        self.offsets = prior.draw_offsets(random, moments, self.whitening)

    def merging_gains(self) -> Doubles:
        if self.family.own_shape:
            by_frames = emission_gains(self._prior, self._moments)
        else:
            by_frames = mean_gains(self.whitening, self._moments)
        return by_frames + share_gains(self._moments.counts)

    def _draw_shape(self, scale: Doubles, freedom: float) -> Doubles:
        """As a whitening. Variances are inverse-gamma, and a full covariance inverse-Wishart."""
        size = len(scale)
        match self.family.shape:
            case "spherical":
                precisions = np.full(size, self._random.chisquare(size * freedom) / np.trace(scale))
            case "diagonal":
                precisions = self._random.chisquare(freedom, size) / scale.diagonal()
            case "full":
                whitening: Doubles = draw_whitening(self._random, scale[None], np.array([freedom]))[
                    0
                ]
                return whitening
        return np.diag(np.sqrt(precisions))
