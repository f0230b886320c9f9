"""`bittern export`: a Keras or foreign TFLite model, given a card and checked against itself."""

import math
import re
import struct
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bittern import __version__
from bittern.card import USUAL_THRESHOLD, Card, Features, Input, Label, Output
from bittern.errors import BitternError, first_line
from bittern.extras import require_extra
from bittern.model import (
    RANGE_MODEL_KEY,
    SPECTROGRAMS_KEY,
    Model,
    has_card,
    load_model,
    read_model_file,
)
from bittern.native import decibels, mel_filterbank, resample, window_features
from bittern.sources.folders import find_audio, printable
from bittern_tools import console, demo
from bittern_tools.exporting import birdnet
from bittern_tools.exporting.graph import TracedGraph, input_shape
from bittern_tools.exporting.label_files import named, read_label_list
from bittern_tools.packaging import check_destination, save, with_card
from bittern_tools.whole_files import read_channels

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_YAMNET_SAMPLES, _YAMNET_RATE_HZ = 15_600, 16_000
_TRIAL_WINDOWS = 12
_CALIBRATION_WINDOWS = 500
_MOST_ERROR = 0.05


class Request(Struct, frozen=True, kw_only=True):
    source: Path
    output: Path
    labels: Path | None = None
    sample_rate_hz: int | None = None
    window_s: float | None = None
    like: str | None = None
    outputs: Output | None = None
    threshold: float | None = None
    location_model: Path | None = None
    calibrate: tuple[str, ...] = ()
    note: str = ""


class Hearing(NamedTuple):
    """What a graph takes."""

    input: Input
    features: Features
    shape: list[int]

    def windows(self, samples: np.ndarray, rate_hz: int) -> list[np.ndarray]:
        features = self.features
        audio, length = resample(samples, rate_hz, features.sample_rate_hz), features.window_frames
        if self.input == "log_mel":
            levels = decibels(mel_filterbank(features)(audio))
            return [
                window_features(levels[at : at + length], length)
                for at in range(0, len(levels), length)
            ]
        return list(np.pad(audio, (0, -len(audio) % length)).reshape(-1, length))


def read_tflite(path: Path) -> bytes:
    if not path.is_file():
        raise BitternError(f"There is no model file '{path}'.")
    flatbuffer = read_model_file(path)
    if flatbuffer[4:8] != b"TFL3":
        raise BitternError(f"{path} is not a .tflite, .keras or .h5 model.")
    return flatbuffer


def _hearing(shape: list[int], request: Request) -> Hearing:
    """`shape` is the graph's input, with -1 for a length that is left open."""
    if len(shape) > 1 and shape[0] == -1:
        shape = [1, *shape[1:]]
    if request.like:
        card = load_model(request.like).card
        wanted = [1, card.features.window_frames, card.features.bands, 2]
        if card.input != "log_mel" or shape != wanted:
            raise BitternError(f"{request.source} takes {shape}, unlike {request.like}.")
        return Hearing("log_mel", card.features, shape)
    lengths = [length for length in shape if length != 1]
    if len(lengths) != 1:
        raise BitternError(
            f"{request.source} takes {shape}, which is not a waveform. Put its spectrogram inside "
            "the model or, if it was trained on Bittern's own features, add --like MODEL."
        )
    known_hz = {birdnet.FEATURES.window_frames: 48_000, _YAMNET_SAMPLES: _YAMNET_RATE_HZ}
    if not (rate_hz := request.sample_rate_hz or known_hz.get(lengths[0])):
        raise BitternError(
            f"Give the rate of the audio that {request.source} takes: --sample-rate."
        )
    if lengths[0] == -1 and not request.window_s:
        raise BitternError(f"{request.source} takes any length of audio; choose one: --window 1s.")
    samples = round(request.window_s * rate_hz) if request.window_s else lengths[0]
    if lengths[0] not in (-1, samples):
        raise BitternError(f"{request.source} takes {lengths[0]} samples, so drop --window.")
    shape = [samples if length == -1 else length for length in shape]
    return Hearing("waveform", Features.of_waveform(rate_hz, samples, rate_hz / 2), shape)


def trace(request: Request) -> tuple[TracedGraph, Hearing]:
    path = request.source
    if path.suffix.casefold() in _KERAS_SUFFIXES and path.is_file():
        flatbuffer, hearing = _convert_keras(request)
    elif request.calibrate:
        raise BitternError("--calibrate quantizes a Keras model; a TFLite one is kept as it is.")
    else:
        flatbuffer, hearing = read_tflite(path), None
        if has_card(flatbuffer):
            raise BitternError(f"{path} is a Bittern model already.")
    try:
        if (shape := input_shape(flatbuffer)) is None:
            raise BitternError(f"{path} has several inputs, and a station has only audio to give.")
        hearing = hearing or _hearing(shape, request)
        return TracedGraph(flatbuffer, hearing.shape), hearing
    except (ValueError, RuntimeError, TypeError, IndexError, struct.error) as error:
        reason = first_line(error)
        raise BitternError(f"{path} is damaged, or LiteRT cannot run it: {reason}.") from error


def _convert_keras(request: Request) -> tuple[bytes, Hearing]:
    require_extra("train", "tensorflow", "keras")
    from bittern_tools.training import conversion

    model = conversion.load_keras(request.source)
    hearing = _hearing([length or -1 for length in model.inputs[0].shape], request)
    typical: list[np.ndarray] = []
    paths = find_audio(request.calibrate, console.warn) if request.calibrate else []
    for path in paths[:: -(-len(paths) // _CALIBRATION_WINDOWS) or 1]:
        channels, rate_hz = read_channels(path)
        windows = hearing.windows(channels[0], rate_hz)
        typical += windows[:: -(-len(windows) * len(paths) // _CALIBRATION_WINDOWS) or 1]
    return conversion.to_tflite(model, hearing.shape, typical), hearing


def _labels_and_output(graph: TracedGraph, request: Request) -> tuple[list[str], int]:
    widths = {graph.shape(output)[-1]: output for output in reversed(graph.outputs)}
    has = f"{request.source} has {' or '.join(map(str, sorted(widths)))} outputs"
    if not (found := read_label_list(request.source, request.labels)):
        raise BitternError(f"{has} and 0 labels; give a file with one to a line: --labels FILE.")
    labels, origin = found
    if len(labels) not in widths:
        raise BitternError(f"{has}, but {origin} has {console.count(len(labels), 'label')}.")
    return labels, widths[len(labels)]


def _keep(original: Path, output: Path) -> None:
    if original.resolve() == output.resolve():
        raise BitternError("The output would overwrite the original; give it another name.")


def _range_model(request: Request, labels: int) -> bytes | None:
    """BirdNET's lies beside it, under a name that begins as its own does."""
    family = re.sub(r"_Model_[A-Z]+\d+$", "", request.source.stem)
    beside = [p for p in request.source.parent.iterdir() if p.name.startswith(f"{family}_MData_")]
    if not (path := request.location_model or max(beside, default=None)):
        return None
    _keep(path, request.output)
    flatbuffer = read_tflite(path)
    if input_shape(flatbuffer) not in ([1, 3], [-1, 3]):
        raise BitternError(f"{path} does not take a latitude, a longitude and a week.")
    graph = TracedGraph(flatbuffer, [1, 3])
    if (width := graph.shape(graph.outputs[0])[-1]) != labels:
        raise BitternError(f"{path} has {width} outputs, but {request.source} has {labels}.")
    return graph.cut(graph.input, graph.outputs[0])


def adopt(
    graph: TracedGraph, hearing: Hearing, last: int, card: Card
) -> tuple[bytes, Card, dict[str, bytes]]:
    """The graph up to the tensor `last`, with the card and attachments that it then needs."""
    first, attachments = graph.input, {}
    card = replace(card, input=hearing.input, features=hearing.features)
    if birdnet.is_birdnet(graph):
        card = replace(card, features=birdnet.FEATURES, licence=birdnet.LICENCE)
        if front := birdnet.front_end(graph):
            first, card = front.joined, replace(card, input="birdnet")
            attachments[SPECTROGRAMS_KEY] = msgspec.msgpack.encode(front.plan)
    return graph.cut(first, last), card, attachments


def _largest_error(model: Model, graph: TracedGraph, hearing: Hearing, output: int) -> float:
    """Between the station's scores and those of the original, on a synthetic scene."""
    windows, errors = hearing.windows(demo.make_scene(), demo.RATE_HZ), [0.0]
    for window in windows[:: math.ceil(len(windows) / _TRIAL_WINDOWS)]:
        graph.run(window)
        steps = graph.value(output).reshape(-1, len(model.card.labels)).astype(float)
        if model.card.output == "logits":
            odds = np.exp(np.minimum(steps, 100)).mean(axis=0)
            expected = odds / (1 + odds)
        elif steps.min() < 0 or steps.max() > 1.001:
            raise BitternError(
                f"{model.origin} does not give scores from 0 to 1: --outputs logits."
            )
        else:
            expected = steps.max(axis=0)
        errors.append(np.abs(model.scores(window) - expected).max())
    return float(np.max(errors))


def export_model(request: Request) -> None:
    check_destination(request.output)
    _keep(request.source, request.output)
    graph, hearing = trace(request)
    names, output = _labels_and_output(graph, request)
    usual = birdnet.THRESHOLD if birdnet.is_birdnet(graph) else USUAL_THRESHOLD
    threshold = usual if request.threshold is None else request.threshold
    labels: tuple[Label, ...] = tuple(named(name, threshold) for name in names)
    card = Card(
        name=printable(request.output.stem),
        note=request.note,
        features=hearing.features,
        output=request.outputs or ("scores" if graph.gives_scores(output) else "logits"),
        training={"exported_from": printable(request.source.name), "bittern_version": __version__},
        labels=labels,
    )
    flatbuffer, card, attachments = adopt(graph, hearing, output, card)
    if range_model := _range_model(request, len(labels)):
        attachments[RANGE_MODEL_KEY] = range_model
        card = replace(card, has_range_model=True)

    model = Model(with_card(flatbuffer, card, attachments), str(request.source))
    error = _largest_error(model, graph, hearing, output)
    if not error < _MOST_ERROR:
        raise BitternError(f"In a station, {request.source}'s scores would be off by {error:.2f}.")
    card = replace(card, scores={"largest_export_error": round(error, 5)})
    save(with_card(flatbuffer, card, attachments), request.output)
    _describe(card, request.output)


def _describe(card: Card, path: Path) -> None:
    features = card.features
    kinds = {
        "log_mel": "log-mel frames",
        "waveform": "a waveform",
        "birdnet": "BirdNET's spectrograms",
    }
    console.say(f"Wrote {path}, {console.size(path.stat().st_size)}.")
    rows = [
        (
            "Takes",
            f"{kinds[card.input]} of {features.window_s:g} s at {features.sample_rate_hz} Hz",
        ),
        ("Gives", f"{card.output} for {console.count(len(card.labels), 'label')}"),
        ("Threshold", f"{card.labels[0].threshold:g}"),
        ("Scores", f"within {card.scores['largest_export_error']:.4f} of the original's"),
        ("Location filter", card.has_range_model and "included; `range_filter: yes` turns it on"),
    ]
    console.write_table([row for row in rows if row[1]])
    console.say(f"Licence: {card.licence or 'that of the original still applies.'}")
