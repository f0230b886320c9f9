"""Sorts the descriptions of sounds into units, without being told how many there are."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.cluster.hierarchy
from scipy.spatial.distance import cdist, pdist

from bittern_tools.discovery.conjugate import Doubles, Frames, Integers

FEWEST_OF_A_UNIT = 3
MOST_UNITS = 60
_LEAST_APART_DB = 2
_WIDEST_UNIT_DB = 5  # Sounds that differ by more are not one unit, though they may grade.
_LEAST_CLARITY = 0.06  # in silhouette, over that of a single cloud
_AS_CLEAR = 0.012  # Of the sortings that are nearly as clear as any, the coarsest is taken,
_FEW_UNITS, _PLAINLY_CLEAR = 4, 0.25  # but a faint division into a few says only high or low.
_PLAINLY_TWO = 0.5
_MOST_PROPAGATED = 1000

#: Gives sortings into those numbers of clusters.
type Sorter = Callable[[Frames, range, int], Iterator[Integers]]


def by_ward(points: Frames, counts: range, seed: int) -> Iterator[Integers]:
    tree = scipy.cluster.hierarchy.linkage(points, "ward")
    return (scipy.cluster.hierarchy.fcluster(tree, count, "maxclust") for count in counts)


def by_k_means(points: Frames, counts: range, seed: int) -> Iterator[Integers]:
    from sklearn.cluster import KMeans  # Slow to import, and the default method does without.

    return (KMeans(count, n_init=2, random_state=seed).fit_predict(points) for count in counts)


def by_affinity(points: Frames, counts: range, seed: int) -> Iterator[Integers]:
    """It takes a price for each exemplar, which is lowered until there are too many."""
    from sklearn.cluster import AffinityPropagation

    some = points[:: 1 + len(points) // _MOST_PROPAGATED]
    squares = np.square(_distances(some))
    for price in np.geomspace(len(some) / 8, 0.1, 14) * squares.mean():
        propagation = AffinityPropagation(
            damping=0.9, preference=-price, affinity="precomputed", random_state=seed
        )
        exemplars = some[propagation.fit(-squares).cluster_centers_indices_]
        if len(exemplars) > counts[-1]:
            return
        if len(exemplars):
            yield cdist(points, exemplars).argmin(axis=1)


def silhouette(distances: Frames, labels: Integers) -> float:
    """As scikit-learn's, but by one matrix product, since it is taken some hundred times."""
    _, own = np.unique(labels, return_inverse=True)
    sizes, every = np.bincount(own), np.arange(len(own))
    if len(sizes) < 2:
        return 0
    totals = distances @ np.eye(len(sizes), dtype=np.float32)[own]
    within = totals[every, own] / np.maximum(sizes[own] - 1, 1)
    totals[every, own] = np.inf
    between = (totals / sizes).min(axis=1)
    scores = (between - within) / np.maximum(np.maximum(within, between), 1e-9)
    return float(np.mean(scores * (sizes[own] > 1)))


def _distances(points: Frames) -> Frames:
    distances: Frames = cdist(points, points).astype(np.float32)
    return distances


def _by_chance(points: Frames, counts: range, seed: int) -> Doubles:
    """For each count, a good silhouette for one Gaussian cloud of the same shape."""
    random, scores = np.random.default_rng(seed), []
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / np.sqrt(len(points))
    for _ in range(min(20, 1 + 600 // len(points))):
        cloud = random.standard_normal((len(points), len(spreads)), np.float32) * spreads
        distances = _distances(cloud)
        scores.append([silhouette(distances, labels) for labels in by_ward(cloud, counts, seed)])
    return np.asarray(np.mean(scores, axis=0) + np.std(scores, axis=0))


class Sorting(NamedTuple):
    groups: list[Frames]
    is_plain: bool  # They lie well apart.


def _groups(points: Frames, labels: Integers) -> list[Frames]:
    return [points[labels == label] for label in np.unique(labels)]


def clearest(sorter: Sorter, points: Frames, seed: int) -> Sorting:
    """Any cloud can be cut in two with a fair silhouette. So each sorting is set against that of
    a cloud with no clusters in it, as in the gap statistic."""
    counts, whole = (
        range(2, min(MOST_UNITS, len(points) // FEWEST_OF_A_UNIT) + 1),
        Sorting([points], False),
    )
    if not counts:
        return whole
    distances, by_chance = _distances(points), _by_chance(points, counts, seed)
    sortings: dict[int, list[Frames]] = {}
    clarity: dict[int, float] = {}
    with warnings.catch_warnings(action="ignore"):  # of points that are all alike
        for labels in sorter(points, counts, seed):
            groups = _groups(points, labels)
            if (
                len(groups) in counts
                and pdist([each.mean(axis=0) for each in groups]).min() > _LEAST_APART_DB
            ):
                sortings[len(groups)] = groups
                clarity[len(groups)] = (
                    silhouette(distances, labels) - by_chance[len(groups) - counts[0]]
                )
    best, is_wide = max(clarity.values(), default=-1), radius_db(points) >= _WIDEST_UNIT_DB
    if not clarity or (best < _LEAST_CLARITY and not is_wide):
        return whole
    if best < _PLAINLY_CLEAR and is_wide:
        clarity = {count: each for count, each in clarity.items() if count > _FEW_UNITS} or clarity
        best = max(clarity.values())
    count = min(count for count, each in clarity.items() if each >= best - _AS_CLEAR)
    return Sorting(sortings[count], best >= _PLAINLY_CLEAR)


def halved(points: Frames) -> list[Frames]:
    """Again and again, for as long as the halves are plainly two units."""
    if len(points) < 2 * FEWEST_OF_A_UNIT:
        return [points]
    labels = next(by_ward(points, range(2, 3), seed=0))
    halves = _groups(points, labels)
    if len(halves) < 2 or silhouette(_distances(points), labels) < _PLAINLY_TWO:
        return [points]
    is_apart = np.linalg.norm(halves[0].mean(axis=0) - halves[1].mean(axis=0)) > _WIDEST_UNIT_DB
    return [part for half in halves for part in halved(half)] if is_apart else [points]


def radius_db(points: Frames) -> float:
    return float(np.sqrt(points.var(axis=0, ddof=1).sum()))
