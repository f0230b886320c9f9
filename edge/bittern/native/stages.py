"""The listener's stages, one at a time and over whole arrays, for training and for tests."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittern.card import Features
from bittern.events import LOUDEST, Samples, full_scale
from bittern.native.boundary import Floats, as_floats, check, create, ffi, lib, pointer


class Filterbank:
    """The power in each band of each whole frame. native/bittern.h has the shapes."""

    def __init__(
        self,
        rate_hz: int,
        frame_size: int,
        hop: int,
        bands: int,
        low_hz: float,
        high_hz: float,
        *,
        shape: Literal["even", "mel", "octaves", "bins"] = "even",
        padding: int = 0,
    ) -> None:
        kind = getattr(lib, f"BT_BANDS_{shape.upper()}")
        self.config: Any = ffi.new(
            "bt_filterbank_config *",
            (rate_hz, frame_size, hop, bands, low_hz, high_hz, kind, padding),
        )
        self._handle = create("filterbank", self.config)

    def __call__(self, samples: ArrayLike) -> Floats:
        audio = as_floats(samples, 1)
        frames = max(0, (len(audio) - self.config.frame_size) // self.config.hop + 1)
        power = np.empty((frames, self.config.bands), np.float32)
        lib.bt_filterbank_run(self._handle, pointer(audio), frames, pointer(power))
        return power

    def heard_bands(self, from_hz: int) -> int:
        """How many bands are whole in audio that was resampled from this rate."""
        return int(lib.bt_filterbank_heard_bands(self._handle, from_hz))


class Spectra:
    """A filterbank over audio that comes in blocks. Their sizes change nothing."""

    def __init__(self, bank: Filterbank, frames_at_once: int = 1) -> None:
        self._bank, self._hop = bank, bank.config.hop
        self._least = bank.config.frame_size + (frames_at_once - 1) * self._hop
        self._nothing = np.empty((0, bank.config.bands), np.float32)
        # It is used again, since fresh pages from the system cost as much as the FFT.
        self._audio, self._length = np.empty(0, np.float32), 0

    def restart(self) -> None:
        self._length = 0

    def feed(self, samples: Floats) -> Floats:
        """The frames that are ready."""
        start, self._length = self._length, self._length + len(samples)
        if self._length > len(self._audio):
            self._audio = np.pad(self._audio[:start], (0, self._least + len(samples) - start))
        self._audio[start : self._length] = samples
        return self.flush() if self._length >= self._least else self._nothing

    def flush(self) -> Floats:
        """Every whole frame that is left."""
        power = self._bank(self._audio[: self._length])
        rest = self._audio[len(power) * self._hop : self._length]
        self._audio[: len(rest)], self._length = rest, len(rest)
        return power


def one_channel(samples: Samples, channel: int) -> Floats:
    """A copy, with full scale at 1. Channels count from 1."""
    scale = np.float32(1 / full_scale(samples))
    scaled: Floats = np.multiply(samples[:, channel - 1], scale, dtype=np.float32)
    return scaled.clip(-LOUDEST, LOUDEST, out=scaled) if samples.dtype.kind == "f" else scaled


def mel_filterbank(features: Features) -> Filterbank:
    return Filterbank(
        features.sample_rate_hz,
        features.frame_size,
        features.hop,
        features.bands,
        features.low_hz,
        features.high_hz,
        shape="mel",
    )


class Envelope:
    """The band's power in each hop, by its Hilbert envelope, from an eighth of a frame in."""

    def __init__(
        self, rate_hz: int, frame_size: int, hop: int, low_hz: float, high_hz: float
    ) -> None:
        config = ffi.new("bt_envelope_config *", (rate_hz, frame_size, hop, low_hz, high_hz))
        self._handle = create("envelope", config)
        self._frame_size, self._hop = frame_size, hop

    def __call__(self, samples: ArrayLike) -> Floats:
        audio = as_floats(samples, 1)
        stride = self._frame_size // 4 * 3
        frames = max(0, (len(audio) - self._frame_size) // stride + 1)
        power = np.empty(frames * stride // self._hop, np.float32)
        lib.bt_envelope_run(self._handle, pointer(audio), frames, pointer(power))
        return power


class Teager:
    """The band's greatest Teager-Kaiser energy in each hop and at each lag, from `margin` in."""

    def __init__(self, rate_hz: int, low_hz: float, high_hz: float) -> None:
        self._handle = create("teager", ffi.new("bt_teager_config *", (rate_hz, low_hz, high_hz)))
        layout = lib.bt_teager_layout_of(self._handle)
        self.hop, self.margin, self._stride = layout.hop, layout.margin, layout.stride
        self.lags = [layout.first_lag << place for place in range(layout.lags)]

    def __call__(self, samples: ArrayLike) -> tuple[Floats, NDArray[np.int32]]:
        """The energies, and their places in their hops."""
        audio = as_floats(samples, 1)
        frames = max(0, (len(audio) - 2 * self.margin) // self._stride)
        peaks = np.empty((frames * self._stride // self.hop, len(self.lags)), np.float32)
        offsets = np.empty(peaks.shape, np.int32)
        places = ffi.from_buffer("int32_t[]", offsets)
        lib.bt_teager_run(self._handle, pointer(audio), frames, pointer(peaks), places)
        return peaks, offsets


def resample(samples: ArrayLike, from_hz: int, to_hz: int) -> Floats:
    audio = as_floats(samples, 1)
    if from_hz == to_hz or not len(audio):
        return audio
    handle = create("resampler", from_hz, to_hz)
    reach = lib.bt_resampler_reach(handle)
    padded = np.pad(audio, reach, mode="edge")
    resampled = np.empty(-(-len(audio) * to_hz // from_hz), np.float32)
    lib.bt_resampler_run(handle, pointer(padded[reach:]), 0, len(resampled), pointer(resampled))
    return resampled


def decibels(power: ArrayLike) -> Floats:
    values = np.ascontiguousarray(power, dtype=np.float32)
    level_db = np.empty_like(values)
    lib.bt_decibels(pointer(values), values.size, pointer(level_db))
    return level_db


def window_features(
    level_db: ArrayLike, window_frames: int, heard_bands: int | None = None
) -> Floats:
    """A model's input, from up to a window of log-mel frames."""
    levels = as_floats(level_db, 2)
    frames, bands = levels.shape
    features = np.empty((window_frames, bands, lib.BT_FEATURE_PLANES), np.float32)
    shape = (frames, window_frames, bands, bands if heard_bands is None else heard_bands)
    check(lib.bt_features(pointer(levels), *shape, pointer(features)))
    return features
