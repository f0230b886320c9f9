"""Made-up sounds of no class. Most of what a station will ever hear is like these, and a user's
clips hold little of it."""

import numpy as np
from numpy.typing import NDArray

from bittern.card import Features
from bittern.native import mel_filterbank
from bittern_tools.training.spectrograms import Spectrogram

type Wave = NDArray[np.float64]

_WINDOWS_EACH = 3
_OF_EACH_KIND = 100


class _Synthesiser:
    """Its times and pitches are in proportion to the model's window and band."""

    def __init__(self, features: Features, seed: int) -> None:
        self._random, self._features = np.random.default_rng(seed), features
        self._length = 1 << (_WINDOWS_EACH * features.window_frames * features.hop).bit_length() - 1
        self._hz = np.fft.rfftfreq(self._length, 1 / features.sample_rate_hz) + 1
        self._frames = np.arange(self._length) / features.hop

    def _between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._random.random())

    def _wander(self, frames: float) -> Wave:
        """Smooth, of about unit size, and changing over this many frames."""
        knots = np.arange(0, self._frames[-1] + 2 * frames, frames)
        return np.interp(self._frames, knots, self._random.normal(size=len(knots)))

    def _coloured(self, wave: Wave, resonance_db: float) -> Wave:
        random, hz, top_hz = self._random, self._hz, self._features.high_hz
        wind = 1 + (top_hz * random.uniform(0, 0.08) / hz) ** random.uniform(1, 2)
        slope = (hz / top_hz) ** random.uniform(-1, 0.3)
        cliff = np.where(hz < top_hz * 2 ** random.uniform(-3, 3), 1, 10 ** random.uniform(-5, -2))
        peaks_db = np.interp(np.sqrt(hz / top_hz), np.linspace(0, 1.1, 24), random.normal(size=24))
        gain = wind * slope * cliff * 10 ** (resonance_db * peaks_db / 20)
        coloured = np.fft.irfft(np.fft.rfft(wave) * gain)
        return np.asarray(coloured / (coloured.std() + 1e-12))

    def _white(self) -> Wave:
        return self._random.normal(size=self._length)

    def _over_hiss(self, wave: Wave) -> Wave:
        return wave + self.hiss() * self._between(0.003, 2)

    def hiss(self) -> Wave:
        return self._coloured(self._white(), self._random.uniform(0, 2))

    def gusts(self) -> Wave:
        """Wind, surf and traffic."""
        swell = np.exp(self._between(0.2, 1.5) * self._wander(self._between(8, 120)))
        return self._over_hiss(self._coloured(self._white() * swell, 3))

    def _struck(self, places: NDArray[np.int64]) -> Wave:
        random, hop = self._random, self._features.hop
        hits = np.zeros(self._length)
        hits[places] = random.lognormal(0, random.uniform(0.1, 1.5), len(places))
        decay = np.exp(-np.arange(self._length) / (hop * self._between(0.005, 4)))
        envelope = np.fft.irfft(np.fft.rfft(hits) * np.fft.rfft(decay))
        return self._over_hiss(self._coloured(self._white() * envelope, random.uniform(0, 6)))

    def patter(self) -> Wave:
        """Rain, fire and twigs."""
        return self._struck(self._random.integers(self._length, size=round(self._between(2, 3000))))

    def ticking(self) -> Wave:
        """Drips, footsteps and electric fences."""
        period = round(self._features.hop * self._between(12, 100))
        return self._struck(np.arange(self._random.integers(period), self._length, period))

    def _buzz(self, lowest: float, highest: float, unsteadiness: float, frames: float) -> Wave:
        pitch_hz = self._features.high_hz * self._between(lowest, highest)
        cycles = np.cumsum(pitch_hz * np.exp(unsteadiness * self._wander(frames)))
        phase = cycles / self._features.sample_rate_hz % 1
        pulses = np.exp(-phase * self._between(10, 60))
        return np.asarray(pulses * (1 + self._between(0.02, 1) * self._white()))

    def engine(self) -> Wave:
        buzz = self._buzz(0.0005, 0.02, self._between(0.003, 0.2), self._between(20, 200))
        return self._over_hiss(self._coloured(buzz, 5))

    def voice(self) -> Wave:
        """People, dogs and livestock."""
        frames = self._between(8, 60)
        sounding = np.clip(3 * self._wander(frames) - self._random.uniform(-1, 2), 0, 1)
        return self._over_hiss(self._coloured(self._buzz(0.005, 0.04, 0.15, frames) * sounding, 8))


def made_up_background(features: Features, seed: int) -> list[Spectrogram]:
    filterbank, made = mel_filterbank(features), _Synthesiser(features, seed)
    # Patter comes twice, as it varies most and is most like an insect.
    kinds = [made.hiss, made.gusts, made.patter, made.patter, made.ticking, made.engine, made.voice]
    return [Spectrogram(filterbank(kind()), features.bands) for kind in kinds * _OF_EACH_KIND]
