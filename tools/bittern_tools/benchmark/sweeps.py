"""One sweep of the sticky HDP-HMM's sampler, beside one forward pass of hmmlearn."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from bittern_tools.benchmark.speed import Race, best_cpu_s
from bittern_tools.console import warn
from bittern_tools.discovery.chains import seeded_states
from bittern_tools.discovery.conjugate import Frames, NormalInverseWishart
from bittern_tools.discovery.sticky_hmm import Priors, StickyHmm

# The frames, dimensions and states of Roger and others' whale and birds, and the target.
_SIZES = [(51_336, 39, 30, 8), (34_965, 13, 200, 15)]


def _overlapping_states(count: int, dimensions: int, states: int) -> Frames:
    """So close that none can be ruled out at any frame, which is the sampler's worst case."""
    random = np.random.default_rng(0)
    means = random.standard_normal((states, dimensions)) * 2.5 / np.sqrt(dimensions)
    path = np.repeat(random.integers(states, size=count), random.geometric(0.1, count))[:count]
    frames: Frames = (means[path] + random.standard_normal((count, dimensions))).astype(np.float32)
    return frames


def race() -> Iterator[Race]:
    if not find_spec("hmmlearn"):
        warn("hmmlearn is not installed, so the sampler was not timed: pip install hmmlearn")
        return
    from hmmlearn.hmm import GaussianHMM

    for count, dimensions, states, target in _SIZES:
        frames, begins = _overlapping_states(count, dimensions, states), np.arange(count) == 0
        random = np.random.default_rng(0)
        chain = StickyHmm(Priors(NormalInverseWishart.suited_to(frames)), states, random)
        chain.learn(frames, begins, seeded_states(frames, states, random))
        ours = best_cpu_s(partial(chain.sweep, frames, begins))

        peer, roots = (
            GaussianHMM(states, "full", implementation="scaling"),
            np.linalg.inv(chain.whitening),
        )
        peer.startprob_, peer.transmat_ = chain.shares, chain.transitions
        peer.means_ = (roots @ chain.offsets[..., None])[..., 0]
        peer.covars_ = roots @ roots.transpose(0, 2, 1)
        theirs = best_cpu_s(partial(peer.score, frames.astype(float)))
        work = f"Sweep, {count:,} x {dimensions}, {states} states"
        yield Race(work, "hmmlearn's score", "ms", 1000 * ours, 1000 * theirs, target)
