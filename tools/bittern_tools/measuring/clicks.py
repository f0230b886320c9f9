"""One click's pulses and spectral peaks, and the rhythm of a channel's clicks."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy

from bittern.native import Floats
from bittern_tools.measuring import gabor
from bittern_tools.measuring.excerpt import Excerpt, Values, vertex
from bittern_tools.measuring.ranging import Reference
from bittern_tools.measuring.trains import LONGEST_INTERVAL_S, separate

COLUMNS = (
    "ici_s",
    "train",
    "train_ici_s",
    "ipi_s",
    "peak_1_hz",
    "peak_2_hz",
    "peak_3_hz",
    "range_m",
)
DELAY = "delay_s"  # of the click, from the start of its mark
LONGEST_CLICK_S = 0.1
CONTEXT_S = 0.025
_IPI_S = (0.0015, 0.01)  # from a young sperm whale to the largest
_PULSE_S, _LEAST_PULSE_SAMPLES = 0.0007, 24  # on each side of its peak
_LEAST_CREST = 6  # over the noise's deviation
_PULSE_SNR_DB, _PULSE_PROMINENCE_DB, _UNEVENNESS = 8, 5, 0.3
_PEAK_PROMINENCE_DB, _PEAK_DROP_DB, _PEAK_SNR = 3, 20, 10
_MEDIAN_OF_UNIT_NOISE = 0.6745


def _inter_pulse_s(samples: Floats, peak: int, reach: int, rate_hz: int) -> float:
    """From the second pulse to the third, which are the cleanest. A plain echo has no third."""
    envelope = np.abs(scipy.signal.hilbert(samples)).astype(float) ** 2
    level_db = 10 * np.log10(scipy.ndimage.gaussian_filter1d(envelope, reach / 3) + 1e-30)
    shortest, longest = (each * rate_hz for each in _IPI_S)
    later_db, noise_db = level_db[peak : peak + round(2.3 * longest)], np.quantile(level_db, 0.25)
    places, _ = scipy.signal.find_peaks(
        later_db, noise_db + _PULSE_SNR_DB, prominence=_PULSE_PROMINENCE_DB
    )
    pairs = [
        (second, third)
        for second, third in pairwise(places.tolist())
        if shortest <= third - second <= longest and abs(2 * second - third) < _UNEVENNESS * second
        if later_db[third] < later_db[second]
    ]
    if not pairs:
        return math.nan
    second, third = (at + vertex(later_db[at - 1 : at + 2])[0] for at in pairs[-1])
    return float(third - second) / rate_hz


def _peaks_hz(call: Excerpt, pulse: Floats) -> list[float]:
    """The strongest three, in order of frequency."""
    low_hz, high_hz = (
        max(call.bins.start * call.bin_hz, 2 * call.rate_hz / len(pulse)),
        call.bins.stop * call.bin_hz,
    )
    if high_hz < 1.2 * low_hz:
        return []
    hertz = gabor.centres_hz(low_hz, high_hz)
    padded = np.pad(pulse, 4 * len(pulse))
    # For each hertz of its filter's width, or the highest scales would always be the strongest.
    density = np.concatenate(list(gabor.scalogram(padded, call.rate_hz, hertz, 1))) / hertz
    noise = np.interp(hertz, np.arange(len(call.noise)) * call.bin_hz, call.noise) / call.bin_hz
    noise *= gabor.NOISE_WIDTH * len(pulse) / len(padded)
    level_db = 10 * np.log10(density + 1e-30)
    peaks, _ = scipy.signal.find_peaks(
        level_db, level_db.max() - _PEAK_DROP_DB, prominence=_PEAK_PROMINENCE_DB
    )
    peaks = peaks[density[peaks] > _PEAK_SNR * noise[peaks]]
    peaks = np.sort(peaks[np.argsort(-level_db[peaks])[:3]])
    offsets, _ = vertex(level_db[peaks[:, None] + [-1, 0, 1]])
    return list(hertz[peaks] * 2 ** (offsets / gabor.SCALES_PER_OCTAVE))


def measure(call: Excerpt, reference: Reference | None) -> Values:
    samples = call.in_band
    reach = max(_LEAST_PULSE_SAMPLES, round(_PULSE_S * call.rate_hz))
    first, end = max(reach, call.start - reach), min(len(samples) - reach, call.end + reach)
    if first >= end:
        return {}
    peak = first + int(np.abs(samples[first:end]).argmax())
    if abs(samples[peak]) <= _LEAST_CREST * np.median(np.abs(samples)) / _MEDIAN_OF_UNIT_NOISE:
        return {}
    window = scipy.signal.windows.tukey(2 * reach).astype(np.float32)
    pulse = samples[peak - reach : peak + reach] * window
    values = {f"peak_{n}_hz": hertz for n, hertz in enumerate(_peaks_hz(call, pulse), start=1)}
    energy = np.square(pulse, dtype=float)
    centre = peak - reach + energy @ np.arange(len(pulse)) / energy.sum()
    values[DELAY] = (centre - call.start) / call.rate_hz
    values["ipi_s"] = _inter_pulse_s(samples, peak, reach, call.rate_hz)
    if reference:
        hertz = scipy.fft.rfftfreq(4 * len(pulse), 1 / call.rate_hz)
        power = np.abs(scipy.fft.rfft(pulse, 4 * len(pulse))).astype(float) ** 2
        noise = np.interp(hertz, np.arange(len(call.noise)) * call.bin_hz, call.noise)
        noise *= call.frame_size / 2 * np.square(window).sum()
        values["range_m"] = reference.range_m(hertz, power, noise)
    return values


def rhythm(starts_s: Sequence[float]) -> list[Values]:
    """Of one channel's clicks, in order."""
    latest_s, rows = dict[int, float](), []
    trains = separate(np.array(starts_s)).tolist()
    for start_s, before_s, train in zip(starts_s, [-math.inf, *starts_s], trains, strict=False):
        values = {"ici_s": start_s - before_s} if start_s - before_s <= LONGEST_INTERVAL_S else {}
        if train:
            values |= {"train": train, "train_ici_s": start_s - latest_s.get(train, math.nan)}
            latest_s[train] = start_s
        rows.append(values)
    return rows
