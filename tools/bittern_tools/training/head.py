"""Learns one new layer on the embeddings of a large model, such as BirdNET."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bittern.card import Card, Label
from bittern.errors import BitternError
from bittern.extras import require_extra
from bittern.model import RANGE_MODEL_KEY, SPECTROGRAMS_KEY, Model, has_card
from bittern.native import resample
from bittern.sources.folders import printable
from bittern_tools import console
from bittern_tools.evaluation.scores import holds_enough
from bittern_tools.evaluation.windows import Windows
from bittern_tools.exporting import export
from bittern_tools.exporting.graph import TracedGraph, input_shape, with_last_layer
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.packaging import with_card
from bittern_tools.training.survey import Surveyed
from bittern_tools.whole_files import loudest, read_channels

MOST_WINDOWS = 200_000
_OVERLAP = 2 / 3
_PENALTY = 0.003  # on the squared weights, for embeddings of unit length
_MOST_ITERATIONS = 500


class _Embedded(NamedTuple):
    embeddings: NDArray[np.float32]  # (windows, width)
    targets: NDArray[np.float32]  # (windows, labels)


def _trunk(base: Path) -> tuple[bytes, Card, dict[str, bytes]]:
    """The model up to its last layer, with a card that has a label for each embedded value."""
    flatbuffer = export.read_tflite(base)
    exported = Model(flatbuffer, str(base)) if has_card(flatbuffer) else None
    if exported:
        graph, card = TracedGraph(flatbuffer, input_shape(flatbuffer) or []), exported.card
    else:
        graph, hearing = export.trace(export.Request(source=base, output=base))
        card = Card(name="", features=hearing.features, labels=())
    layers = (op for op in graph.before(graph.outputs[0]) if graph.kind(op) == "FULLY_CONNECTED")
    embedding = next((int(layer.inputs[0]) for layer in layers), None)
    if (
        embedding is None
        or not graph.is_one_row_of_floats(embedding)
        or (exported and card.input == "log_mel")
    ):
        raise BitternError(f"{base} does not end in a dense layer on floats, as BirdNET does.")
    labels = tuple(Label(str(place), 0) for place in range(graph.shape(embedding)[-1]))
    card = replace(card, labels=labels, output="scores", has_range_model=False)
    if not exported:
        return export.adopt(graph, hearing, embedding, card)
    attachments = {RANGE_MODEL_KEY: b""}
    if exported.spectrograms:
        attachments[SPECTROGRAMS_KEY] = exported.graph.metadata(SPECTROGRAMS_KEY)
    return graph.cut(graph.input, embedding), card, attachments


class Head:
    def __init__(
        self, base: Path, surveyed: Sequence[Surveyed], labels: Sequence[str], reader: Reader
    ) -> None:
        require_extra("analysis", "scipy")
        self._base, self._labels = base, labels
        self._trunk, self._card, self._attachments = _trunk(base)
        self._embedder = Model(with_card(self._trunk, self._card, self._attachments), str(base))
        audio_s, stride_s = (
            sum(e.length_s for e in surveyed),
            self._card.features.window_s * (1 - _OVERLAP),
        )
        if audio_s > MOST_WINDOWS * stride_s:
            limit = console.duration(MOST_WINDOWS * stride_s)
            raise BitternError(f"There is more audio than the limit of {limit} for this base.")
        console.note(
            f"Training {console.count(len(labels), 'label')} on {console.duration(audio_s)} "
            f"of audio, on the embeddings of {base}."
        )
        recordings = [each.recording for each in surveyed]
        self._embedded = dict(
            reader.each(recordings, lambda r: (r.path, self._embed(r)), "Embedding")
        )
        self._weights = self._biases = np.empty(0)

    def _embed_at(self, samples: NDArray[np.float32], starts: Sequence[int]) -> NDArray[np.float32]:
        length = self._card.features.window_frames
        windows = (samples[start : start + length] for start in starts)
        return np.array([self._embedder.scores(np.pad(w, (0, length - len(w)))) for w in windows])

    def _embed(self, recording: Recording) -> _Embedded:
        features, (channels, rate_hz) = self._card.features, read_channels(recording.path)
        samples, length = (
            resample(loudest(channels), rate_hz, features.sample_rate_hz),
            features.window_frames,
        )
        starts = range(0, max(1, len(samples) - length // 2), round(length * (1 - _OVERLAP)))
        first_s = np.array(starts)[:, None] / features.sample_rate_hz
        targets = np.zeros((len(starts), len(self._labels)), np.float32)
        for label in recording.labels:
            calls = np.reshape([call[:2] for call in recording.calls_of(label)], (-1, 2))
            heard = holds_enough(calls, first_s, first_s + features.window_s, features.window_s)
            targets[:, self._labels.index(label)] = heard.any(axis=1) | (not calls.size)
        return _Embedded(self._embed_at(samples, starts), targets)

    def fit(self, held_out: Collection[str]) -> None:
        """Logistic regression for each label."""
        from scipy.optimize import minimize
        from scipy.special import expit

        kept = [each for path, each in self._embedded.items() if path not in held_out]
        embeddings, targets = map(np.concatenate, zip(*kept, strict=True))
        centre = embeddings.mean(axis=0)
        scale = np.sqrt(embeddings.var(axis=0).sum()) + 1e-9
        inputs = np.c_[(embeddings - centre) / scale, np.ones(len(embeddings), np.float32)]
        penalties = np.r_[np.full(len(centre), _PENALTY), 0][:, None]

        def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            weights = flat.reshape(len(penalties), -1)
            logits = (inputs @ weights.astype(np.float32)).astype(float)
            loss = (np.logaddexp(0, logits) - targets * logits).sum() + (
                penalties * weights**2
            ).sum()
            gradient = (
                inputs.T @ (expit(logits) - targets).astype(np.float32) + 2 * penalties * weights
            )
            return loss, gradient.ravel()

        start = np.zeros(len(penalties) * len(self._labels))
        options = {"maxiter": _MOST_ITERATIONS}
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        weights = found.reshape(len(penalties), -1)
        self._weights = weights[:-1].T / scale
        self._biases = weights[-1] - self._weights @ centre

    def describe(self, card: Card) -> Card:
        base, training = self._card, card.training | {"base": printable(self._base.name)}
        return replace(
            card, input=base.input, features=base.features, licence=base.licence, training=training
        )

    def package(self, card: Card) -> bytes:
        graph = with_last_layer(self._trunk, self._weights, self._biases)
        return with_card(graph, card, self._attachments)

    def rounding_error(self, path: str, heard: Windows) -> float:
        channels, rate_hz = read_channels(path)
        rate = self._card.features.sample_rate_hz
        first = np.concatenate(
            [self._embed_at(resample(each, rate_hz, rate), [0]) for each in channels]
        )
        logits = (first @ self._weights.T + self._biases).max(axis=0)
        return float(np.abs((1 + np.tanh(logits / 2)) / 2 - heard.scores[0]).max())
