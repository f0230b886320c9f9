"""Resonances, by linear prediction with Burg's method."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bittern.native import Floats

FORMANTS = 5
USUAL_CEILING_HZ = 5500
# At the usual ceiling, these are 50 ms and 50 Hz. They scale with it, as a vocal tract would.
_FRAME_SIZE, _EDGE_SHARE = 550, 1 / 220
_MOST_FRAMES = 500

type Doubles = NDArray[np.float64]


def _burg(frames: Doubles, order: int) -> Doubles:
    """Each frame's polynomial, without its leading 1."""
    forward, backward = frames[:, 1:], frames[:, :-1]
    polynomial = np.ones((len(frames), 1))
    for _ in range(order):
        energy = (forward**2 + backward**2).sum(axis=1, keepdims=True)
        reflection = -2 * (forward * backward).sum(axis=1, keepdims=True) / (energy + 1e-300)
        polynomial = np.pad(polynomial, [(0, 0), (0, 1)])
        polynomial = polynomial + reflection * polynomial[:, ::-1]
        forward, backward = (
            (forward + reflection * backward)[:, 1:],
            (backward + reflection * forward)[:, :-1],
        )
    return polynomial[:, 1:]


def formants_hz(samples: Floats, rate_hz: int, ceiling_hz: float) -> Doubles | None:
    """Shaped (frames, formants), with NaN for those that lack. None if it is too short."""
    length = round(len(samples) * 2 * ceiling_hz / rate_hz)
    if length <= _FRAME_SIZE:
        return None
    slow = scipy.signal.resample(samples.astype(float), length)
    hop = max(_FRAME_SIZE // 8, length // _MOST_FRAMES)
    emphasised = slow[1:] - np.exp(-2 * np.pi * _EDGE_SHARE) * slow[:-1]
    frames = sliding_window_view(emphasised, _FRAME_SIZE)[::hop]
    window = scipy.signal.windows.gaussian(_FRAME_SIZE, _FRAME_SIZE / 96**0.5)
    frames = frames * (window - window[0])
    energy = sliding_window_view(slow[1:] ** 2, _FRAME_SIZE)[::hop] @ window**2
    polynomials = _burg(frames[energy >= energy.max() / 100], 2 * FORMANTS)

    companions = np.tile(np.eye(2 * FORMANTS, k=-1), (len(polynomials), 1, 1))
    companions[:, 0] = -polynomials
    shares = np.angle(np.linalg.eigvals(companions)) / (2 * np.pi)
    shares[(shares < _EDGE_SHARE) | (shares > 0.5 - _EDGE_SHARE)] = np.nan
    hertz: Doubles = np.sort(shares, axis=1)[:, :FORMANTS] * 2 * ceiling_hz
    return hertz
