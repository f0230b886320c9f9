"""The call's outline in time and frequency, as bat workers measure it."""

import numpy as np
from numpy.typing import NDArray

from bittern.native import Floats
from bittern_tools.measuring.excerpt import EDGE, Excerpt, Values, vertex

COLUMNS = (
    "duration_s",
    "low_hz",
    "high_hz",
    "min_hz",
    "max_hz",
    "start_hz",
    "end_hz",
    "peak_hz",
    "characteristic_hz",
    "slope_hz_per_s",
    "characteristic_slope_hz_per_s",
)
_LEAST_FRAMES = 3
_REACH_BINS, _FURTHEST_JUMP = 6, 1.8
_BODY_SHARE, _FLAT_SHARE = 0.4, 0.1


def _steps(bins: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.abs(bins[1:] - bins[:-1])


def _ridge(power: Floats) -> NDArray[np.intp]:
    """Each frame's bin, on the loudest frame's strongest harmonic for as long as that lasts."""
    bins: NDArray[np.intp] = power.argmax(axis=1)
    if _steps(bins).max(initial=0) <= _REACH_BINS:
        return bins
    peaks, ridge = power.max(axis=1), bins.tolist()
    loudest = int(peaks.argmax())
    for way, stop in [(1, len(ridge)), (-1, -1)]:
        step = 0
        for frame in range(loudest + way, stop, way):
            last = ridge[frame - way]
            reach = _REACH_BINS + abs(step)
            if abs(ridge[frame] - last) > reach:
                low = max(0, last - reach)
                near = low + int(power[frame, low : last + reach + 1].argmax())
                is_peak = abs(near - last) < reach and power[frame, near] > EDGE * peaks[frame]
                ridge[frame] = near if is_peak else ridge[frame]
            step = step if abs(ridge[frame] - last) > 2 * reach else ridge[frame] - last
    return np.array(ridge)


def _of_one_voice(bins: NDArray[np.intp], power: Floats) -> NDArray[np.bool_]:
    """A piece of the ridge that is an octave from the strongest is a harmonic, or another sound."""
    if not (jumps := _steps(bins) > 2 * _REACH_BINS).any():
        return np.ones(len(bins), bool)
    pieces = np.concatenate([[0], jumps.cumsum()])
    main = bins[pieces == np.bincount(pieces, power).argmax()]
    middles = np.bincount(pieces, bins) / np.bincount(pieces)
    is_near: NDArray[np.bool_] = (middles * _FURTHEST_JUMP > main.min()) & (
        middles < _FURTHEST_JUMP * main.max()
    )
    return is_near.take(pieces)


def _slope(times_s: NDArray[np.floating], hertz: NDArray[np.floating]) -> float:
    centred_s = times_s - times_s.sum() / len(times_s)
    return float(centred_s @ hertz / (centred_s @ centred_s))


def measure(call: Excerpt) -> Values:
    if not call.extent:
        return {}
    frames = call.frames(*call.extent)
    power = call.above_noise[frames]
    strongest = power.max(axis=0)
    edge = EDGE * strongest.max()
    is_clear = power.max(axis=1) > edge
    if not is_clear.any():
        return {}
    numbers, bins = frames.start + is_clear.nonzero()[0], _ridge(power[is_clear])
    around = call.power[numbers[:, None], bins[:, None] + np.arange(-1, 2)]
    # At the band's edge there may be only the skirt of something outside it.
    if not (is_kept := around.argmax(axis=1) == 1).any():
        return {}
    is_kept[is_kept] = _of_one_voice(bins[is_kept], around[is_kept, 1])
    numbers, bins = numbers[is_kept], bins[is_kept]
    offsets, heights = vertex(np.log(around[is_kept] + 1e-30))
    hertz, times_s = (bins + offsets) * call.bin_hz, numbers * (call.hop / call.rate_hz)
    (band,), least_hz, most_hz = (strongest > edge).nonzero(), hertz.min(), hertz.max()
    values = {
        "duration_s": (call.extent.end - call.extent.start) / call.rate_hz,
        "low_hz": min(band[0] * call.bin_hz, least_hz),
        "high_hz": max(band[-1] * call.bin_hz, most_hz),
        "peak_hz": hertz[heights.argmax()],
    }
    if len(hertz) < _LEAST_FRAMES or call.extent.end - call.extent.start < call.frame_size:
        return values

    # The characteristic frequency is that of the flattest part near the call's end.
    span = max(_LEAST_FRAMES - 1, round(_FLAT_SHARE * len(hertz)))
    first = min(len(hertz) - span - 1, int((1 - _BODY_SHARE) * len(hertz)))
    slopes = (hertz[first + span :] - hertz[first:-span]) / (
        times_s[first + span :] - times_s[first:-span]
    )
    flattest = len(slopes) - 1 - int(np.abs(slopes[::-1]).argmin())
    return values | {
        "min_hz": least_hz,
        "max_hz": most_hz,
        "start_hz": hertz[0],
        "end_hz": hertz[-1],
        "characteristic_hz": hertz[first + flattest + span],
        "slope_hz_per_s": _slope(times_s, hertz),
        "characteristic_slope_hz_per_s": slopes[flattest],
    }
