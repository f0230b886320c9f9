"""Runs several chains until each has settled, and keeps the best."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count
from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.native import GaussianHmm
from bittern_tools.discovery.conjugate import Frames, Integers
from bittern_tools.discovery.merging import merged
from bittern_tools.discovery.mixture import Mixture
from bittern_tools.discovery.sticky_hmm import StickyHmm

MOST_SWEEPS = 400
_SWEEPS_COMPARED = 10
_LEAST_GAIN = 0.002  # in log-likelihood for each frame, over that many sweeps
_FRAMES_SEEDED_FROM = 4000
_MOST_THREADS = 4  # each holds a belief for every frame and state


class Settled(NamedTuple):
    model: GaussianHmm
    states: Integers
    score: float
    sweeps: int
    chain: int  # its place among those that were run


def seeded_states(frames: Frames, state_count: int, random: np.random.Generator) -> Integers:
    """Each frame goes to the nearest of some that lie far apart. States that are not needed are
    soon merged, whereas in many dimensions the sampler seldom finds a new one."""
    some = frames[random.integers(len(frames), size=_FRAMES_SEEDED_FROM)]
    seeds, squares = [], np.ones(len(some))
    for number in range(state_count):
        seeds.append(random.choice(some, p=squares / squares.sum()))
        to_latest = np.square(some - seeds[-1]).sum(axis=1, dtype=float) + 1e-12
        squares = np.minimum(squares, to_latest) if number else to_latest
    centres = np.array(seeds)
    nearest: Integers = (frames @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
    return nearest


def best_of(
    chains: Sequence[Callable[[np.random.Generator], StickyHmm | Mixture]],
    frames: Frames,
    begins: NDArray[np.bool_],
    seed: int,
) -> Settled:
    """A mixture pays for its parameters, by the BIC, since its rivals are of other families."""
    stopping = Event()

    def run(place: int) -> Settled:
        random = np.random.default_rng([seed, place])
        chain, history, last_merged = chains[place](random), list[float](), 0
        chain.learn(frames, begins, seeded_states(frames, chain.state_count, random))
        while len(history) < MOST_SWEEPS and not stopping.is_set():
            history.append(chain.sweep(frames, begins))
            if len(history) % _SWEEPS_COMPARED:
                continue
            is_early = len(history) < MOST_SWEEPS / 2
            if is_early and (states := merged(chain.states, chain.merging_gains())) is not None:
                chain.learn(frames, begins, states)
                last_merged = len(history)
            elif len(history) - last_merged >= 2 * _SWEEPS_COMPARED:
                before, lately = np.reshape(history[-2 * _SWEEPS_COMPARED :], (2, -1)).mean(axis=1)
                if lately - before < _LEAST_GAIN * len(frames):
                    break
        score = float(np.mean(history[-_SWEEPS_COMPARED:] or 0))
        if isinstance(chain, Mixture):
            used = len(np.unique(chain.states))
            score -= chain.family.parameters(used, frames.shape[1]) * np.log(len(frames)) / 2
        return Settled(chain.model, chain.states, score, len(history), place)

    with ThreadPoolExecutor(min(process_cpu_count() or 1, _MOST_THREADS)) as pool:
        try:
            return max(pool.map(run, range(len(chains))), key=lambda settled: settled.score)
        finally:
            stopping.set()
