"""A first look at the audio: its band, how long its sounds are, and if they are already cut."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal

from bittern.errors import AudioError, BitternError
from bittern.native import Filterbank, decibels
from bittern_tools.discovery.conjugate import Frames
from bittern_tools.discovery.segments import runs
from bittern_tools.whole_files import read_excerpt

_EXCERPTS, _EXCERPT_SAMPLES = 48, 2**20
_BANDS = 64
_TOP_SHARE, _BOTTOM_SHARE = 0.47, 0.002  # of the rate
_LEAST_RISE_DB = 3  # of a band's mean over its median; noise gives half of this at most
_SHARE_OF_THE_CLEAREST = 0.3
_FRAMES_IN_A_UNIT = 20
_USUAL_UNIT_S = 0.08
_FEWEST_CLIPS, _LONGEST_CLIP_S = 8, 10
_DEEP_DIP_DB = 12


class Source(NamedTuple):
    """An audio file, by its header."""

    path: str
    rate_hz: int
    length_s: float
    time_expansion: int


class Scale(NamedTuple):
    low_hz: float
    high_hz: float
    hop_s: float
    are_clips: bool  # each file is one unit


class Wishes(NamedTuple):
    band_hz: tuple[float, float] | None = None
    unit_s: float | None = None
    are_clips: bool | None = None


class _Excerpt(NamedTuple):
    power: Frames
    hop_s: float


def _excerpts(sources: Sequence[Source], low_hz: float, high_hz: float) -> list[_Excerpt]:
    """Evenly spread through all the audio."""
    ends_s = np.cumsum([source.length_s for source in sources])
    length_s = _EXCERPT_SAMPLES / min(source.rate_hz for source in sources)
    places = set()
    for time_s in ends_s[-1] * (np.arange(_EXCERPTS) + 0.5) / _EXCERPTS:
        number = int(np.searchsorted(ends_s, time_s))
        places.add((number, int((time_s - ends_s[number] + sources[number].length_s) / length_s)))
    excerpts = []
    for number, part in sorted(places):
        path, rate_hz, whole_s, _ = sources[number]
        size = 512 if rate_hz > 20_000 else 256
        with suppress(AudioError):  # It is named when it is read whole.
            samples, _ = read_excerpt(path, part * length_s, min(whole_s, (part + 1) * length_s))
            bank = Filterbank(rate_hz, size, size // 4, _BANDS, low_hz, high_hz, shape="mel")
            if len(power := bank(samples - samples.mean())):
                smooth = scipy.ndimage.uniform_filter1d(power, 4, axis=0)
                excerpts.append(_Excerpt(np.maximum(smooth, 1e-15), size / 4 / rate_hz))
    return excerpts


def _height_db(power: Frames) -> Frames:
    return decibels((power / np.percentile(power, 10, axis=0)).mean(axis=1))


def _unit_s(excerpts: Sequence[_Excerpt]) -> float:
    """A quarter of the loud time is in shorter sounds. A few long notes must not decide it."""
    lengths_s = [np.empty(0)]
    for excerpt in excerpts:
        height_db = _height_db(excerpt.power)
        quiet_db, loud_db = np.percentile(height_db, [10, 99])
        if loud_db > quiet_db + 2 * _LEAST_RISE_DB:
            # A faint sound flickers, so each is followed down to a lower level than finds it.
            sounds = runs(height_db > quiet_db + (loud_db - quiet_db) / 4)
            is_loud = np.maximum.reduceat(height_db, sounds[:, 0]) > (quiet_db + loud_db) / 2
            lengths_s.append(np.diff(sounds[is_loud])[:, 0] * excerpt.hop_s)
    every_s = np.sort(np.concatenate(lengths_s))
    if not len(every_s):
        return _USUAL_UNIT_S
    weights = np.cumsum(every_s)
    return float(every_s[np.searchsorted(weights, weights[-1] / 4)])


def _look_cut(sources: Sequence[Source], powers: Sequence[Frames]) -> bool:
    """Many short files of different lengths, most of them filled by a single sound."""
    lengths_s = np.array([source.length_s for source in sources])
    if len(sources) < _FEWEST_CLIPS or np.quantile(lengths_s, 0.9) > _LONGEST_CLIP_S:
        return False

    def is_filled(power: Frames) -> bool:
        height_db = _height_db(power)
        dips, _ = scipy.signal.find_peaks(-height_db, prominence=_DEEP_DIP_DB)
        return len(dips) <= 1 and bool(np.mean(height_db > height_db.max() / 2) > 0.3)

    is_varied = len(set(lengths_s)) > len(sources) / 4
    return is_varied and sum(map(is_filled, powers)) > len(powers) / 2


def choose_scale(sources: Sequence[Source], wishes: Wishes) -> Scale:
    """Files may differ in rate: the band is one that they all hold."""
    slowest = min(sources, key=lambda source: source.rate_hz)
    top_hz = _TOP_SHARE * slowest.rate_hz
    low_hz, high_hz = wishes.band_hz or (_BOTTOM_SHARE * slowest.rate_hz, top_hz)
    if not 0 <= low_hz < min(high_hz, top_hz):
        raise BitternError(
            f"The band must run from a low frequency to a higher one, and {slowest.path} holds "
            f"little above {top_hz:.0f} Hz."
        )
    high_hz = min(high_hz, top_hz)
    excerpts = _excerpts(sources, low_hz, high_hz)
    if not excerpts:
        return Scale(low_hz, high_hz, _USUAL_UNIT_S / _FRAMES_IN_A_UNIT, False)

    powers = [each.power for each in excerpts]
    are_clips = _look_cut(sources, powers) if wishes.are_clips is None else wishes.are_clips
    rises_db = decibels(np.mean([p.mean(axis=0) / np.median(p, axis=0) for p in powers], axis=0))
    active = rises_db >= max(
        _LEAST_RISE_DB, _SHARE_OF_THE_CLEAREST * min(float(rises_db.max()), 20)
    )
    if wishes.band_hz or not active.any() or are_clips:
        active[:] = True
    else:
        edges_hz = 700 * np.expm1(
            np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), _BANDS + 2)
        )
        first, last = np.flatnonzero(active)[[0, -1]]
        low_hz, high_hz = (
            float(edges_hz[max(0, first - 2)]),
            float(edges_hz[min(last + 4, _BANDS + 1)]),
        )

    if wishes.unit_s:
        unit_s = wishes.unit_s
    elif are_clips:
        unit_s = float(np.median([source.length_s for source in sources])) / 2
    else:
        unit_s = _unit_s([each._replace(power=each.power[:, active]) for each in excerpts])
    fastest_hz = max(source.rate_hz for source in sources)
    hop_s = np.clip(
        unit_s / _FRAMES_IN_A_UNIT, 32 / slowest.rate_hz, min(0.05, 10_000 / fastest_hz)
    )
    return Scale(low_hz, min(high_hz, top_hz), float(hop_s), are_clips)
