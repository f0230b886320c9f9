"""How well scores and detections agree with labels."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from bittern.card import Card
from bittern_tools.labelled import Recording

Spans: TypeAlias = NDArray[np.float64]  # rows of start and end


def _curve(truth: NDArray[np.bool_], scores: NDArray[np.floating]) -> tuple[Spans, Spans]:
    """The true and the false positives at each threshold, from the highest. Ties go together."""
    order = np.argsort(-scores)
    last_of_tie = np.r_[np.diff(scores[order]) != 0, True]
    true, false = np.cumsum(truth[order]), np.cumsum(~truth[order])
    return np.r_[0.0, true[last_of_tie]], np.r_[0.0, false[last_of_tie]]


def auc_and_cmap(truth: NDArray[np.bool_], scores: NDArray[np.floating]) -> tuple[float, float]:
    """ROC area and average precision of arrays shaped (clips, labels), as means over the labels
    that some clips have and some lack. Both are NaN where there are no such labels."""
    areas, precisions = [], []
    for label in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        true, false = _curve(truth[:, label], scores[:, label])
        areas.append(np.diff(false) @ (true[1:] + true[:-1]) / (2 * true[-1] * false[-1]))
        precisions.append(np.diff(true) @ (true[1:] / (true[1:] + false[1:])) / true[-1])
    return (float(np.mean(areas)), float(np.mean(precisions))) if areas else (np.nan, np.nan)


def clip_scores(
    card: Card, scored: Sequence[tuple[Recording, Mapping[str, float]]]
) -> dict[str, float]:
    """AUC and cmAP, and precision and recall over every clip's labels at the card's thresholds."""
    labels, shape = [label.label for label in card.labels], (len(scored), len(card.labels))
    truth = np.array(
        [[label in clip.calls for label in labels] for clip, _ in scored], bool
    ).reshape(shape)
    scores = np.array([[best[label] for label in labels] for _, best in scored]).reshape(shape)
    reported = scores >= [label.threshold for label in card.labels]
    auc, cmap = auc_and_cmap(truth, scores)
    right = int((reported & truth).sum())
    return {
        "auc": auc,
        "cmap": cmap,
        "precision": right / max(1, int(reported.sum())),
        "recall": right / max(1, int(truth.sum())),
    }


def overlaps_s(labelled: Spans, found: Spans) -> Spans:
    """For each labelled span and each found one; negative where they are apart."""
    return np.minimum(labelled[:, 1:], found[:, 1]) - np.maximum(labelled[:, :1], found[:, 0])


def count_matches(labelled: Spans, found: Spans, least_iou: float = 0.3) -> int:
    """Pairs spans one to one, the best overlaps first."""
    unions = np.maximum(labelled[:, 1:], found[:, 1]) - np.minimum(labelled[:, :1], found[:, 0])
    iou = overlaps_s(labelled, found) / unions
    pairs = np.argwhere(iou >= least_iou)
    used_labels: set[int] = set()
    used_finds: set[int] = set()
    for label, find in pairs[np.argsort(-iou[iou >= least_iou], kind="stable")].tolist():
        if label not in used_labels and find not in used_finds:
            used_labels.add(label)
            used_finds.add(find)
    return len(used_labels)
