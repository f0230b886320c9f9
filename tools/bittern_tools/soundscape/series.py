"""One channel of one recorder, summed up in memory that does not grow with its length."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.core.levels import third_octaves
from bittern.native import decibels
from bittern_tools.soundscape.indices import BINS, Indices
from bittern_tools.soundscape.intervals import Interval

SILENCE_DB = -149
_MOST_COLUMNS = 2000
# Each divides the next, and a day.
_WIDTHS_S = (1, 2, 4, 12, 60, 120, 240, 1200, 3600, 7200, 14_400, 43_200, 86_400)
_STEPS_PER_DB, _STEPS = 10, 2000
_INDICES = len(Indices._fields)
_EPOCH_ORDINAL = 719_163
_DAY_S = 86_400

type Doubles = NDArray[np.float64]


class Columns(NamedTuple):
    """Means over equal steps of time, of which only those with audio are listed."""

    numbers: NDArray[np.int64]
    width_s: float
    band_power: Doubles
    indices: Doubles
    density: Doubles


class Series:
    def __init__(self, first: Interval) -> None:
        self.recorder, self.channel, self.rate_hz = first.recorder, first.channel, first.rate_hz
        self.is_dated, self.bands = bool(first.time), third_octaves(first.rate_hz)
        self.audio_s = 0.0
        self._width_s = next(
            width_s for width_s in _WIDTHS_S if width_s >= round(first.end_s - first.start_s)
        )
        # The sums, over their weights, of each column and of each hour of the day.
        self._columns: dict[int, Doubles] = {}
        self._hours = np.zeros((24, 2, _INDICES))
        self._first_s, self._last_s = math.inf, -math.inf
        self._counts = np.zeros((len(self.bands) + 1, _STEPS), np.int64)
        self._power = np.zeros(len(self.bands) + 1)

    def add(self, interval: Interval) -> None:
        """Files with no time are laid end to end."""
        at_s = self.audio_s
        if time := interval.time:
            clock_s = 3600 * time.hour + 60 * time.minute + time.second
            at_s = (time.toordinal() - _EPOCH_ORDINAL) * _DAY_S + clock_s
        self.audio_s += interval.audio_s
        power = interval.power[
            interval.power.sum(axis=1) > 10 ** (SILENCE_DB / 10) * len(self.bands)
        ]
        self._add_frames(np.c_[power.sum(axis=1), power])

        values = np.full(len(self.bands) + _INDICES + BINS, np.nan)
        bands, indices, density = self._split(values)
        if len(power):
            bands[:] = power.mean(axis=0)
        if interval.indices and interval.density is not None:
            indices[:], density[:] = interval.indices, interval.density
        weighted = interval.audio_s * np.stack([np.nan_to_num(values), ~np.isnan(values)])
        self._hours[int(at_s % _DAY_S // 3600)] += self._split(weighted)[1]

        self._first_s, self._last_s = min(self._first_s, at_s), max(self._last_s, at_s)
        while self._last_s - self._first_s > _MOST_COLUMNS * self._width_s:
            self._coarsen()
        number = int((at_s + interval.audio_s / 2) // self._width_s)
        self._columns[number] = self._columns.get(number, 0) + weighted

    def _split(self, values: Doubles) -> list[Doubles]:
        return np.split(values, [len(self.bands), len(self.bands) + _INDICES], axis=-1)

    def _add_frames(self, power: NDArray[np.float32]) -> None:
        steps = np.rint((decibels(power) - SILENCE_DB) * _STEPS_PER_DB).clip(0, _STEPS - 1)
        np.add.at(self._counts, (np.arange(power.shape[1]), steps.astype(int)), 1)
        self._power += power.sum(axis=0)

    def _coarsen(self) -> None:
        factor = next((each // self._width_s for each in _WIDTHS_S if each > self._width_s), 2)
        finer, self._columns, self._width_s = self._columns, {}, factor * self._width_s
        for number, weighted in finer.items():
            self._columns[number // factor] = self._columns.get(number // factor, 0) + weighted

    def columns(self) -> Columns:
        """Wide enough that a recorder's pauses between files do not show as stripes."""
        while len(steps := np.diff(sorted(self._columns))) > 8 and (steps > 1).mean() > 0.4:
            self._coarsen()
        numbers = sorted(self._columns)
        means = _means(np.array([self._columns[number] for number in numbers]))
        return Columns(np.array(numbers), self._width_s, *self._split(means))

    def indices_by_hour(self) -> Doubles:
        return _means(self._hours)

    @property
    def frames(self) -> int:
        return int(self._counts[0].sum())

    def mean_db(self) -> Doubles:
        """Of all the bands together, and then of each."""
        return decibels(self._power / self.frames).astype(float)

    def percentile_db(self, percent: float) -> Doubles:
        below = self._counts.cumsum(axis=1) < percent / 100 * self.frames
        level_db: Doubles = SILENCE_DB + below.sum(axis=1) / _STEPS_PER_DB
        return level_db


def _means(weighted: Doubles) -> Doubles:
    sums, weights = weighted[:, 0], weighted[:, 1]
    means: Doubles = np.divide(sums, weights, np.full_like(sums, np.nan), where=weights > 0)
    return means
