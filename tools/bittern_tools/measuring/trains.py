"""Separates the click trains of animals that click together, by rhythm alone."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

LONGEST_INTERVAL_S = 3
MOST_TRAINS_AT_ONCE = 8
_LOOK_BACK = 16  # clicks
_JITTER = 0.04  # the usual change from one interval to the next, as a share
_MISSED_CLICK_COST, _LEAST_EVIDENCE, _LEAST_CLICKS = 3, 9, 5

type Doubles = NDArray[np.float64]


def _chains(times_s: Doubles) -> Iterator[list[int]]:
    """The likeliest trains that do not overlap in time.

    A chain's evidence is the log odds that each of its clicks fell where its rhythm foretold, and
    not there by chance. State (n, k) is a chain that ends with clicks n - k - 1 and n.
    """
    count, backs = len(times_s), np.arange(1, _LOOK_BACK + 1)
    evidence, came_from = np.full((count, _LOOK_BACK), -np.inf), np.full((count, _LOOK_BACK), -1)
    periods_s = np.ones((count, _LOOK_BACK))
    places = np.arange(count)
    firsts, lasts = np.maximum(places - 4, 0), np.minimum(places + 4, count - 1)
    rates_hz = (lasts - firsts) / np.maximum(times_s[lasts] - times_s[firsts], 1e-9)
    for click in range(1, count):
        before = click - backs[:click]
        intervals_s = np.maximum(times_s[click] - times_s[before], 1e-9)
        beats = np.where(intervals_s[:, None] > 1.5 * periods_s[before], 2, 1)
        spread_s = _JITTER * periods_s[before] * beats
        misses = np.abs(intervals_s[:, None] - beats * periods_s[before]) / spread_s
        # Over one period there is at least the train's own click.
        chance = 2 * spread_s * np.maximum(rates_hz[click], 1 / periods_s[before])
        totals = evidence[before] - misses - np.log(chance) - _MISSED_CLICK_COST * (beats - 1)
        rows, best = np.arange(len(before)), totals.argmax(axis=1)
        goes_on = totals[rows, best] > 0
        came_from[click, rows] = np.where(goes_on, best, -1)
        periods_s[click, rows] = intervals_s / np.where(goes_on, beats[rows, best], 1)
        evidence[click, rows] = np.where(
            periods_s[click, rows] > LONGEST_INTERVAL_S, -np.inf, np.maximum(totals[rows, best], 0)
        )

    is_taken = np.zeros(count, bool)
    for last in np.argsort(-evidence.max(axis=1), kind="stable").tolist():
        chain, back = [last], int(evidence[last].argmax())
        if evidence[last, back] < _LEAST_EVIDENCE:
            return
        while back >= 0 and not is_taken[chain[-1]]:
            click, back = chain[-1] - back - 1, int(came_from[chain[-1], back])
            chain.append(click)
        if len(chain) >= _LEAST_CLICKS and not is_taken[chain[-1] : last + 1].any():
            is_taken[chain[-1] : last + 1] = True
            yield chain[::-1]


def separate(times_s: Doubles) -> NDArray[np.int64]:
    """Each click's train, numbered from 1 as they begin, or 0 for none. Times are in order."""
    left, trains = np.arange(len(times_s)), list[NDArray[np.intp]]()
    for _ in range(2 * MOST_TRAINS_AT_ONCE):
        if not (found := [left[chain] for chain in _chains(times_s[left])]):
            break
        trains += found
        left = np.setdiff1d(left, np.concatenate(found))
    numbers = np.zeros(len(times_s), np.int64)
    for number, train in enumerate(sorted(trains, key=lambda train: train[0]), start=1):
        numbers[train] = number
    return numbers
