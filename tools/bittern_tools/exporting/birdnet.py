"""What is particular to BirdNET 2.4, and to the custom classifiers that are built on it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bittern.card import Features
from bittern.native import NativeError, Plane, SpectrogramPlan, Spectrograms
from bittern_tools.exporting.graph import TracedGraph

FEATURES = Features.of_waveform(48_000, 144_000, high_hz=15_000)
THRESHOLD = 0.25  # as in BirdNET-Analyzer
LICENCE = (
    "BirdNET's models (K. Lisa Yang Center, Cornell, and Chemnitz University of Technology) are "
    "under CC BY-NC-SA 4.0, and so is any model built on them: credit them, use it only "
    "non-commercially, and share it on the same terms. Ask them before using it in paid work."
)
_MOST_DIFFERENCE = 0.02  # in spectrograms whose values reach about 10


class FrontEnd(NamedTuple):
    plan: SpectrogramPlan
    joined: int  # the tensor that holds both spectrograms


def is_birdnet(graph: TracedGraph) -> bool:
    samples = int(np.prod(graph.shape(graph.input)))
    return samples == FEATURES.window_frames and len(graph.operators("RFFT2D")) == 2


def front_end(graph: TracedGraph) -> FrontEnd | None:
    """Its spectrograms, if the C core can reproduce them from what the graph holds."""
    with suppress(StopIteration, ValueError, NativeError):
        transforms = graph.operators("RFFT2D")
        joined = next(
            int(operator.outputs[0])
            for operator in graph.after(transforms[0].outputs[0])
            if graph.kind(operator) == "CONCATENATION"
        )
        _, bands, frames, _ = graph.shape(joined)
        planes = tuple(_plane(graph, int(each.outputs[0])) for each in transforms)
        plan = SpectrogramPlan(FEATURES.window_frames, frames, bands, planes)

        noise = np.random.default_rng(0).normal(0.01, 0.1, plan.samples)
        graph.run(noise)
        difference = np.abs(Spectrograms(plan)(noise) - graph.value(joined)[0])
        if np.quantile(difference, 0.999) < _MOST_DIFFERENCE:
            return FrontEnd(plan, joined)
    return None


def _plane(graph: TracedGraph, spectrum: int) -> Plane:
    def first(operators: Iterable[Any], kind: str) -> np.ndarray:
        """The second input of the first operator of that kind."""
        found = next(each for each in operators if graph.kind(each) == kind)
        return graph.value(found.inputs[1])

    window = first(graph.before(spectrum), "MUL").ravel()
    weights = first(graph.after(spectrum), "FULLY_CONNECTED")
    # The graph counts its frames as (samples - frame_size) // hop + 1.
    hop = next(
        graph.value(division.inputs[1]).item()
        for division in graph.operators("FLOOR_DIV")
        if graph.value(division.inputs[0]).item() == FEATURES.window_frames - len(window)
    )
    of_a_constant = weights @ np.fft.rfft(window.astype(float)).real
    arrays = (each.astype("<f4").tobytes() for each in (window, weights, of_a_constant))
    return Plane(len(window), hop, first(graph.after(spectrum), "POW").item(), *arrays)
