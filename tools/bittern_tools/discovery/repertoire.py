"""The units of a song, as places among the descriptions of its sounds."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from bittern_tools.discovery.clustering import FEWEST_OF_A_UNIT, Sorter, clearest, halved, radius_db
from bittern_tools.discovery.conjugate import Doubles, Frames, Integers
from bittern_tools.discovery.segments import Likeness

NO_UNIT = -1
_MOST_SORTED = 2500
_FURTHEST_RADII, _LOOSE_RADII = 2.5, 1.6
_LEAST_RADIUS_DB = 1
_LEAST_PATTERN_DB, _LEAST_PATTERN_RATIO, _FAINT_PATTERN_RATIO = 1.4, 1.2, 0.55
_STEADY_LENGTH, _COMMON = 0.12, 8


def _some(points: Frames, seed: int) -> Frames:
    """Each once, since a copied file would otherwise make a tight cluster of every sound."""
    distinct = np.unique(points, axis=0)
    if len(distinct) >= FEWEST_OF_A_UNIT:
        points = distinct
    return np.random.default_rng(seed).permutation(points)[:_MOST_SORTED]


def _is_unit(group: Frames, is_among_song: bool) -> bool:
    """Where there is plainly song, a hoarse note has the benefit of the doubt."""
    pattern_db, pattern_ratio, length_spread = Likeness.of(group)
    has_pattern, is_repeated = pattern_db > _LEAST_PATTERN_DB, pattern_ratio > _LEAST_PATTERN_RATIO
    is_common = len(group) >= _COMMON
    if is_among_song:
        is_timed = is_common and length_spread < _STEADY_LENGTH
        return is_timed or is_repeated or (has_pattern and pattern_ratio > _FAINT_PATTERN_RATIO)
    return is_repeated and (has_pattern or is_common)


def _large(groups: list[Frames]) -> list[Frames]:
    return [group for group in groups if len(group) >= FEWEST_OF_A_UNIT]


def _usual_radius_db(groups: list[Frames]) -> float:
    return max(_LEAST_RADIUS_DB, float(np.median([radius_db(each) for each in groups] or 0)))


class Repertoire(NamedTuple):
    centres: Frames
    reaches: Doubles  # A sound that is further from its nearest unit is of none.

    @classmethod
    def learn(cls, points: Frames, sorter: Sorter, seed: int, are_clips: bool) -> Self:
        """Clips were chosen by somebody, so they are noise only if nothing at all is shared."""
        groups, is_plain = clearest(sorter, _some(points, seed), seed)
        groups = _large(groups)
        if is_plain:
            groups = list(_with_rare_units(groups, points, sorter, seed))
        if not are_clips:
            groups = [group for group in groups if _is_unit(group, is_plain)]
        elif all(Likeness.of(group).pattern_ratio < _FAINT_PATTERN_RATIO for group in groups):
            groups = []
        return cls.of(groups)

    @classmethod
    def of(cls, groups: list[Frames]) -> Self:
        radii_db = np.maximum([radius_db(each) for each in groups], _usual_radius_db(groups))
        return cls(np.array([each.mean(axis=0) for each in groups]), _FURTHEST_RADII * radii_db)

    def assign(self, points: Frames) -> tuple[Integers, Doubles]:
        """Each sound's unit, and its distance from that."""
        if not len(self.centres):
            return np.full(len(points), NO_UNIT), np.zeros(len(points))
        distances = cdist(points, self.centres)
        nearest, least = distances.argmin(axis=1), distances.min(axis=1)
        return np.where(least <= self.reaches[nearest], nearest, NO_UNIT), least


def _with_rare_units(
    groups: list[Frames], points: Frames, sorter: Sorter, seed: int
) -> Iterator[Frames]:
    """A mean silhouette hardly notices a rare unit, or two that are alike. So each group is tried
    by itself, and the sounds that fit none are sorted again."""
    loosest_db = _LOOSE_RADII * _usual_radius_db(groups)
    groups = _large([part for group in groups for part in halved(group)])
    yield from groups
    strays = points[Repertoire.of(groups).assign(points)[0] == NO_UNIT]
    for part in _large(clearest(sorter, _some(strays, seed), seed).groups):
        if radius_db(part) <= loosest_db:
            yield part
