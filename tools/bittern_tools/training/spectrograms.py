"""Training audio as mel spectrograms, computed by the recorder's own C code."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bittern.card import Features
from bittern.errors import AudioError, BitternError
from bittern.events import Audio, Gap, full_scale
from bittern.native import mel_filterbank, resample
from bittern.sources.file import AudioFile
from bittern_tools.labelled import Recording

MOST_SAMPLES_IN_A_FILE = 2**28
WINDOW_FRAMES = 128


class Spectrogram(Struct, frozen=True):
    power: NDArray[np.float32]  # (frames, bands)
    calls: dict[str, NDArray[np.float64]]  # as in `Recording`, but in frames
    heard_bands: int


def choose_features(rates_hz: Iterable[int]) -> Features:
    """For the commonest rate: frames of about 23 ms every 10 ms, and shorter for ultrasound."""
    rate_hz = Counter(rates_hz).most_common(1)[0][0]
    frame_size = min(1024, max(128, 2 ** round(math.log2(0.023 * rate_hz))))
    return Features(
        sample_rate_hz=rate_hz,
        frame_size=frame_size,
        hop=min(round(rate_hz / 100), frame_size // 2),
        bands=min(80, frame_size // 4),
        low_hz=round(rate_hz / 220),
        # Up to here the resampler is flat, so the model hears audio of any higher rate alike.
        high_hz=round(0.44 * rate_hz),
        window_frames=WINDOW_FRAMES,
    )


def hiss_spectrograms(features: Features, seed: int) -> list[Spectrogram]:
    """Steady noise of many colours and bandwidths: most of what a station will ever hear."""
    random, filterbank = np.random.default_rng(seed), mel_filterbank(features)
    length = 4 * features.window_frames * features.hop
    hz = np.fft.rfftfreq(length, 1 / features.sample_rate_hz) + 1
    spectrograms = []
    for _ in range(48):
        wind = 1 + (features.low_hz * random.uniform(0, 8) / hz) ** random.uniform(1, 2)
        slope = (hz / features.low_hz) ** random.uniform(-1, 0.1)
        top_hz = features.high_hz * 2 ** random.uniform(-3, 2)
        gain = wind * slope * np.where(hz < top_hz, 1, 10 ** random.uniform(-5, -2))
        noise = np.fft.irfft(np.fft.rfft(random.normal(size=length)) * gain)
        spectrograms.append(Spectrogram(filterbank(noise), {}, features.bands))
    return spectrograms


def _read_channels(file: AudioFile) -> NDArray[np.float32]:
    if file.frames * file.format.channels > MOST_SAMPLES_IN_A_FILE:
        raise AudioError(
            f"it is over training's limit of {MOST_SAMPLES_IN_A_FILE:,} samples a file"
        )
    blocks: list[NDArray[np.float32]] = []
    for item in file:
        if isinstance(item, Audio):
            blocks.append(item.samples.astype(np.float32) / np.float32(full_scale(item.samples)))
        elif isinstance(item, Gap):
            blocks.append(np.zeros((item.length, file.format.channels), np.float32))
    if file.damage or not blocks:
        raise AudioError(file.damage or "it holds no audio")
    return np.concatenate(blocks).T


def read_spectrogram(recording: Recording, features: Features) -> Spectrogram:
    """Channels are averaged as power, since a label does not say which of them heard the call."""
    filterbank, powers = mel_filterbank(features), []
    with AudioFile(recording.path) as file:
        for channel in _read_channels(file):
            samples = resample(channel, file.format.rate_hz, features.sample_rate_hz)
            shortfall = max(0, features.frame_size - len(samples))
            powers.append(filterbank(np.pad(samples, (0, shortfall), mode="edge")))
    length_s = file.frames_read / file.format.rate_hz
    if late := [
        start for spans in recording.calls.values() for start, _ in spans if start > length_s
    ]:
        raise BitternError(
            f"{recording.path} lasts {length_s:.1f} s, but has a call labelled at {late[0]:g} s; "
            "times must be in seconds."
        )
    centre = features.frame_size / features.hop / 2
    calls = {
        label: np.reshape(spans, (-1, 2)) / features.hop_s - centre + 0.5
        for label, spans in recording.calls.items()
    }
    return Spectrogram(np.mean(powers, axis=0), calls, filterbank.heard_bands(file.format.rate_hz))
