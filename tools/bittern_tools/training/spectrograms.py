"""Training audio as mel spectrograms, computed by the recorder's own C code."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from bittern.card import Features
from bittern.native import decibels, mel_filterbank, resample
from bittern_tools.evaluation.scores import merged
from bittern_tools.labels.recording import Recording
from bittern_tools.whole_files import read_channels

_LANDMARKS = 64
_SMOOTHED_FRAMES = 3
_LEAST_RISE_DB = 6
# In a short clip, the time between a class's calls may hold some that were too faint to mark.
_WINDOWS_IN_A_LONG_RECORDING = 8


class Spectrogram(Struct, frozen=True):
    power: NDArray[np.float32]  # (frames, bands)
    heard_bands: int
    # Each class that it holds, with the first and last frame of each call, where those are known.
    calls: dict[str, NDArray[np.float64]] = {}
    # Where they are not, frames in which something happens, in proportion to how much.
    landmarks: NDArray[np.intp] | None = None

    def peak_band(self, label: str) -> int:
        """Where that class stands out most."""
        level_db = decibels(_smoothed(self.power[:, : self.heard_bands]))
        during = np.full(len(level_db), not len(self.calls[label]))
        for first, last in self.calls[label].clip(0, len(during) - 1).astype(int):
            during[first : last + 1] = True
        return int((level_db[during].max(axis=0) - np.median(level_db, axis=0)).argmax())

    def quiet_parts(self, window_frames: int) -> Iterator[Spectrogram]:
        """The background between the timed calls of a long recording."""
        if self.landmarks is not None or not self.calls:
            return
        if len(self.power) > _WINDOWS_IN_A_LONG_RECORDING * window_frames:
            margins = np.array([-1, 1]) * window_frames / 8
            busy = merged(np.concatenate(list(self.calls.values())) + margins).astype(int)
            for start, end in np.r_[0, busy.ravel(), len(self.power)].reshape(-1, 2):
                if end - start >= window_frames:
                    yield Spectrogram(self.power[start:end], self.heard_bands)


def channel_powers(path: str, features: Features) -> tuple[list[NDArray[np.float32]], int]:
    """Each channel's spectrogram, and how many of its bands the file's rate allows."""
    (channels, rate_hz), filterbank, powers = read_channels(path), mel_filterbank(features), []
    for channel in channels:
        samples = resample(channel, rate_hz, features.sample_rate_hz)
        if (shortfall := features.frame_size - len(samples)) > 0:
            samples = np.pad(samples, (0, shortfall), mode="edge")
        powers.append(filterbank(samples))
    return powers, filterbank.heard_bands(rate_hz)


def _smoothed(power: NDArray[np.float32]) -> ArrayLike:
    return sum(np.roll(power, shift - 1, axis=0) for shift in range(_SMOOTHED_FRAMES))


def _landmarks(power: NDArray[np.float32]) -> NDArray[np.intp]:
    level_db = decibels(_smoothed(power))
    rise_db = level_db - np.median(level_db, axis=0) - _LEAST_RISE_DB
    activity = np.cumsum(np.maximum(rise_db, 0).sum(axis=1, dtype=float) + 1e-3)
    shares = (np.arange(_LANDMARKS) + 0.5) / _LANDMARKS
    return np.searchsorted(activity / activity.max(), shares).astype(np.intp)


def read_spectrogram(recording: Recording, features: Features) -> Spectrogram:
    """Channels are averaged as power, since a label does not say which of them heard the call."""
    powers, heard_bands = channel_powers(recording.path, features)
    power, centre = np.mean(powers, axis=0), features.frame_size / features.hop / 2
    calls = {
        label: np.reshape([call[:2] for call in recording.calls_of(label)], (-1, 2))
        / features.hop_s
        - centre
        + 0.5
        for label in recording.labels
    }
    is_timed = all(map(len, calls.values()))
    return Spectrogram(power, heard_bands, calls, None if is_timed else _landmarks(power))
