"""What the pages ask of the catalogues: counts by hour, a queue to review, and precision."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from bittern_tools.review.catalogue import (
    SCORE_BINS,
    SCORE_EDGES,
    STEP_DB,
    UNDATED,
    VERDICTS,
    Catalogue,
    Indices,
    Kind,
)
from bittern_tools.review.hours import EPOCH

QUEUE_LENGTH = 20
_LONGEST_PAUSE_SHOWN_DAYS = 31
_RIGHT, _WRONG = VERDICTS.index("right"), VERDICTS.index("wrong")
_Z_95 = 1.959964
_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Query(Struct, frozen=True):
    site: _Count | None = None
    source: str | None = None  # with the label; or else every label, or failing that every detector
    label: str = ""
    min_score: float = -math.inf
    hour: Annotated[int, Meta(gt=-(2**31), lt=2**31)] | None = None
    verdict: Literal["unreviewed", "right", "wrong", "relabelled", "any"] = "unreviewed"
    order: Literal["spread", "best", "worst", "newest", "oldest"] = "spread"
    skip: _Count = 0


class PrecisionBin(NamedTuple):
    low: float
    high: float
    detections: int
    reviewed: int
    right: int
    precision: float | None
    least: float | None  # with `most`, Wilson's 95% interval
    most: float | None
    from_here_up: float | None  # each bin weighted by its detections


def _matching(
    catalogue: Catalogue, of_rows: NDArray[np.int32], kinds: list[Kind], query: Query
) -> NDArray[np.bool_]:
    """`of_rows` has each row's kind, as it was found or as it has been named."""
    wanted = [kind == (query.source, query.label) for kind in kinds]
    if query.source is None:
        wanted = [bool(label) or not catalogue.has_labels for _, label in kinds]
    # A label may have been coined since the kinds were listed.
    matches: NDArray[np.bool_] = np.array([*wanted, False]).take(of_rows, mode="clip")
    matches &= catalogue.score >= np.float32(min(max(query.min_score, -1e6), 1e6))
    return matches if query.hour is None else matches & (catalogue.hour == query.hour)


def activity(catalogues: Sequence[Catalogue], kinds: list[Kind], query: Query) -> dict[str, Any]:
    """By day and hour, as corrected by the verdicts."""
    heard, listened_s, lost_s = Counter[int](), Counter[int](), Counter[int]()
    for catalogue in catalogues:
        matches = _matching(catalogue, catalogue.named, kinds, query)
        hours = catalogue.hour[matches & (catalogue.verdict != _WRONG)]
        firsts = np.flatnonzero(np.diff(hours, prepend=UNDATED + 1))  # Rows come in runs.
        for hour, count in zip(
            hours[firsts].tolist(), np.diff(firsts, append=len(hours)).tolist(), strict=True
        ):
            heard[hour] += count
        listened_s.update(catalogue.hours.listened_s)
        lost_s.update(catalogue.hours.lost_s)
    undated = heard.pop(UNDATED, 0)
    days = sorted({hour // 24 for hour in heard.keys() | listened_s.keys() | lost_s.keys()})
    for day, following in list(pairwise(days)):
        days += range(day + 1, following) if following - day <= _LONGEST_PAUSE_SHOWN_DAYS else ()
    days.sort()

    def grid(counts: Counter[int]) -> list[int]:
        return [round(counts.get(24 * day + hour, 0)) for day in days for hour in range(24)]

    return {
        "days": [{"number": day, "date": (EPOCH + timedelta(day)).date()} for day in days],
        "detections": grid(heard),
        "listened_s": grid(listened_s),
        "lost_s": grid(lost_s),
        "undated": undated,
    }


def _ranks(
    catalogue: Catalogue, chosen: Indices, order: str, bins: NDArray[np.int64]
) -> NDArray[Any]:
    if order != "spread":
        by = catalogue.score if order in ("best", "worst") else catalogue.local_s
        values: NDArray[Any] = np.nan_to_num(by[chosen], copy=False)
        return -values if order in ("best", "newest") else values
    # A fixed shuffle, stretched by each bin's size, draws as many from each bin as from any other.
    shuffled = (chosen.astype(np.uint32) + np.uint32(1)) * np.uint32(2654435761)
    ranks: NDArray[np.float64] = shuffled * bins.astype(float).take(catalogue.score_bin[chosen])
    return ranks


def queue(
    catalogues: Sequence[Catalogue], kinds: list[Kind], query: Query
) -> tuple[list[tuple[int, int]], int, int]:
    """The next few, each as its catalogue's place and its own; how many there are in all; and how
    many more would be, had they clips."""
    matches = [_matching(each, each.kind, kinds, query) for each in catalogues]
    bins = sum(
        (
            np.bincount(c.score_bin[m & c.has_clip], minlength=SCORE_BINS)
            for c, m in zip(catalogues, matches, strict=True)
        ),
        np.zeros(SCORE_BINS, np.int64),
    )
    leaders, total, clipless, wanted = [], 0, 0, query.skip + QUEUE_LENGTH
    for place, (catalogue, match) in enumerate(zip(catalogues, matches, strict=True)):
        if query.verdict != "any":
            match &= catalogue.verdict == VERDICTS.index(query.verdict)
        chosen = np.flatnonzero(match & catalogue.has_clip)
        total, clipless = total + len(chosen), clipless + int(match.sum()) - len(chosen)
        ranks = _ranks(catalogue, chosen, query.order, bins)
        if len(chosen) > wanted:
            last = np.partition(ranks, wanted - 1)[wanted - 1]
            ahead = np.flatnonzero(ranks < last)
            first = np.r_[ahead, np.flatnonzero(ranks == last)[: wanted - len(ahead)]]
            chosen, ranks = chosen[first], ranks[first]
        leaders.append(np.c_[ranks, np.full(len(chosen), place), chosen])
    table = np.vstack(leaders)
    page = table[np.lexsort(table.T[::-1])[query.skip : wanted], 1:].astype(int)
    return [(place, index) for place, index in page.tolist()], total, clipless


def verdict_counts(catalogues: Sequence[Catalogue], kinds: list[Kind]) -> NDArray[np.int64]:
    """Shaped (kinds, score bins, verdicts)."""
    counts = np.zeros((len(kinds), SCORE_BINS, len(VERDICTS)), np.int64)
    for catalogue in catalogues:
        cells = (catalogue.kind * SCORE_BINS + catalogue.score_bin) * len(
            VERDICTS
        ) + catalogue.verdict
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    return counts


def precision_by_score(counts: NDArray[np.int64]) -> Iterator[PrecisionBin]:
    """Of one kind's counts, from the highest score down. A relabelled detection was wrong."""
    above, right_above = 0, 0.0
    for place in np.flatnonzero(counts.sum(axis=1))[::-1].tolist():
        detections, reviewed = int(counts[place].sum()), int(counts[place, 1:].sum())
        right, level_db = int(counts[place, _RIGHT]), STEP_DB * (place - len(SCORE_EDGES))
        low, high = (
            SCORE_EDGES[place : place + 2] if level_db < 0 else (level_db, level_db + STEP_DB)
        )
        above += detections
        right_above += detections * right / reviewed if reviewed else math.nan
        precision, least, most = _wilson(right, reviewed) if reviewed else (None, None, None)
        from_here_up = None if math.isnan(right_above) else right_above / above
        yield PrecisionBin(
            low, high, detections, reviewed, right, precision, least, most, from_here_up
        )


def _wilson(right: int, reviewed: int) -> tuple[float, float, float]:
    centre, total = right + _Z_95**2 / 2, reviewed + _Z_95**2
    spread = _Z_95 * math.sqrt(right * (reviewed - right) / reviewed + _Z_95**2 / 4)
    return right / reviewed, max(0, centre - spread) / total, min(1, (centre + spread) / total)
