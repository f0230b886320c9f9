"""The usual acoustic indices, gathered block by block. docs/soundscape.md defines them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.native import Filterbank, Floats, Spectra

FRAME_SIZE = 1024
BINS = FRAME_SIZE // 2
_ENVELOPE_SIZE = 512
_LEAST_FRAMES = 8
_LEAST_BINS = 2
type Band = tuple[float, float]


class Bands(NamedTuple):
    anthrophony_hz: Band = (1000, 2000)
    biophony_hz: Band = (2000, 11_000)
    bioacoustic_hz: Band = (2000, 8000)


class Indices(NamedTuple):
    """NaN where the audio cannot tell."""

    aci: float = math.nan
    ndsi: float = math.nan
    entropy: float = math.nan
    temporal_entropy: float = math.nan
    spectral_entropy: float = math.nan
    bioacoustic_index: float = math.nan


def _x_log_x(values: NDArray[np.floating]) -> float:
    return float(values @ np.log(np.maximum(values, np.finfo(values.dtype).tiny)))


def _entropy(total: float, x_log_x: float, count: int) -> float:
    """Of values taken as shares of their total: 1 if they are all alike."""
    return (math.log(total) - x_log_x / total) / math.log(count)


class IndexMeter:
    def __init__(self, rate_hz: int, bands: Bands) -> None:
        self._bands, self._bin_hz = bands, rate_hz / FRAME_SIZE
        bank = Filterbank(rate_hz, FRAME_SIZE, BINS, BINS, 0, rate_hz / 2, shape="bins")
        self._spectra = Spectra(bank)
        self.restart()
        self._clear()

    def restart(self) -> None:
        """What comes next does not follow from what came before."""
        self._spectra.restart()
        self._last_amplitude: Floats | None = None
        self._unframed = np.empty(0, np.float32)

    def _clear(self) -> None:
        self._frames = self._peaks = 0
        self._power, self._amplitude, self._change = np.zeros((3, BINS))
        self._peak_power = self._peak_x_log_x = 0.0

    def feed(self, samples: Floats) -> None:
        """Takes samples with no offset."""
        self._add_envelope(samples)
        if not len(power := self._spectra.feed(samples)):
            return
        # A product with ones sums columns several times faster than `sum` does.
        ones = np.ones(len(power), np.float32)
        self._frames += len(power)
        self._power += ones @ power
        amplitude = np.sqrt(power, out=power)
        self._amplitude += ones @ amplitude
        change = amplitude[1:] - amplitude[:-1]
        self._change += ones[1:] @ np.abs(change, out=change)
        if self._last_amplitude is not None:
            self._change += np.abs(amplitude[0] - self._last_amplitude)
        self._last_amplitude = amplitude[-1].copy()

    def _add_envelope(self, samples: Floats) -> None:
        joined = np.concatenate([self._unframed, samples]) if len(self._unframed) else samples
        whole = len(joined) - len(joined) % _ENVELOPE_SIZE
        self._unframed, starts = joined[whole:], np.arange(0, whole, _ENVELOPE_SIZE)
        power = np.maximum.reduceat(np.abs(joined[:whole]), starts).astype(float) ** 2
        self._peaks += len(power)
        self._peak_power += float(power.sum())
        self._peak_x_log_x += _x_log_x(power)

    @property
    def has_sound(self) -> bool:
        return bool(self._peak_power or self._unframed.any())

    def take(self) -> tuple[Indices, Floats | None]:
        """Of what was fed since last time, with its mean power per hertz in each bin."""
        indices, density = Indices(), None
        if self._frames >= _LEAST_FRAMES and self._amplitude.all() and self._peak_power:
            temporal = _entropy(self._peak_power, self._peak_x_log_x, self._peaks)
            spectral = _entropy(self._power.sum(), _x_log_x(self._power), BINS)
            aci = float((self._change / self._amplitude).sum())
            entropies = temporal * spectral, temporal, spectral
            indices = Indices(aci, self._ndsi(), *entropies, self._bioacoustic_index())
            density = (self._power / self._frames / self._bin_hz).astype(np.float32)
        self._clear()
        self.restart()
        return indices, density

    def _band_power(self, band_hz: Band) -> float:
        low_hz, high_hz = band_hz[0], min(band_hz[1], BINS * self._bin_hz)
        bins = self._power[math.ceil(low_hz / self._bin_hz) : math.ceil(high_hz / self._bin_hz)]
        return float(bins.mean() * (high_hz - low_hz)) if len(bins) >= _LEAST_BINS else math.nan

    def _ndsi(self) -> float:
        human = self._band_power(self._bands.anthrophony_hz)
        animal = self._band_power(self._bands.biophony_hz)
        return (animal - human) / (animal + human)

    def _bioacoustic_index(self) -> float:
        first, last = (round(hertz / self._bin_hz) for hertz in self._bands.bioacoustic_hz)
        level_db = 20 * np.log10(self._amplitude[first : last + 1])
        if len(level_db) < _LEAST_BINS:
            return math.nan
        return float((level_db - level_db.min()).sum() / self._bin_hz)
