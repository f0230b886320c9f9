"""Discovered units against labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bittern.errors import BitternError
from bittern.sources.file import AudioFile
from bittern_tools import console
from bittern_tools.labels.discovered import read_discovered
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import BACKGROUND, Call, Recording

FRAME_S = 0.01


def normalised_mutual_information(pairs: Counter[tuple[int, int]]) -> float:
    """Over the geometric mean of the two entropies."""
    counts = np.array(list(pairs.values()), float)

    def entropy(counts: np.ndarray) -> float:
        shares = counts[counts > 0] / counts.sum()
        return float(-shares @ np.log(shares))

    one, other = (entropy(np.bincount(side, counts)) for side in zip(*pairs, strict=True))
    if not (one and other):
        return float(one == other)
    return max(0, one + other - entropy(counts)) / float(np.sqrt(one * other))


def _frames(calls: Iterable[Call], count: int, numbers: dict[str, int]) -> list[int]:
    """By their middles. Background is 0."""
    frames = np.zeros(count, int)
    for start_s, end_s, label, *_ in calls:
        if label.casefold() not in BACKGROUND:
            first, end = (int(np.ceil(time_s / FRAME_S - 0.5)) for time_s in (start_s, end_s))
            frames[first:end] = numbers.setdefault(label, len(numbers) + 1)
    return list(frames.tolist())


def score_units(folder: Path, recordings: Sequence[Recording], reader: Reader) -> dict[str, float]:
    """A label with no times stands for the whole of its file."""
    found = {Path(path).resolve(): calls for path, calls in read_discovered(folder)}
    shared = [each for each in recordings if Path(each.path).resolve() in found]
    if not shared:
        raise BitternError(f"The units in '{folder}' were found in none of the labelled files.")
    if unheard := len(recordings) - len(shared):
        console.warn(f"Left out, as not in '{folder}': {console.count(unheard, 'labelled file')}.")
    pairs: Counter[tuple[int, int]] = Counter()
    labels: dict[str, int] = {}
    units: dict[str, int] = {}

    def tally(recording: Recording) -> None:
        with AudioFile(recording.path) as file:
            length_s = file.frames / file.format.rate_hz
        whole = [Call(0, length_s, ", ".join(recording.labels))] if recording.labels else []
        count, calls = max(1, round(length_s / FRAME_S)), found[Path(recording.path).resolve()]
        truth = _frames(recording.calls or whole, count, labels)
        pairs.update(zip(truth, _frames(calls, count, units), strict=True))

    reader.each(shared, tally, "Scoring")
    return {"labels": len(labels), "units": len(units), "nmi": normalised_mutual_information(pairs)}
