"""The fundamental, by Boersma's autocorrelation method."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bittern.native import Floats
from bittern_tools.measuring.excerpt import Band, vertex

PERIODS_IN_A_FRAME = 3
HOPS_IN_A_FRAME = 4
_CANDIDATES, _OVERSAMPLING = 8, 4
_VOICED, _SILENT = 0.45, 0.1
_OCTAVE_COST, _JUMP_COST, _SWITCH_COST = 0.05, 0.35, 0.14
_LEAST_FRAME_SIZE, _MOST_FRAMES = 128, 2000

type Doubles = NDArray[np.float64]


class Track(NamedTuple):
    """Of the frames that are not silent."""

    numbers: NDArray[np.intp]
    hertz: Doubles  # NaN where there is no pitch
    periodicity: Doubles  # the share of the power that repeats


def _correlation(frames: NDArray[np.floating], lags: int) -> Doubles:
    size = scipy.fft.next_fast_len(frames.shape[-1] * 3 // 2, real=True)
    power = np.abs(scipy.fft.rfft(frames, size)) ** 2
    correlation = scipy.fft.irfft(power, _OVERSAMPLING * size)[..., :lags]
    normalised: Doubles = correlation / correlation[..., :1]
    return normalised


def _best_path(strengths: Doubles, octaves: Doubles) -> list[int]:
    """The last candidate of each frame is to have no pitch."""
    costs = _JUMP_COST * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    costs[:, -1, :] = costs[:, :, -1] = _SWITCH_COST
    costs[:, -1, -1] = 0
    totals, came_from = strengths[0], []
    for strength, cost in zip(strengths[1:], costs, strict=True):
        came_from.append((totals - cost).argmax(axis=1))
        totals = strength + (totals - cost).max(axis=1)
    path = [int(totals.argmax())]
    for before in reversed(came_from):
        path.append(int(before[path[-1]]))
    return path[::-1]


def track(samples: Floats, rate_hz: int, range_hz: Band) -> Track | None:
    """None if the call is shorter than a frame."""
    size = max(_LEAST_FRAME_SIZE, round(PERIODS_IN_A_FRAME * rate_hz / range_hz[0]))
    shortest, longest = (round(_OVERSAMPLING * rate_hz / hertz) for hertz in range_hz[::-1])
    shortest = max(2 * _OVERSAMPLING, shortest)
    if len(samples) < size or longest - shortest < _CANDIDATES:
        return None
    hop = max(1, size // HOPS_IN_A_FRAME, len(samples) // _MOST_FRAMES)
    frames = sliding_window_view(samples, size)[::hop]
    frames, window = (
        frames - frames.mean(axis=1, keepdims=True),
        scipy.signal.get_window("hann", size),
    )
    loudness = np.abs(frames[:, size // 3 : -size // 3]).max(axis=1)
    if not len(numbers := np.flatnonzero(loudness > _SILENT * loudness.max())):
        return None
    correlation = _correlation(frames[numbers] * window, longest + 2) / _correlation(
        window, longest + 2
    )

    around = sliding_window_view(correlation[:, shortest - 1 :], 3, axis=1)
    is_peak = (around[..., 1] > around[..., 0]) & (around[..., 1] >= around[..., 2])
    offsets, heights = vertex(around)
    heights = np.minimum(heights, 1 / np.maximum(heights, 1))
    octaves = np.log2(_OVERSAMPLING * rate_hz / (shortest + np.arange(around.shape[1]) + offsets))
    strengths = np.where(is_peak, heights + _OCTAVE_COST * (octaves - np.log2(range_hz[1])), -1)
    best = np.argpartition(-strengths, _CANDIDATES, axis=1)[:, :_CANDIDATES]

    def of_best(values: NDArray[np.floating], unvoiced: float) -> Doubles:
        chosen: Doubles = np.pad(
            np.take_along_axis(values, best, axis=1), [(0, 0), (0, 1)], constant_values=unvoiced
        )
        return chosen

    path = np.arange(len(numbers)), _best_path(of_best(strengths, _VOICED), of_best(octaves, 0))
    return Track(numbers, 2 ** of_best(octaves, np.nan)[path], of_best(heights, np.nan)[path])
