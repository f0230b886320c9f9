"""Chooses among correlation peaks: those that close around every triangle, and come first."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bittern_tools.location.correlation import Correlations, Floats

MOST_RECEIVERS_USED = 12
_BEAM = 64
_LEAST_PROMINENCE = 4.2  # Sounds that have nothing in common reach about 3.3.
# Where a window holds several calls of a moving animal, their peaks merge and shift a little.
_CLOSING_WIDTHS, _STRICT_WIDTHS = 2.5, 1.0
# An echo as loud as its call also makes a false peak before the true one, of half the height.
_LEAST_EARLIER_SHARE = 0.63
_RIVAL_SHARE, _MOST_READINGS = 0.85, 6


class Arrivals(NamedTuple):
    receivers: list[int]
    times_s: Floats  # only their differences mean anything
    blurs_s: Floats  # a standard deviation for each
    levels_db: Floats


def _support(
    peaks: Correlations,
    placed: Sequence[int],
    times_s: Floats,
    new: int,
    at_s: Floats,
    widths: float,
) -> Floats:
    """Shaped (tries, placed): the height of the peak that each pair has where it should, or 0.
    `times_s` is shaped the same, and `at_s` has the new receiver's time in each try."""
    heights = np.zeros(times_s.shape)
    for place, receiver in enumerate(placed):
        found = peaks.peaks(receiver, new)
        misses_s = np.abs((at_s - times_s[:, place])[:, None] - found.delays_s)
        is_near = misses_s < widths * peaks.width_s
        heights[:, place] = (is_near * found.heights).max(axis=1, initial=0)
    return heights


def _closed_sets(
    peaks: Correlations, anchor: int, others: Sequence[int]
) -> tuple[list[int], Floats, Floats]:
    """The receivers that fit, sets of their times, and the score of each set, the best first."""
    placed, times_s, scores = [anchor], np.zeros((1, 1)), np.zeros(1)
    for new in others:
        delays_s = peaks.peaks(anchor, new).delays_s
        tried_s, at_s = np.repeat(times_s, len(delays_s), axis=0), np.tile(delays_s, len(times_s))
        heights = _support(peaks, placed, tried_s, new, at_s, _CLOSING_WIDTHS)
        totals = np.repeat(scores, len(delays_s)) + heights.sum(axis=1)
        totals += heights[:, 0]  # Only the anchor is sure to hold this very call.
        closed = np.flatnonzero(heights.all(axis=1))
        best = closed[np.argsort(-totals[closed], kind="stable")[:_BEAM]]
        # A receiver that fits only a much worse set did not hear this call.
        if len(best) and totals[best[0]] > scores[0]:
            placed.append(new)
            times_s, scores = np.column_stack([tried_s[best], at_s[best]]), totals[best]
    return placed, times_s, scores


def _first_arrivals(
    peaks: Correlations, placed: list[int], times_s: Floats, echo_s: float
) -> Floats:
    """Any mixture of calls and echoes closes too. So each receiver moves to the earliest time that
    all the others agree on, until none can."""
    times_s = times_s.copy()
    for _ in range(2 * len(placed)):
        before_s = times_s.copy()
        for place, receiver in enumerate(placed):
            others, others_s = placed[:place] + placed[place + 1 :], np.delete(times_s, place)
            at_s = np.r_[times_s[place], others_s[0] + peaks.peaks(others[0], receiver).delays_s]
            heights = _support(
                peaks, others, np.tile(others_s, (len(at_s), 1)), receiver, at_s, _STRICT_WIDTHS
            )
            scores, earlier_s = heights.sum(axis=1), times_s[place] - at_s
            is_first = heights.all(axis=1) & (scores > _LEAST_EARLIER_SHARE * scores.max())
            is_first &= (earlier_s > 2 * peaks.width_s) & (earlier_s < echo_s)
            times_s[place] = at_s[is_first].min(initial=times_s[place])
        if (times_s == before_s).all():
            break
    return times_s


def _refined(peaks: Correlations, placed: list[int], times_s: Floats) -> Arrivals:
    """The times that best fit the nearest peak of every pair."""
    count = len(placed)
    delays_s, blurs_s = np.zeros((count, count)), np.full((count, count), np.inf)
    for one, other in combinations(range(count), 2):
        found = peaks.peaks(placed[one], placed[other])
        nearest = np.abs(found.delays_s - (times_s[other] - times_s[one])).argmin()
        delays_s[one, other], delays_s[other, one] = (
            found.delays_s[nearest],
            -found.delays_s[nearest],
        )
        blurs_s[one, other] = blurs_s[other, one] = peaks.blur_s(found.clarities[nearest])
    fitted_s = delays_s.mean(axis=0)
    unclosed = np.square(delays_s - (fitted_s - fitted_s[:, None])).sum(axis=0) / max(1, count - 2)
    return Arrivals(
        placed, fitted_s, np.sqrt(blurs_s.min(axis=0) ** 2 + 4 * unclosed), peaks.levels_db[placed]
    )


def find_arrivals(peaks: Correlations, anchor: int, count: int, echo_s: float) -> list[Arrivals]:
    """The best reading of a call that the anchor heard, then any that are nearly as good.
    An arrival up to `echo_s` after another is taken for its echo."""
    clarity = {
        other: peaks.peaks(anchor, other).clarities.max(initial=0)
        for other in range(count)
        if other != anchor
    }
    others = sorted(filter(clarity.get, clarity), key=lambda other: -clarity[other])
    placed, sets_s, scores = _closed_sets(peaks, anchor, others[: MOST_RECEIVERS_USED - 1])
    prominences = [peaks.peaks(anchor, other).prominence for other in placed[1:]]
    if not prominences or np.median(prominences) < _LEAST_PROMINENCE:
        return []
    readings: list[Floats] = []
    for times_s in sets_s[scores >= _RIVAL_SHARE * scores[0]][:_MOST_READINGS]:
        first_s = _first_arrivals(peaks, placed, times_s, echo_s)
        if all(np.ptp(first_s - other_s) > 2 * peaks.width_s for other_s in readings):
            readings.append(first_s)
    return [_refined(peaks, placed, times_s) for times_s in readings]
