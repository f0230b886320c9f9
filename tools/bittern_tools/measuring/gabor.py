"""The Gabor scalogram: filters whose width is a fixed share of their frequency."""

from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from bittern.native import Floats

SCALES_PER_OCTAVE = 16
_WIDTH = 2 ** (1 / SCALES_PER_OCTAVE) - 1  # a filter's deviation over its centre
#: The hertz of white noise that a filter lets through, over its centre.
NOISE_WIDTH = _WIDTH * np.pi**0.5


def centres_hz(low_hz: float, high_hz: float) -> NDArray[np.float64]:
    return low_hz * 2 ** np.arange(0, np.log2(high_hz / low_hz), 1 / SCALES_PER_OCTAVE)


def scalogram(
    samples: Floats, rate_hz: int, hertz: NDArray[np.float64], columns: int
) -> Iterator[Floats]:
    """For each frequency, the mean power in each of equal steps of time. A sine has its own."""
    ringing = round(4 / (2 * np.pi * _WIDTH * hertz[0]) * rate_hz)
    size = scipy.fft.next_fast_len(len(samples) + min(ringing, 4 * len(samples)), real=True)
    spectrum, bin_hz = scipy.fft.rfft(samples, size), rate_hz / size
    for centre_hz in hertz:
        first, end = (round(centre_hz * (1 + side * _WIDTH) / bin_hz) for side in (-4, 4))
        bins = np.arange(first, min(end + 1, len(spectrum)))
        gains = np.exp(-0.5 * ((bins * bin_hz / centre_hz - 1) / _WIDTH) ** 2).astype(np.float32)
        # Only the filter's own bins are transformed back, which leaves its envelope as it was.
        points = scipy.fft.next_fast_len(max(len(bins), -(-columns * size // len(samples))))
        power = 2 * np.abs(scipy.fft.ifft(spectrum[bins] * gains, points) * (points / size)) ** 2
        edges = np.arange(columns + 1) * (len(samples) * points / size / columns)
        yield np.diff(
            np.interp(edges, np.arange(points + 1), np.r_[0, power.cumsum(dtype=float)])
        ).astype(np.float32) / np.float32(edges[1])
