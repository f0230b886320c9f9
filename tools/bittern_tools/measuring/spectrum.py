"""Descriptors of the call's spectrum, frame by frame and then averaged."""

import math
from functools import lru_cache
from statistics import median
from typing import NamedTuple

import numpy as np

from bittern.native import Floats, decibels
from bittern_tools.measuring.excerpt import Excerpt, Values

_MELS, _ENTROPY_BANDS = 12, 8
_MEL_COLUMNS = [f"mel_{number}_db" for number in range(1, _MELS + 1)]
_DELTA_COLUMNS = [f"delta_{number}_db_per_s" for number in range(1, _MELS + 1)]
_ENTROPY_COLUMNS = [f"entropy_{number}" for number in range(1, _ENTROPY_BANDS + 1)]
_MEAN_COLUMNS = (
    "centroid_hz",
    "bandwidth_hz",
    "rolloff_hz",
    "flatness",
    "wiener_entropy",
    "crest",
    "tilt_db_per_khz",
    *_ENTROPY_COLUMNS,
    *_MEL_COLUMNS,
)
COLUMNS = (*_MEAN_COLUMNS, *_DELTA_COLUMNS, "flux_skewness", "fm_hz_per_s")
_ROLLOFF_SHARE, _LOUD_BACKGROUND = 0.85, 4
_LEAST_BINS, _LEAST_BINS_FOR_BANDS, _LEAST_FRAMES_FOR_CHANGE = 5, 3 * _ENTROPY_BANDS, 5
_DELTA_ENDS = np.array([0.2, 0.3, 0.3, 0.2])
_NEPERS_PER_DB = math.log(10) / 10


class _Axis(NamedTuple):
    """What depends only on the band."""

    middle_hz: float
    moments: Floats  # (bins, 2): each bin's hertz from the middle, and their square
    mel_weights: Floats
    entropy_weights: Floats  # 1 for the band that each bin is in
    most_entropy: Floats


@lru_cache(64)
def _axis(first: int, end: int, bin_hz: float) -> _Axis:
    hertz, bins = np.arange(first, end) * bin_hz, end - first
    mels, centred_hz = np.log1p(hertz / 700), hertz - hertz.mean()
    centres, step = np.linspace(mels[0], mels[-1], _MELS + 2, retstep=True)
    widths = np.diff(np.arange(_ENTROPY_BANDS + 1) * bins // _ENTROPY_BANDS)
    tables = (
        np.c_[centred_hz, centred_hz**2],
        np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / step),
        np.eye(_ENTROPY_BANDS).repeat(widths, axis=0),
        np.log(widths),
    )
    return _Axis(float(hertz.mean()), *(table.astype(np.float32) for table in tables))


def _skewness(values: Floats) -> float:
    centred = values.astype(float) - float(values.sum()) / len(values)
    variance, third = (float(each @ centred) / len(values) for each in (centred, centred**2))
    return third / variance**1.5 if variance > 1e-20 else math.nan


def _modulation_bins(amplitude: Floats, change: Floats) -> float:
    """The shift along frequency that best explains each frame's change, in bins a hop."""
    middle = (amplitude[1:] + amplitude[:-1]).ravel()
    # A spectral peak is only a few bins wide, so a plain difference would understate its sides.
    across = np.empty_like(change)
    across.ravel()[2:-2] = 8 * (middle[3:-1] - middle[1:-3]) - middle[4:] + middle[:-4]
    across[:, :2] = across[:, -2:] = 0
    shifts = 24 * np.vecdot(change, across) / (np.vecdot(across, across) + 1e-20)
    return float(median(np.abs(shifts).tolist()))


def _without_rumble(call: Excerpt, frames: slice) -> Floats:
    """Where the call is not, the background is held down to its usual level."""
    noise = call.noise[call.bins]
    usual = np.partition(noise, len(noise) // 2)[len(noise) // 2]
    background = call.power[frames, call.bins] * np.minimum(1, _LOUD_BACKGROUND * usual / noise)
    power: Floats = np.maximum(
        background, call.above_noise[frames, call.bins]
    ) + usual * np.float32(1e-6)
    return power


def measure(call: Excerpt) -> Values:
    if not call.extent or (bins := call.bins.stop - call.bins.start) < _LEAST_BINS:
        return {}
    axis = _axis(call.bins.start, call.bins.stop, call.bin_hz)
    power = _without_rumble(call, call.frames(*call.extent))
    shares = power / power.sum(axis=1, keepdims=True)
    amplitude, log_shares = np.sqrt(shares), np.log(shares)
    centroids_hz, squares_hz = (shares @ axis.moments).T
    wiener = log_shares.sum(axis=1) / bins + math.log(bins)
    sums, weighted = (each @ axis.entropy_weights for each in (amplitude, amplitude * log_shares))
    mel_db, centred_hz = decibels(power @ axis.mel_weights), axis.moments[:, 0]
    by_frame = [
        centroids_hz + axis.middle_hz,
        np.sqrt(np.maximum(0, squares_hz - centroids_hz**2)),
        ((shares.cumsum(axis=1) >= _ROLLOFF_SHARE).argmax(axis=1) + call.bins.start) * call.bin_hz,
        np.exp(wiener),
        wiener,
        shares.max(axis=1) * bins,
        log_shares @ centred_hz * (1000 / _NEPERS_PER_DB / (centred_hz @ centred_hz)),
    ]
    entropies = (np.log(sums) - weighted / sums / 2) / axis.most_entropy
    means = np.concatenate([by_frame, entropies.T, mel_db.T]).sum(axis=1) / len(power)
    values = dict(zip(_MEAN_COLUMNS, means.tolist(), strict=True))
    if len(power) >= _LEAST_FRAMES_FOR_CHANGE:
        hops_per_s, change = call.rate_hz / call.hop, amplitude[1:] - amplitude[:-1]
        # In the sum of every five frames' slope, all but the four frames at each end cancel.
        rises_db = _DELTA_ENDS @ (mel_db[-4:] - mel_db[:4])
        deltas_db_per_s = rises_db * (hops_per_s / (len(power) - 4))
        values |= zip(_DELTA_COLUMNS, deltas_db_per_s.tolist(), strict=True)
        values["flux_skewness"] = _skewness(np.vecdot(change, change))
        values["fm_hz_per_s"] = _modulation_bins(amplitude, change) * call.bin_hz * hops_per_s
    if bins < _LEAST_BINS_FOR_BANDS:
        values |= dict.fromkeys(_ENTROPY_COLUMNS + _MEL_COLUMNS + _DELTA_COLUMNS, math.nan)
    return values
