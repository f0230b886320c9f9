"""Vets the recordings before any time is spent on them, and holds some out."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bittern.errors import BitternError
from bittern_tools import console
from bittern_tools.labels.recording import Recording
from bittern_tools.training.survey import Surveyed

MOST_LABELS = 1000
_HELD_OUT_SHARE = 0.2
_CALLS_WORTH_A_RECORDING = 5


def without_copies(surveyed: Sequence[Surveyed]) -> list[Surveyed]:
    """A copy could be held out while its twin is trained on, so the two become one."""
    by_digest: dict[str, Surveyed] = {}
    for each in surveyed:
        if (first := by_digest.setdefault(each.digest, each)) is each:
            continue
        kept, copy = first.recording, each.recording
        both = Recording.of(kept.path, kept.labels + copy.labels, kept.calls + copy.calls)
        rises_db = {label: (each.rises_db | first.rises_db)[label] for label in both.labels or [""]}
        by_digest[each.digest] = first._replace(recording=both, rises_db=rises_db)
        labels = f", as {' and '.join(both.labels)}" * (kept.labels != copy.labels)
        console.warn(f"{copy.path} is a copy of {kept.path}, so it is used once{labels}.")
    return list(by_digest.values())


def refuse_overlap(training: Sequence[Surveyed], tests: Sequence[Surveyed]) -> None:
    trained_on = {each.digest: each.recording.path for each in training}
    for test in tests:
        if twin := trained_on.get(test.digest):
            raise BitternError(f"{twin} is in both the training and the test data.")


def count_classes(recordings: Sequence[Recording]) -> Counter[str]:
    """The recordings of each."""
    counts = Counter(label for each in recordings for label in each.labels)
    has_background = any(not each.labels or each.calls for each in recordings)
    if len(counts) + has_background < 2 or not counts:
        raise BitternError("Training needs two classes, or one class and some background.")
    if len(counts) > MOST_LABELS:
        raise BitternError(f"There are {len(counts):,} classes, and the limit is {MOST_LABELS:,}.")
    spellings = Counter(map(str.casefold, counts))
    if alike := sorted(label for label in counts if spellings[label.casefold()] > 1):
        raise BitternError(
            f"These labels differ only in case; spell them alike: {', '.join(alike)}."
        )
    for number, amount in [(1, "one recording"), (2, "two recordings")]:
        if few := sorted(label for label in counts if counts[label] == number):
            console.warn(f"These classes have only {amount}, and need three: {', '.join(few)}.")
    return counts


def hold_out(recordings: Sequence[Recording], seed: int) -> set[str]:
    """The paths of about a fifth of each class's recordings, where it can spare them."""
    totals = Counter(label for each in recordings for label in each.labels or [""])
    held: Counter[str] = Counter()
    paths = set()

    def can_spare(recording: Recording, label: str) -> bool:
        is_rich = len(recording.calls_of(label)) >= _CALLS_WORTH_A_RECORDING
        return totals[label] - held[label] > max(1 if is_rich else 2, totals[label] * 0.6)

    for place in np.random.default_rng(seed).permutation(len(recordings)).tolist():
        recording = recordings[place]
        labels = recording.labels or ("",)
        is_wanted = any(held[x] < max(1, math.floor(_HELD_OUT_SHARE * totals[x])) for x in labels)
        if is_wanted and all(can_spare(recording, label) for label in labels):
            held.update(labels)
            paths.add(recording.path)
    return paths
