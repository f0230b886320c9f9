"""Descriptors of the call's spectrum, frame by frame and then averaged."""

from functools import cache

import numpy as np

from bittern.native import Floats, decibels
from bittern_tools.measuring.excerpt import Excerpt, Values

_MELS, _ENTROPY_BANDS = 12, 8
_MEL_COLUMNS = [f"mel_{number}_db" for number in range(1, _MELS + 1)]
_DELTA_COLUMNS = [f"delta_{number}_db_per_s" for number in range(1, _MELS + 1)]
_ENTROPY_COLUMNS = [f"entropy_{number}" for number in range(1, _ENTROPY_BANDS + 1)]
COLUMNS = (
    "centroid_hz",
    "bandwidth_hz",
    "rolloff_hz",
    "flatness",
    "wiener_entropy",
    "crest",
    "tilt_db_per_khz",
    "flux_skewness",
    "fm_hz_per_s",
    *_ENTROPY_COLUMNS,
    *_MEL_COLUMNS,
    *_DELTA_COLUMNS,
)
_ROLLOFF_SHARE = 0.85
_LEAST_BINS, _LEAST_FRAMES_FOR_CHANGE = 3 * _ENTROPY_BANDS, 5
_NEPERS_PER_DB = np.log(10) / 10


@cache
def _mel_weights(bins: int, bin_hz: float, first: int) -> Floats:
    mels = np.log1p((first + np.arange(bins)) * bin_hz / 700)
    centres, step = np.linspace(mels[0], mels[-1], _MELS + 2, retstep=True)
    weights: Floats = np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / step).astype(
        np.float32
    )
    return weights


def _skewness(values: Floats) -> float:
    centred = values.astype(float) - values.mean()
    variance = centred @ centred / len(values)
    return float((centred**3).mean() / variance**1.5) if variance > 1e-20 else np.nan


def _modulation_bins(shares: Floats) -> float:
    """The shift along frequency that best explains each frame's change, in bins a hop."""
    amplitude = np.sqrt(shares)
    in_time = amplitude[1:, 1:-1] - amplitude[:-1, 1:-1]
    middle = amplitude[1:] + amplitude[:-1]
    # A spectral peak is only a few bins wide, so a plain difference would understate its sides.
    across = np.zeros_like(in_time)
    across[:, 1:-1] = (
        8 * (middle[:, 3:-1] - middle[:, 1:-3]) - middle[:, 4:] + middle[:, :-4]
    ) / 24
    shifts = np.einsum("ij,ij->i", in_time, across) / (
        np.einsum("ij,ij->i", across, across) + 1e-20
    )
    return float(np.median(np.abs(shifts)))


def measure(call: Excerpt) -> Values:
    if not call.extent or call.bins.stop - call.bins.start < _LEAST_BINS:
        return {}
    power = call.power[call.frames(*call.extent), call.bins] + np.float32(1e-6) * call.noise.min()
    hertz = np.arange(call.bins.start, call.bins.stop, dtype=np.float32) * np.float32(call.bin_hz)
    totals, level_db = power.sum(axis=1, keepdims=True), decibels(power / power.max())
    shares, centred_hz = power / totals, hertz - hertz.mean()
    centroids_hz = shares @ centred_hz
    wiener = _NEPERS_PER_DB * level_db.mean(axis=1) - np.log(
        totals[:, 0] / len(hertz) / power.max()
    )
    values = {
        "centroid_hz": centroids_hz.mean() + hertz.mean(),
        "bandwidth_hz": np.sqrt(np.maximum(0, shares @ centred_hz**2 - centroids_hz**2)).mean(),
        "rolloff_hz": hertz[(shares.cumsum(axis=1) >= _ROLLOFF_SHARE).argmax(axis=1)].mean(),
        "flatness": np.exp(wiener).mean(),
        "wiener_entropy": wiener.mean(),
        "crest": shares.max(axis=1).mean() * len(hertz),
        "tilt_db_per_khz": 1000 * level_db.mean(axis=0) @ centred_hz / (centred_hz @ centred_hz),
    }

    amplitude = np.sqrt(power / power.max())
    edges = np.arange(_ENTROPY_BANDS + 1) * len(hertz) // _ENTROPY_BANDS
    sums = np.add.reduceat(amplitude, edges[:-1], axis=1)
    weighted = np.add.reduceat(amplitude * level_db, edges[:-1], axis=1) * (_NEPERS_PER_DB / 2)
    entropies = (np.log(sums) - weighted / sums).mean(axis=0) / np.log(np.diff(edges))
    mel_db = decibels(power @ _mel_weights(len(hertz), call.bin_hz, call.bins.start))
    values |= zip(
        _ENTROPY_COLUMNS + _MEL_COLUMNS,
        [*entropies.tolist(), *mel_db.mean(axis=0).tolist()],
        strict=True,
    )
    if len(power) < _LEAST_FRAMES_FOR_CHANGE:
        return values

    hops_per_s = call.rate_hz / call.hop
    deltas_db = (2 * (mel_db[4:] - mel_db[:-4]) + mel_db[3:-1] - mel_db[1:-3]).mean(axis=0) / 10
    values |= zip(_DELTA_COLUMNS, (deltas_db * hops_per_s).tolist(), strict=True)
    return values | {
        "flux_skewness": _skewness(np.square(np.diff(np.sqrt(shares), axis=0)).sum(axis=1)),
        "fm_hz_per_s": _modulation_bins(shares) * call.bin_hz * hops_per_s,
    }
