"""The largest Lyapunov exponent, by Rosenstein's method: how fast states that were alike part."""

import math

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from bittern.native import Floats

_LEAST_SAMPLES, _MOST_SAMPLES = 1000, 4096
_DIMENSIONS, _NEIGHBOURS_TRIED = 3, 24
_DELAYS_FOLLOWED = 16
_MOST_POINTS = 1000
_UNSATURATED = 1.2  # nepers under the distance between any two states


def lyapunov_per_sample(samples: Floats) -> float:
    """Of the loudest stretch. NaN for noise, whose like states have parted at once."""
    if len(samples) < _LEAST_SAMPLES:
        return math.nan
    length = min(len(samples), _MOST_SAMPLES)
    energy = np.r_[0, np.square(samples, dtype=float).cumsum()]
    signal = samples[int((energy[length:] - energy[:-length]).argmax()) :][:length].astype(float)
    signal = (signal - signal.mean()) / (signal.std() + 1e-30)
    correlation = scipy.signal.correlate(signal, signal)[length - 1 :] / length
    delay = max(1, int((correlation < 1 / math.e).argmax()))
    span, horizon = (_DIMENSIONS - 1) * delay + 1, _DELAYS_FOLLOWED * delay
    if length < 8 * (span + horizon):
        return math.nan

    states = sliding_window_view(signal, span)[:, ::delay]
    points = np.arange(0, len(states) - horizon, 1 + length // _MOST_POINTS)
    _, nearest = scipy.spatial.KDTree(states[:-horizon]).query(states[points], _NEIGHBOURS_TRIED)
    is_apart = np.abs(nearest - points[:, None]) > 4 * delay  # and not the same pass
    twins = nearest[np.arange(len(points)), is_apart.argmax(axis=1)]
    points, twins = points[is_apart.any(axis=1)], twins[is_apart.any(axis=1)]
    if len(points) < _MOST_POINTS // 10:
        return math.nan

    # Until the samples by which the two were matched have left the state, it says nothing.
    steps = np.arange(span, horizon, max(1, delay // 4))[:, None]
    distances = np.linalg.norm(states[points + steps] - states[twins + steps], axis=2)
    parting = np.log(distances + 1e-4).mean(axis=1)
    is_close = parting < math.log(math.sqrt(2 * _DIMENSIONS)) - _UNSATURATED
    count = int(np.argmin(np.r_[is_close, False]))
    return float(np.polyfit(steps[:count, 0], parting[:count], 1)[0]) if count >= 3 else math.nan
