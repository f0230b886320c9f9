"""A call's audio, its spectrogram and the noise around it, which every set of measurements uses."""

import math
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bittern.native import Filterbank, Floats

type Band = tuple[float, float]
type Values = dict[str, float]  # by column; what cannot be told is left out

EDGE = 0.01  # A call lasts while it is within 20 dB of its peak.
CONTEXT_FRAMES = 8
RESOLVED_BINS = 6
_HOPS_IN_A_FRAME = 4
_NOISE_FRAMES, _NOISE_QUANTILE, _NOISE_BINS = 32, 0.25, 15
_LEAST_NOISE_FRAMES = 8
_BEYOND_CHANCE = 2.7
_ABOVE_NOISE, _HUM, _SURELY_CLEAR = 4, 2, 1000
_LEAST_SAMPLES = 4
_SKIRT = np.ones(5, bool)


class Extent(NamedTuple):
    start: int  # samples of the excerpt
    end: int


def usual_frame_size(rate_hz: int) -> int:
    """It does not go by a call's length, so that long and short ones can be compared."""
    return 512 if 8000 < rate_hz <= 100_000 else 256


@cache
def _bank(rate_hz: int, size: int) -> Filterbank:
    return Filterbank(
        rate_hz, size, size // _HOPS_IN_A_FRAME, size // 2, 0, rate_hz / 2, shape="bins"
    )


def vertex(values: NDArray[np.floating]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """The offset and height of the parabola through each three values, along the last axis."""
    before, at, after = values[..., 0], values[..., 1], values[..., 2]
    tilt = 0.5 * (before - after)
    offset = (tilt / np.minimum(before - 2 * at + after, -1e-12)).clip(-0.5, 0.5)
    return offset, at - 0.5 * tilt * offset


def _quantile(power: Floats) -> Floats:
    some = power[:: 1 + len(power) // _NOISE_FRAMES].T.copy()
    some.sort()
    return some[:, int(_NOISE_QUANTILE * some.shape[1])]


@cache
def _neighbours(bins: int) -> NDArray[np.intp]:
    mirrored = np.pad(np.arange(bins), _NOISE_BINS // 2, "reflect")
    return sliding_window_view(mirrored, _NOISE_BINS).copy()


def _transform_size(least: int) -> int:
    """One of only a few, since planning a transform costs more than doing it."""
    step = 1 << (least.bit_length() - 2)
    return -(-least // step) * step


def _widened(bins: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.correlate(bins, _SKIRT, "same")


@lru_cache(16)
def _coarse_bins(fine: int, coarse: int) -> NDArray[np.intp]:
    return np.arange(fine) * coarse // fine


def _only(spectrum: NDArray[np.complex64], bins: NDArray[np.bool_]) -> NDArray[np.complex64]:
    """What lies in these bins of the spectrogram."""
    return spectrum * bins.take(_coarse_bins(len(spectrum), len(bins)))


class Excerpt:
    """`samples` has the call from `start` to `end`, and whatever there is of its surroundings."""

    def __init__(
        self,
        samples: Floats,
        rate_hz: int,
        start: int,
        end: int,
        band_hz: Band | None,
        frame_size: int,
    ) -> None:
        self.samples, self.rate_hz = samples - samples.sum() / len(samples), rate_hz
        self.start, self.end, self.frame_size = start, end, frame_size
        self.hop, self.bin_hz = frame_size // _HOPS_IN_A_FRAME, rate_hz / frame_size
        # The first bins hold only what leaks from below them.
        low_hz, high_hz = band_hz or (0, rate_hz / 2)
        self.bins = slice(
            max(2, round(low_hz / self.bin_hz)),
            min(frame_size // 2 - 1, round(high_hz / self.bin_hz) + 1),
        )

    @cached_property
    def in_band(self) -> Floats:
        """The samples, without the rumble and the other callers that lie outside the band."""
        size = scipy.fft.next_fast_len(len(self.samples), real=True)
        spectrum, scale = scipy.fft.rfft(self.samples, size), size / self.frame_size
        spectrum[: round((self.bins.start - 1.5) * scale)] = 0
        spectrum[round((self.bins.stop + 1.5) * scale) :] = 0
        samples: Floats = scipy.fft.irfft(spectrum, size)[: len(self.samples)]
        return samples

    @cached_property
    def power(self) -> Floats:
        """Frame n is centred on sample n * hop."""
        padded = np.zeros(len(self.samples) + self.frame_size, np.float32)
        padded[self.frame_size // 2 :][: len(self.samples)] = self.samples
        return _bank(self.rate_hz, self.frame_size)(padded)

    def frames(self, start: int, end: int) -> slice:
        """Those whose centres lie between these samples, or else the nearest."""
        first = min(-(-start // self.hop), (start + end + self.hop) // (2 * self.hop))
        return slice(first, max(first + 1, end // self.hop + 1))

    @cached_property
    def noise(self) -> Floats:
        """Each bin's mean power with no call, by what goes on at both sides of the mark. A clip
        that is cut tight has no such time, but a tone is narrow, so the bins beside it tell."""
        edge, marked = _HOPS_IN_A_FRAME // 2, self.frames(self.start, self.end)
        whole = self.power[edge:-edge] if len(self.power) > _LEAST_NOISE_FRAMES else self.power
        around = np.concatenate([whole[: max(0, marked.start - 2 * edge)], whole[marked.stop :]])
        # A long call fills most of its excerpt, and other calls may fill what is around it.
        low = _quantile(whole)
        if has_surroundings := len(around) >= _LEAST_NOISE_FRAMES:
            low = np.minimum(low, _quantile(around))
        smooth = np.sort(low[_neighbours(len(low))])[:, _NOISE_BINS // 2]
        if has_surroundings:  # Hum and rumble are narrow too.
            smooth = np.where(low > _HUM * smooth, low, smooth)
        noise: Floats = smooth / np.float32(-math.log(1 - _NOISE_QUANTILE))
        return np.maximum(noise, 1e-9 * float(self.power.max()) + 1e-30)

    @property
    def _least_snr(self) -> float:
        """The loudest of n pixels of noise is about ln n times their mean. This is 13 to 17 dB."""
        return _BEYOND_CHANCE * math.log(self.power.size + 2)

    @cached_property
    def _snr(self) -> Floats:
        return self.power / self.noise

    @cached_property
    def _best_snr(self) -> float:
        """Over the clearest few frames."""
        ratios = self._snr[self.frames(self.start, self.end), self.bins]
        if not ratios.size or self.end - self.start < _LEAST_SAMPLES:
            return 0
        best = np.sort(ratios.max(axis=1))[-2 * _HOPS_IN_A_FRAME :]
        return float(best.sum()) / len(best)

    @property
    def snr_db(self) -> float:
        return 10 * math.log10(self._best_snr) if self._best_snr else math.nan

    @property
    def _clear_snr(self) -> float:
        """A gust may be louder than the call, but stands out much less."""
        return max(self._least_snr, min(EDGE * self._best_snr, _SURELY_CLEAR))

    @cached_property
    def above_noise(self) -> Floats:
        """The power of the band's pixels that stand clear of the noise, and 0 for all others."""
        clear = self.power * (self._snr > self._clear_snr)
        clear[:, : self.bins.start] = clear[:, self.bins.stop :] = 0
        return clear

    @cached_property
    def strongest(self) -> Floats:
        """The most that each bin has above the noise, within the mark."""
        power: Floats = self.above_noise[self.frames(self.start, self.end)].max(axis=0)
        return power

    @property
    def may_be_too_low(self) -> bool:
        """Whether the mark's loudest sound is in bins too low to be resolved."""
        marked = self.frames(self.start, self.end)
        if self.bins.start >= RESOLVED_BINS:
            return False
        low = self.power[marked, :RESOLVED_BINS]
        if self.start >= self.frame_size:  # Otherwise the noise may be the call itself.
            low = low * (self._snr[marked, :RESOLVED_BINS] > self._clear_snr)
        return bool(low.max() > self.strongest[RESOLVED_BINS:].max())

    @cached_property
    def heard(self) -> Floats:
        """The call's samples, without the hum below it or, for a plain tone, the hiss above."""
        assert self.extent
        size = _transform_size(len(self.samples))
        is_kept, (lowest, highest) = self.strongest > 0, np.flatnonzero(self.strongest)[[0, -1]]
        # Noise that is left only about each harmonic would seem to repeat.
        if highest > 2 * lowest:
            is_kept[lowest : self.bins.stop] = True
        spectrum = _only(scipy.fft.rfft(self.samples, size), _widened(is_kept))
        samples: Floats = scipy.fft.irfft(spectrum, size)[slice(*self.extent)]
        return samples

    @cached_property
    def extent(self) -> Extent | None:
        """Where the call really is, by its envelope. None if it is too faint to be measured."""
        strongest = self.strongest
        if self._best_snr < self._least_snr or not (edge := EDGE * strongest.max()):
            return None
        first = max(0, self.start - self.frame_size)
        piece = self.samples[first : self.end + self.frame_size]
        size = _transform_size(len(piece) + self.hop)
        is_kept = _widened(strongest > edge)
        spectrum = _only(scipy.fft.rfft(piece, size), is_kept)
        analytic = scipy.fft.ifft(spectrum, size)[self.start - first : self.end - first]
        envelope = np.abs(analytic) ** 2
        scipy.ndimage.uniform_filter1d(envelope, self.hop // 4, output=envelope, mode="nearest")
        peak = float(envelope.max())
        # Half of the analytic signal's power is in each of its parts, and only half was kept.
        noise = float(self.noise @ is_kept) / 2
        least = max(EDGE * peak, min(_ABOVE_NOISE * noise, peak / 4))
        loud = self.start + (envelope >= least).nonzero()[0]
        # A blip of noise is in no frame that stands clear.
        heard = self.above_noise.max(axis=1) > edge
        loud = loud[heard.take((loud + self.hop // 2) // self.hop, mode="clip")]
        return Extent(int(loud[0]), int(loud[-1]) + 1) if len(loud) else None
