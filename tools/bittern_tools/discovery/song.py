"""The units that were found, and the order in which they are sung."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern_tools.discovery.clustering import FEWEST_OF_A_UNIT
from bittern_tools.discovery.conjugate import Doubles
from bittern_tools.discovery.repertoire import NO_UNIT
from bittern_tools.discovery.scale import Scale, Source

#: `oddness` is the distance from its unit's centre.
SOUND = np.dtype(
    [
        ("source", np.int32),
        ("start_s", float),
        ("end_s", float),
        ("unit", np.int16),
        ("oddness", np.float32),
    ]
)
type Sounds = NDArray[Any]

#: The label of a sound that is like no unit. Training takes it for background.
OTHER = "other"

_BOUT_GAP_PERIODS = 4  # A bout ends at a pause of this many times the usual interval.
_LONGEST_PHRASE, _MOST_PHRASES, _MOST_UNITS_PHRASED = 14, 10, 20_000


class Unit(NamedTuple):
    name: str
    sung: int
    duration_s: float  # these are medians
    gap_s: float | None  # after it, within a bout


class Phrase(NamedTuple):
    units: tuple[int, ...]
    repeats: tuple[bool, ...]  # whether each is usually sung several times over
    sung: int


@dataclass(frozen=True)
class Song:
    sources: list[Source]
    scale: Scale
    names: list[str]
    sounds: Sounds  # in order
    learnt: str  # a phrase that says by what

    @cached_property
    def known(self) -> Sounds:
        return np.asarray(self.sounds[self.sounds["unit"] != NO_UNIT])

    @cached_property
    def gaps_s(self) -> Doubles:
        """From each known sound to the next, or NaN where a bout ends. Between clips, 0."""
        known = self.known
        if self.scale.are_clips:
            return np.append(np.zeros(len(known)), np.nan)[1:]
        gaps_s = np.append(known["start_s"], np.nan)[1:] - known["end_s"]
        gaps_s[:-1][np.diff(known["source"]) != 0] = np.nan
        periods_s = (gaps_s + known["end_s"] - known["start_s"])[~np.isnan(gaps_s)]
        gaps_s[gaps_s > _BOUT_GAP_PERIODS * np.median(periods_s if len(periods_s) else 0)] = np.nan
        return np.asarray(gaps_s)

    @cached_property
    def units(self) -> list[Unit]:
        units = []
        for number, name in enumerate(self.names):
            is_own = self.known["unit"] == number
            own, gaps_s = self.known[is_own], self.gaps_s[is_own & (self.gaps_s > 0)]
            gap_s = float(np.median(gaps_s)) if len(gaps_s) else None
            units.append(
                Unit(name, len(own), float(np.median(own["end_s"] - own["start_s"])), gap_s)
            )
        return units

    @cached_property
    def transitions(self) -> NDArray[np.intp]:
        """How often a row's unit is followed by a column's. The last of each is a pause."""
        pause, units, ends = len(self.names), self.known["unit"], np.isnan(self.gaps_s)
        counts = np.zeros((pause + 1, pause + 1), np.intp)
        np.add.at(counts, (units, np.where(ends, pause, np.roll(units, -1))), 1)
        np.add.at(counts[pause], units[np.roll(ends, 1)], 1)
        return counts

    def phrases(self) -> Iterator[Phrase]:
        """The run of units that makes up most of the song, then most of the rest, and so on.
        A unit that is sung several times over counts once."""
        units = self.known["unit"][:_MOST_UNITS_PHRASED].tolist()
        ends = np.flatnonzero(np.isnan(self.gaps_s[: len(units)])) + 1
        bouts = [
            [(unit, len(list(repeats))) for unit, repeats in groupby(units[first:end])]
            for first, end in zip([0, *ends], [*ends, None], strict=True)
        ]
        for _ in range(_MOST_PHRASES):
            counts = Counter(run for bout in bouts for run in _runs([unit for unit, _ in bout]))
            common = [run for run, count in counts.items() if count >= FEWEST_OF_A_UNIT]
            if not common:
                return
            best = max(common, key=lambda run: counts[run] * (len(run) - 1))
            bouts, found = _without(bouts, best)
            yield Phrase(best, tuple((np.median(found, axis=0) > 1).tolist()), len(found))

    def spelt(self, phrase: Phrase) -> str:
        return " ".join(
            self.names[unit] + "+" * more for unit, more in zip(*phrase[:2], strict=True)
        )


def _runs(units: list[int]) -> Iterator[tuple[int, ...]]:
    """Each stops before it comes round to its first unit again, so it cannot overlap itself."""
    for first, unit in enumerate(units):
        for last in range(first + 1, min(len(units), first + _LONGEST_PHRASE)):
            if units[last] == unit:
                break
            yield tuple(units[first : last + 1])


type _Bouts = list[list[tuple[int, int]]]


def _without(bouts: _Bouts, run: tuple[int, ...]) -> tuple[_Bouts, list[list[int]]]:
    """What is left around each singing of the run, and how often it repeated each unit."""
    rest, found = [], []
    for bout in bouts:
        units, since = [unit for unit, _ in bout], 0
        for first in range(len(bout)):
            if tuple(units[first : first + len(run)]) == run:
                rest.append(bout[since:first])
                since = first + len(run)
                found.append([repeats for _, repeats in bout[first:since]])
        rest.append(bout[since:])
    return rest, found
