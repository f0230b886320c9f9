"""The weighted cross-correlation of one call between each pair of receivers, as its peaks."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

_PEAKS_KEPT = 10
_SPECTRUM_STEPS = 48  # across the call's band
_WHITENED_SHARE = 0.03  # Frequencies that are weaker than this share of the strongest stay weak.
_OVERSAMPLING = 4
_SURROUNDING_WIDTHS = 100
_LEAST_SHARE = 0.2  # Lower peaks are the side lobes of the highest.
# Noise alone reaches this many of its standard deviations in one of ten million lags.
_LEAST_CLARITY = 4
# Even with no noise, unlike microphones and paths move a peak by about this share of its width.
_LEAST_BLUR = 0.08


class Peaks(NamedTuple):
    """The highest first. A delay is by how much the second receiver hears it later."""

    delays_s: Floats
    heights: Floats  # 1 for sounds that are alike
    clarities: Floats  # in standard deviations of what noise would give
    prominence: float  # of the highest, over the usual height of the lags around it


def _noise_power(context: NDArray[np.float32], frame_size: int) -> Floats:
    """For each receiver, in each bin of a frame, for one sample."""
    frames = context[:, : context.shape[1] // frame_size * frame_size]
    window = np.hanning(frame_size + 2)[1:-1].astype(np.float32)
    spectra = scipy.fft.rfft(frames.reshape(len(context), -1, frame_size) * window)
    # The lowest third of a noise's powers are below 0.405 of their mean, whatever calls come too.
    third = spectra.shape[1] // 3
    power: Floats = np.partition(np.abs(spectra) ** 2, third, axis=1)[:, third]
    return power / (0.405 * float(window @ window)) + 1e-30


class Correlations:
    """Correlates the envelope rather than the carrier, whose cycles could be miscounted."""

    def __init__(
        self,
        windows: NDArray[np.float32],
        context: NDArray[np.float32],
        rate_hz: int,
        band_hz: tuple[float, float],
        longest_s: Floats,
    ) -> None:
        """`windows` hold the call and `context` the noise around it, for each receiver.
        `longest_s` has the greatest delay that each pair can have."""
        self._longest_s, self._peaks = longest_s, dict[tuple[int, int], Peaks]()
        size = scipy.fft.next_fast_len(windows.shape[1] + int(longest_s.max() * rate_hz) + 1, True)
        first, last = (round(hertz * size / rate_hz) for hertz in band_hz)
        bins = np.arange(max(1, min(first, size // 2 - 8)), min(size // 2, max(last, first + 8)))
        spectra = scipy.fft.rfft(windows, size)[:, bins].astype(np.complex128)

        wanted = _SPECTRUM_STEPS * size / len(bins)
        frame_size = int(np.clip(wanted, 8, max(8, context.shape[1] // 12)))
        noise = np.array(
            [
                np.interp(bins * frame_size / size, np.arange(len(power)), power)
                for power in _noise_power(context, frame_size)
            ]
        )
        power = scipy.ndimage.uniform_filter1d(
            np.abs(spectra) ** 2, 1 + len(bins) // _SPECTRUM_STEPS * 2
        )
        # Flatten the call's spectrum where it stands above the noise. The same smooth weights serve
        # every receiver: flattening each one's own ripples would invent echoes of its echoes.
        lengths = np.count_nonzero(windows, axis=1)[:, None]
        loudness = np.maximum(power.sum(axis=1, keepdims=True), 1e-30)
        total = (power / loudness).mean(axis=0)
        clean = np.maximum(total - (noise * lengths / loudness).mean(axis=0), 1e-3 * total + 1e-30)
        taper = np.sin(np.pi * (np.arange(len(bins)) + 0.5) / len(bins)) ** 0.5
        weights = taper * clean / (total * (total + _WHITENED_SHARE * total.max()) + 1e-60)

        self._spectra = spectra * np.sqrt(weights)
        self._power, self._noise = np.abs(self._spectra) ** 2, noise * weights * size
        #: Of the call at each receiver.
        self.levels_db: Floats = 10 * np.log10(self._power.sum(axis=1) + 1e-30)
        hertz, shares = bins * rate_hz / size, clean * weights / (clean @ weights + 1e-60)
        spread_hz = np.sqrt(shares @ (hertz - shares @ hertz) ** 2)
        #: The standard deviation of a peak's shape.
        self.width_s = 1 / (2 * np.pi * max(float(spread_hz), rate_hz / size))
        self._lags = scipy.fft.next_fast_len(_OVERSAMPLING * len(bins))
        self._lag_s = size / rate_hz / self._lags

    def peaks(self, one: int, other: int) -> Peaks:
        if one > other:
            backwards = self.peaks(other, one)
            return backwards._replace(delays_s=-backwards.delays_s)
        if (one, other) not in self._peaks:
            self._peaks[one, other] = self._find_peaks(one, other)
        return self._peaks[one, other]

    def blur_s(self, clarity: float) -> float:
        """The standard deviation of a delay."""
        return self.width_s * float(np.hypot(1 / clarity, _LEAST_BLUR))

    def _find_peaks(self, one: int, other: int) -> Peaks:
        product = self._spectra[other] * self._spectra[one].conj()
        reach = min(int(self._longest_s[one, other] / self._lag_s) + 2, self._lags // 2 - 1)
        lags = np.arange(-reach, reach + 1)
        circle = np.abs(scipy.fft.ifft(product, self._lags, norm="forward"))
        envelope, around = circle[lags], int(_SURROUNDING_WIDTHS * self.width_s / self._lag_s)
        nearby = circle.take(lags[envelope.argmax()] + np.arange(-around, around + 1), mode="wrap")
        prominence = envelope.max() / (np.median(nearby) + 1e-30)
        noise = max(self._power[one] @ self._noise[other], self._power[other] @ self._noise[one])
        deviation = np.sqrt(noise) + 1e-30

        before, middle, after = envelope[:-2], envelope[1:-1], envelope[2:]
        least = max(_LEAST_CLARITY * deviation, _LEAST_SHARE * middle.max())
        tops = np.flatnonzero((middle > before) & (middle >= after) & (middle > least))
        tops = tops[np.argsort(-middle[tops])[:_PEAKS_KEPT]]
        # The top of a parabola through three lags, in logarithms since a peak is nearly Gaussian.
        low, top, high = (np.log(each[tops] + 1e-30) for each in (before, middle, after))
        delays_s = (lags[tops + 1] + (low - high) / (2 * (low - 2 * top + high))) * self._lag_s
        scale = np.sqrt(self._power[one].sum() * self._power[other].sum()) + 1e-30
        return Peaks(delays_s, middle[tops] / scale, middle[tops] / deviation, prominence)
