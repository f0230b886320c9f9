"""A first look at the training audio, from which its model's rate, band and window are chosen."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from bittern.card import Features
from bittern.native import Filterbank, decibels
from bittern_tools.labels.recording import Recording
from bittern_tools.whole_files import loudest, read_channels

WINDOW_FRAMES = 128
_LOWEST_RATE_HZ = 2000
# Up to here the resampler is flat, so the model hears audio of any higher rate alike.
_TOP_SHARE = 0.44
_BOTTOM_SHARE = 1 / 220

_OCTAVES_HZ = 2.0 ** np.arange(4, 18)  # the foot of each; it is measured in two halves
_EDGES_HZ = np.r_[np.outer(_OCTAVES_HZ, [1, 1.5]).ravel(), 2 * _OCTAVES_HZ[-1]]
_BINS_PER_OCTAVE = 32
_FLUTTER_DB = 3.5  # how far plain noise rises in a band of that many bins
_CLEAR_RISE_DB = 5
_SHARE_OF_THE_CLEAREST = 0.3
_CROWDED_SHARE, _SHORTEST_SHARE = 0.3, 0.075
_MARGIN = 2  # for overtones, and for other individuals


class Surveyed(NamedTuple):
    recording: Recording
    rate_hz: int
    length_s: float
    digest: str  # of its samples
    #: For each label, or "" in background, how far each band rises. NaN where there is no band.
    rises_db: dict[str, NDArray[np.float64]]


def survey(recording: Recording) -> Surveyed:
    channels, rate_hz = read_channels(recording.path)
    samples = loudest(channels)
    rises_db = {label: np.full(len(_EDGES_HZ) - 1, np.nan) for label in recording.labels or [""]}
    for octave, low_hz in enumerate(_OCTAVES_HZ[rate_hz / 2 > 1.1 * _OCTAVES_HZ]):
        size = int(np.clip(2 ** round(math.log2(_BINS_PER_OCTAVE * rate_hz / low_hz)), 32, 32768))
        # Short frames are spaced out, so that a long file's top octaves take no more memory.
        hop = min(32768, max(size // 2, len(samples) >> 19))
        top_hz = min(2 * low_hz, rate_hz / 2)
        level_db = decibels(Filterbank(rate_hz, size, hop, 2, low_hz, top_hz)(samples))
        if len(level_db) < 4:
            continue
        level_db -= np.median(level_db, axis=0)
        for label, rise_db in rises_db.items():
            during = np.full(len(level_db), not recording.calls_of(label))
            for call in recording.calls_of(label):
                first = max(0, math.ceil((call.start_s * rate_hz - size) / hop))
                during[first : int(call.end_s * rate_hz / hop) + 1] = True
            if during.any():
                rise_db[2 * octave :][:2] = np.quantile(level_db[during], 0.99, axis=0)
    digest = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(channels).data)
    return Surveyed(recording, rate_hz, len(samples) / rate_hz, digest, rises_db)


def _typical_db(rises_db: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    known = (column[~np.isnan(column)] for column in np.transpose(rises_db))
    return np.array([np.median(column) if len(column) else 0 for column in known])


def _band_hz(
    label: str, holding: Sequence[Surveyed], background_db: NDArray[np.float64]
) -> tuple[float, float]:
    """Where a class is heard. For one that is steady or faint, that could be anywhere."""
    drawn = [call.band_hz for each in holding for call in each.recording.calls_of(label)]
    if drawn and all(drawn):
        lows_hz, highs_hz = np.array(drawn).T
        return float(np.quantile(lows_hz, 0.05)) / 1.4, float(np.quantile(highs_hz, 0.95)) * 1.4
    excess_db = _typical_db([each.rises_db[label] for each in holding]) - background_db
    if excess_db.max() < _CLEAR_RISE_DB:
        return 0, math.inf
    active = np.flatnonzero(excess_db >= _SHARE_OF_THE_CLEAREST * excess_db.max())
    return _EDGES_HZ[active[0]] / _MARGIN, _EDGES_HZ[active[-1] + 1] * _MARGIN


def _are_crowded(labelled: Sequence[Surveyed], usual_s: float) -> bool:
    """Whether, as in a song, the usual window would hold several classes at almost any time."""
    changes = [
        one.label != other.label and other.start_s - one.start_s < usual_s / 4
        for each in labelled
        for one, other in pairwise(each.recording.calls)
    ]
    return sum(changes) > _CROWDED_SHARE * sum(len(each.recording.calls) for each in labelled)


def _window_s(labelled: Sequence[Surveyed], usual_s: float) -> float:
    """Long enough for a call. Where calls are not timed, a longer one is likelier to hold one."""
    calls_s, clips_s = [], []
    for each in labelled:
        for label in each.recording.labels:
            if calls := each.recording.calls_of(label):
                calls_s.append(np.median([call.end_s - call.start_s for call in calls]))
            else:
                clips_s.append(each.length_s)
    if len(calls_s) >= len(clips_s):
        if _are_crowded(labelled, usual_s):
            return float(np.clip(1.5 * np.median(calls_s), _SHORTEST_SHARE * usual_s, usual_s))
        return float(np.clip(2 * np.median(calls_s), usual_s, 4 * usual_s))
    return float(np.clip(0.9 * np.median(clips_s), usual_s / 2, 2.5 * usual_s))


def choose_features(labelled: Sequence[Surveyed]) -> Features:
    by_label: defaultdict[str, list[Surveyed]] = defaultdict(list)
    for each in labelled:
        for label in each.rises_db:
            by_label[label].append(each)
    empty = [each.rises_db[""] for each in by_label.pop("", ())]
    background_db = np.maximum(_FLUTTER_DB, _typical_db(empty or [np.zeros(len(_EDGES_HZ) - 1)]))
    bands_hz = [_band_hz(label, holding, background_db) for label, holding in by_label.items()]
    low_hz, high_hz = min(low for low, _ in bands_hz), max(high for _, high in bands_hz)

    rate_hz = max(median_low(each.rate_hz for each in holding) for holding in by_label.values())
    while rate_hz // 2 >= max(_LOWEST_RATE_HZ, high_hz / _TOP_SHARE):
        rate_hz //= 2
    usual_s = WINDOW_FRAMES * min(0.01, 512 / rate_hz)
    hop = round(_window_s(labelled, usual_s) * rate_hz / WINDOW_FRAMES)
    frame_size = int(np.clip(2 ** round(math.log2(2.3 * hop)), 256, 4096))
    return Features(
        sample_rate_hz=rate_hz,
        frame_size=frame_size,
        hop=hop,
        bands=min(80, frame_size // 4),
        low_hz=round(float(np.clip(low_hz, _BOTTOM_SHARE * rate_hz, _TOP_SHARE * rate_hz / 6))),
        high_hz=round(_TOP_SHARE * rate_hz),
        window_frames=WINDOW_FRAMES,
    )
