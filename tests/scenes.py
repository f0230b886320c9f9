"""Synthetic audio, and a model whose answers are known."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bittern.card import Card, Features, Label
from bittern.config import parse_settings
from bittern.core.station import Station
from bittern.events import Audio, AudioFormat, Detection, End
from bittern.model import Model
from bittern.setup import Setup
from bittern_tools.packaging import with_card

RATE_HZ, BAT_RATE_HZ = 16_000, 384_000
LOW_HZ, HIGH_HZ = 1000, 4000
TONE_FEATURES = Features(RATE_HZ, 256, 160, 16, 100, 7000, 50)


def scene(length_s, *calls, rate_hz=RATE_HZ, noise=0.002, seed=0):
    """White noise with tones, each (start_s, end_s, hz) and perhaps an amplitude."""
    time_s = np.arange(round(length_s * rate_hz)) / rate_hz
    samples = np.random.default_rng(seed).normal(0, noise, len(time_s))
    for start_s, end_s, hz, *amplitude in calls:
        span = slice(*np.searchsorted(time_s, [start_s, end_s]))
        fade = np.clip(np.minimum(time_s[span] - start_s, end_s - time_s[span]) / 0.004, 0, 1)
        shape = np.sin(np.pi / 2 * fade) ** 2 * (amplitude[0] if amplitude else 0.05)
        samples[span] += shape * np.sin(2 * np.pi * hz * time_s[span])
    return samples.astype(np.float32)


def sweeps(length_s, *calls, rate_hz=BAT_RATE_HZ):
    """Noise with straight sweeps, each (start_s, end_s, from_hz, to_hz) and perhaps a size."""
    samples = scene(length_s, rate_hz=rate_hz, noise=0.001)
    for start_s, end_s, from_hz, to_hz, *amplitude in calls:
        span = np.arange(round(start_s * rate_hz), round(end_s * rate_hz))
        phase = 2 * np.pi * np.cumsum(np.linspace(from_hz, to_hz, len(span))) / rate_hz
        fade = np.minimum(np.minimum(span - span[0], span[-1] - span) / (0.0002 * rate_hz), 1)
        samples[span] += (amplitude[0] if amplitude else 0.05) * fade * np.sin(phase)
    return samples


def to_int16(samples):
    return np.rint(samples * 32768).astype(np.int16)


def _tone_graph():
    """One convolution: a label's logit is (its band's level in dB - 14) / 2 at each frame."""
    frames, bands = TONE_FEATURES.window_frames, TONE_FEATURES.bands
    centres_hz = 700 * np.expm1(np.linspace(np.log1p(1 / 7), np.log1p(10), bands + 2))[1:-1]
    weights = np.zeros((2, 1, bands, 2), np.int8)
    for label, hz in enumerate([LOW_HZ, HIGH_HZ]):
        weights[label, 0, np.abs(centres_hz - hz).argmin(), 0] = 64
    bias = np.full(2, -7 * 256, np.int32)

    def tensor(shape, kind, scale, buffer):
        quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        return schema.TensorT(shape, kind, buffer, f"tensor{buffer}", quantization)

    int8, int32 = schema.TensorType.INT8, schema.TensorType.INT32
    tensors = [
        tensor([1, frames, bands, 2], int8, 0.5, 1),
        tensor(list(weights.shape), int8, 1 / 128, 2),
        tensor([2], int32, 1 / 256, 3),
        tensor([1, frames, 1, 2], int8, 0.125, 4),
    ]
    options = schema.Conv2DOptionsT(schema.Padding.VALID, strideW=1, strideH=1)
    convolution = schema.OperatorT(0, [0, 1, 2], [3], schema.BuiltinOptions.Conv2DOptions, options)
    code = schema.BuiltinOperator.CONV_2D
    contents = [None, None, weights.ravel().view(np.uint8), bias.view(np.uint8), None]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(code, version=3, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, [0], [3], [convolution], "main")],
        buffers=[schema.BufferT(content) for content in contents],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


TONE_GRAPH = _tone_graph()


def tone_model(labels=("low", "high"), **card):
    """Hears LOW_HZ and HIGH_HZ, in windows of half a second."""
    named = tuple(Label(label, 0.5, f"Common {label}", "Sinus purus") for label in labels)
    return with_card(TONE_GRAPH, Card(name="tones", features=TONE_FEATURES, labels=named, **card))


def setup_from(yaml, model=None):
    """Every classifier gets the tone model, unless another is given."""
    settings = parse_settings(yaml)
    return Setup(
        settings, {name: Model(model or tone_model(), "tones") for name in settings.classifiers}
    )


def hear(yaml, *inputs, rate_hz=RATE_HZ):
    """The events of a station that is fed arrays and other inputs, and then the end."""
    items = [Audio(x.reshape(len(x), -1)) if isinstance(x, np.ndarray) else x for x in inputs]
    channels = next(item.samples.shape[1] for item in items if isinstance(item, Audio))
    station = Station(setup_from(yaml), AudioFormat(rate_hz, channels))
    return [event for item in [*items, End()] for event in station.feed(item)]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def spans_s(events, kind=Detection, rate_hz=RATE_HZ):
    return np.array([(e.start, e.end) for e in only(kind, events)]).reshape(-1, 2) / rate_hz
