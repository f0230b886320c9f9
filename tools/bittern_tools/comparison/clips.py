"""The clips on which every method is trained and scored, and their common front end."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.card import Features
from bittern.native import Filterbank, Floats, mel_filterbank, resample
from bittern_tools.evaluation.scores import holds_enough
from bittern_tools.labels.recording import Recording
from bittern_tools.whole_files import read_channels

type Truth = NDArray[np.bool_]  # (clips, labels)
type Scores = NDArray[np.floating]

# As `bittern evaluate` cuts them.
_WINDOWS_IN_A_CLIP, _MOST_WINDOWS_IN_A_WHOLE_CLIP = 4, 8


class Clip(NamedTuple):
    path: str
    start_s: float
    end_s: float
    labels: tuple[str, ...]
    mel_power: Floats  # (frames, bands)


def band_power(path: str, bank: Filterbank) -> tuple[Floats, float]:
    """Of a whole file, with its length. Channels are averaged, since labels do not name one."""
    channels, rate_hz = read_channels(path)
    power = []
    for channel in channels:
        samples = resample(channel, rate_hz, bank.config.rate_hz)
        shortfall = max(0, bank.config.frame_size + 8 * bank.config.hop - len(samples))
        power.append(bank(np.pad(samples, (0, shortfall), "symmetric")))
    return np.mean(power, axis=0), channels.shape[1] / rate_hz


def frames_of(power: Floats, start_s: float, end_s: float, hop_s: float) -> Floats:
    return power[round(start_s / hop_s) : max(9, round(end_s / hop_s))]


def clips_of(recording: Recording, features: Features) -> Iterator[Clip]:
    """A long recording is cut up if it is background, or its calls are timed."""
    power, length_s = band_power(recording.path, mel_filterbank(features))
    is_timed = all(map(recording.calls_of, recording.labels))
    if not is_timed or length_s <= _MOST_WINDOWS_IN_A_WHOLE_CLIP * features.window_s:
        yield Clip(recording.path, 0, length_s, recording.labels, power)
        return
    calls = [call for call in recording.calls if call.label in recording.labels]
    spans = np.array([call[:2] for call in calls], float).reshape(-1, 2)
    clip_s = _WINDOWS_IN_A_CLIP * features.window_s
    count = math.floor(length_s / clip_s)
    for number in range(count):
        span_s = number * clip_s, length_s if number == count - 1 else (number + 1) * clip_s
        heard = np.flatnonzero(holds_enough(spans, *span_s, features.window_s))
        labels = tuple(sorted({calls[place].label for place in heard}))
        yield Clip(recording.path, *span_s, labels, frames_of(power, *span_s, features.hop_s))


def truth_of(clips: Sequence[Clip], labels: Sequence[str]) -> Truth:
    return np.array([[label in clip.labels for label in labels] for clip in clips])
