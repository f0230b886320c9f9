"""Links positions that one animal could have reached in time."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from bittern_tools.location.correlation import Floats
from bittern_tools.location.geometry import Fix, Medium

_REMEMBERED_FIXES = 4
_SURE_S = 1


def choose_fixes(times_s: Sequence[float], choices: Sequence[list[Fix]]) -> list[Fix | None]:
    """Where a call fits two positions, the one nearer to a sure one just before or after."""
    chosen = [list(fixes) for fixes in choices]
    for places in (range(len(chosen)), reversed(range(len(chosen)))):
        sure: tuple[float, Fix] | None = None
        for place in places:
            if len(fixes := chosen[place]) > 1 and sure and abs(times_s[place] - sure[0]) < _SURE_S:
                misses_m = [np.linalg.norm(fix.position_m - sure[1].position_m) for fix in fixes]
                fixes[:] = [fixes[np.argmin(misses_m)]]
            if len(fixes) == 1:
                sure = times_s[place], fixes[0]
    return [fixes[0] if fixes else None for fixes in chosen]


class _Track(Struct):
    number: int
    fixes: deque[tuple[float, Fix]]

    def expected_m(self, time_s: float) -> Floats:
        """If it keeps its course, for no longer than it has been seen to."""
        (first_s, first), (last_s, last) = self.fixes[0], self.fixes[-1]
        travel_m = last.position_m - first.position_m
        if np.linalg.norm(travel_m) <= max(first.error_m, last.error_m):
            return last.position_m
        return last.position_m + travel_m * min(1, (time_s - last_s) / max(last_s - first_s, 1e-6))


class Tracks:
    """Takes positions in order of time."""

    def __init__(self, medium: Medium, first_number: int = 1) -> None:
        self._fastest_m_s, self._longest_gap_s = (10, 30) if medium.is_water else (20, 2)
        self._live: list[_Track] = []
        self.next_number = first_number

    def could_take(self, time_s: float, fix: Fix) -> bool:
        return bool(self._within_reach(time_s, fix))

    def add(self, time_s: float, fix: Fix) -> int:
        if reachable := self._within_reach(time_s, fix):
            track = min(
                reachable, key=lambda each: np.linalg.norm(each.expected_m(time_s) - fix.position_m)
            )
        else:
            track = _Track(self.next_number, deque(maxlen=_REMEMBERED_FIXES))
            self.next_number += 1
        track.fixes.append((time_s, fix))
        self._live = [*(each for each in self._live if each is not track), track]
        return track.number

    def _forget(self, time_s: float) -> None:
        self._live = [t for t in self._live if time_s - t.fixes[-1][0] <= self._longest_gap_s]

    def _within_reach(self, time_s: float, fix: Fix) -> list[_Track]:
        self._forget(time_s)
        return [
            track
            for track in self._live
            for last_s, last in [track.fixes[-1]]
            if np.linalg.norm(fix.position_m - last.position_m)
            <= self._fastest_m_s * (time_s - last_s) + 2 * min(fix.error_m, last.error_m)
        ]
