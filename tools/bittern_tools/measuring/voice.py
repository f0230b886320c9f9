"""How the call was made: its source, its resonances and its irregularities."""

import math

import numpy as np
import scipy

from bittern.native import Floats
from bittern_tools.measuring import pitch
from bittern_tools.measuring.chaos import lyapunov_per_sample
from bittern_tools.measuring.excerpt import EDGE, Band, Excerpt, Values
from bittern_tools.measuring.formants import FORMANTS, USUAL_CEILING_HZ, formants_hz

COLUMNS = (
    "f0_hz",
    "f0_min_hz",
    "f0_max_hz",
    "harmonicity_db",
    "f1_hz",
    "f2_hz",
    "f3_hz",
    "jumps",
    "aperiodic_share",
    "lyapunov_per_cycle",
)
_HIGHEST_HARMONIC = 16  # that is taken to be ever the loudest
_LOWEST_HZ, _LEAST_FRAMES, _WIDE_BAND = 20, 3, 4
_JUMP_OCTAVES = math.log2(1.1)
_CLEAN_SNR_DB, _STEADY_SHARE, _JUMP_HOLDS_FRAMES = 25, 0.9, 9


def _usual_range_hz(call: Excerpt, start: int, end: int) -> Band:
    """A fundamental is no higher than its loudest harmonic, and needs a few periods to be seen."""
    power = call.above_noise[call.frames(start, end)]
    peaks_hz = power[power.max(axis=1) >= EDGE * power.max()].argmax(axis=1) * call.bin_hz
    seen_hz = 2 * pitch.PERIODS_IN_A_FRAME * call.rate_hz / (end - start)
    lowest_hz = max(_LOWEST_HZ, seen_hz, float(np.median(peaks_hz)) / _HIGHEST_HARMONIC)
    return lowest_hz, min(call.rate_hz / 2, 1.25 * float(peaks_hz.max()) + call.bin_hz)


def _track(call: Excerpt, samples: Floats) -> pitch.Track | None:
    """A wide range needs long frames, which blur a trill. So a second pass keeps near the first."""
    assert call.extent
    low_hz, high_hz = _usual_range_hz(call, *call.extent)
    rough = pitch.track(samples, call.rate_hz, (low_hz, high_hz))
    if not rough or np.isnan(rough.hertz).all():
        return rough
    low_hz = max(low_hz, float(np.nanquantile(rough.hertz, 0.1)) / 2.2)
    return pitch.track(samples, call.rate_hz, (low_hz, high_hz))


def _jumps(numbers: np.ndarray, hertz: np.ndarray) -> int:
    """Steps of a tenth, within a frame or so, that the glide on neither side explains."""
    octaves = scipy.ndimage.median_filter(np.log2(hertz), _JUMP_HOLDS_FRAMES, mode="nearest")
    reach = pitch.HOPS_IN_A_FRAME
    count, place = 0, 2
    while place + 3 < len(octaves):
        after = min(
            len(octaves) - 3, max(place + 1, int(np.searchsorted(numbers, numbers[place] + reach)))
        )
        hops = numbers[after] - numbers[place]
        glides = [
            (octaves[n + 2] - octaves[n]) / (numbers[n + 2] - numbers[n])
            for n in (place - 2, after)
        ]
        step = abs(octaves[after] - octaves[place]) - 2 * hops * max(map(abs, glides))
        is_jump = hops <= 2 * reach and step > _JUMP_OCTAVES
        count, place = count + is_jump, after + 2 if is_jump else place + 1
    return int(count)


def measure(call: Excerpt, range_hz: Band | None, ceiling_hz: float | None) -> Values:
    if not call.extent:
        return {}
    samples, values = call.heard, dict[str, float]()
    track = pitch.track(samples, call.rate_hz, range_hz) if range_hz else _track(call, samples)
    if not track or len(track.hertz) < _LEAST_FRAMES:
        return {}
    is_voiced, is_clean = ~np.isnan(track.hertz), call.snr_db >= _CLEAN_SNR_DB
    if is_voiced.sum() >= max(_LEAST_FRAMES, len(is_voiced) / 5):
        hertz, share = (
            track.hertz[is_voiced],
            min(float(np.median(track.periodicity[is_voiced])), 0.9999),
        )
        values = {
            "f0_hz": float(np.median(hertz)),
            "f0_min_hz": hertz.min(),
            "f0_max_hz": hertz.max(),
            "harmonicity_db": 10 * math.log10(share / (1 - share)),
        }
        if share >= _STEADY_SHARE:  # Otherwise the track itself jumps.
            values["jumps"] = _jumps(track.numbers[is_voiced], hertz)
    # In a faint call, what does not repeat is the background.
    if is_clean:
        values["aperiodic_share"] = 1 - is_voiced.mean()
    # Noise in a narrow band passes for chaos.
    if is_clean and call.bins.stop > _WIDE_BAND * call.bins.start:
        cycle = call.frame_size / int(call.strongest.argmax())
        values["lyapunov_per_cycle"] = (
            lyapunov_per_sample(call.in_band[slice(*call.extent)]) * cycle
        )
    return values | _formants(call, values.get("f0_hz", 0), ceiling_hz) if is_clean else values


def _formants(call: Excerpt, f0_hz: float, ceiling_hz: float | None) -> Values:
    """A tone, or harmonics as far apart as the resonances, would be taken for them."""
    assert call.extent
    ceiling_hz = min(call.rate_hz / 2, ceiling_hz or USUAL_CEILING_HZ)
    heard = call.above_noise[call.frames(*call.extent), : round(ceiling_hz / call.bin_hz)].any(
        axis=0
    )
    if f0_hz > ceiling_hz / (2 * FORMANTS) or heard.mean() < 0.25:
        return {}
    found = formants_hz(call.samples[slice(*call.extent)], call.rate_hz, ceiling_hz)
    return {
        f"f{number}_hz": float(np.nanmedian(column))
        for number, column in enumerate(() if found is None else found.T[:3], start=1)
        if np.isnan(column).mean() < 0.5
    }
