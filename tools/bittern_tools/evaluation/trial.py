"""A model's scores on labelled clips, and the figures and thresholds that follow from them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.card import Card
from bittern_tools.evaluation.scores import auc_and_cmap, holds_enough
from bittern_tools.evaluation.windows import Windows
from bittern_tools.labels.recording import Recording

BACKGROUND = "(background)"
# Background, or a recording with timed calls, is cut into clips of a few windows unless short.
_WINDOWS_IN_A_CLIP, _MOST_WINDOWS_IN_A_WHOLE_CLIP = 4, 8

# A false alarm is taken to cost three misses, since a species is recorded on the strength of one.
_RECALL_WEIGHT = 1 / 3
_LOGITS_TRIED = np.arange(-2, 4.01, 0.05)
_BLUR_LOGITS = 0.4  # so that a threshold lands amid a gap, and not against one clip's score
_CLIPS_FOR_HALF_A_SAY = 20


class Clip(NamedTuple):
    path: str
    labels: tuple[str, ...]
    ends_s: NDArray[np.float64]
    scores: NDArray[np.float32]  # (windows, labels)
    length_s: float


def clips_of(recording: Recording, windows: Windows, window_s: float) -> Iterator[Clip]:
    is_timed = all(map(recording.calls_of, recording.labels))
    if not is_timed or windows.length_s <= _MOST_WINDOWS_IN_A_WHOLE_CLIP * window_s:
        yield Clip(
            recording.path, recording.labels, windows.ends_s, windows.scores, windows.length_s
        )
        return
    calls = [call for call in recording.calls if call.label in recording.labels]
    spans = np.array([call[:2] for call in calls], float).reshape(-1, 2)
    numbers = np.ceil(windows.ends_s / window_s / _WINDOWS_IN_A_CLIP - 1e-3)
    done_s = 0.0
    for part in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
        first_s, last_s = windows.ends_s[part[0]] - window_s, windows.ends_s[part[-1]]
        heard = holds_enough(spans, first_s, last_s, window_s)
        labels = tuple(sorted({calls[place].label for place in np.flatnonzero(heard)}))
        yield Clip(
            recording.path, labels, windows.ends_s[part], windows.scores[part], last_s - done_s
        )
        done_s = last_s


def _logit(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    held = np.clip(scores.astype(float), 1e-7, 1 - 1e-7)
    return np.asarray(np.log(held / (1 - held)))


def _best_logit(truth: NDArray[np.bool_], logits: NDArray[np.float64]) -> float:
    def merit(threshold: float) -> float:
        reported = (1 + np.tanh((logits - threshold) / (2 * _BLUR_LOGITS))) / 2
        return float(reported[truth].sum() / (_RECALL_WEIGHT * truth.sum() + reported.sum()))

    return float(max(_LOGITS_TRIED, key=merit))


class Mistake(NamedTuple):
    clip: Clip
    label: str
    score: float
    end_s: float  # of the window that scored best
    is_miss: bool


class Trial:
    def __init__(self, card: Card, heard: Iterable[tuple[Recording, Windows]]) -> None:
        self.card, self.labels = card, [label.label for label in card.labels]
        window_s = card.features.window_s
        self.clips = [clip for pair in heard for clip in clips_of(*pair, window_s)]
        shape, places = (
            (len(self.clips), len(self.labels)),
            {x: n for n, x in enumerate(self.labels)},
        )
        self.scores = np.array([clip.scores.max(axis=0) for clip in self.clips]).reshape(shape)
        self.truth = np.zeros(shape, bool)
        for row, clip in zip(self.truth, self.clips, strict=True):
            row[[places[label] for label in clip.labels if label in places]] = True
        self.thresholds = np.array([label.threshold for label in card.labels])

    def choose_thresholds(self) -> None:
        """Each label's best, drawn toward the best shared one as far as its clips are few."""
        if not self.truth.any() or self.truth.all():
            return
        logits = _logit(self.scores)
        chosen = np.full(len(self.labels), _best_logit(self.truth, logits))
        for place, truth in enumerate(self.truth.T):
            if clips := min(truth.sum(), (~truth).sum()):
                say = clips / (clips + _CLIPS_FOR_HALF_A_SAY)
                chosen[place] += say * (_best_logit(truth, logits[:, place]) - chosen[place])
        self.thresholds = np.round(1 / (1 + np.exp(-chosen)), 3)

    @property
    def reported(self) -> NDArray[np.bool_]:
        return np.asarray(self.scores >= self.thresholds)

    def false_alarms_per_hour(self) -> NDArray[np.float64]:
        """For each label, its bouts in the clips that lack it; NaN if there are none."""
        bouts, hours = np.zeros((2, len(self.labels)))
        for clip, truth in zip(self.clips, self.truth, strict=True):
            over = (clip.scores >= self.thresholds) & ~truth
            bouts += over[0] + (over[1:] & ~over[:-1]).sum(axis=0)
            hours += ~truth * clip.length_s / 3600
        return np.asarray(bouts / np.where(hours > 0, hours, np.nan))

    def figures(self) -> dict[str, float]:
        """Those that these clips allow."""
        reported, truth, empty = self.reported, self.truth, ~self.truth.any(axis=1)
        right, (auc, cmap) = (reported & truth).sum(), auc_and_cmap(truth, self.scores)
        figures = {
            "auc": auc,
            "cmap": cmap,
            "precision": right / reported.sum() if truth.any() and reported.any() else np.nan,
            "recall": right / truth.sum() if truth.any() else np.nan,
            "empty_clips_reported": reported[empty].any(axis=1).mean() if empty.any() else np.nan,
            "false_alarms_per_hour": np.nansum(self.false_alarms_per_hour()),
        }
        known = {name: float(value) for name, value in figures.items() if not np.isnan(value)}
        return {"clips": len(self.clips)} | known

    def confusions(self) -> Counter[tuple[str, str]]:
        """What a clip held, and what was wrongly reported in it. A missed label takes the blame."""
        pairs: Counter[tuple[str, str]] = Counter()
        for clip, truth, reported in zip(self.clips, self.truth, self.reported, strict=True):
            held = self._named(truth & ~reported) or clip.labels or [BACKGROUND]
            pairs.update((one, other) for one in held for other in self._named(reported & ~truth))
        return pairs

    def worst_mistakes(self, each: int) -> list[Mistake]:
        """The surest false alarms, and then the clearest misses; one of a kind for each clip."""
        margins, mistakes = _logit(self.scores) - _logit(self.thresholds), []
        for is_miss in (False, True):
            wrong = (self.reported != self.truth) & (self.truth == is_miss)
            badness = np.where(wrong, np.abs(margins), -1)
            for row in np.argsort(-badness.max(axis=1), kind="stable")[
                : min(each, wrong.any(axis=1).sum())
            ]:
                clip, place = self.clips[row], badness[row].argmax()
                end_s = clip.ends_s[clip.scores[:, place].argmax()]
                mistakes.append(
                    Mistake(clip, self.labels[place], self.scores[row, place], end_s, is_miss)
                )
        return mistakes

    def _named(self, chosen: NDArray[np.bool_]) -> Sequence[str]:
        return [self.labels[place] for place in np.flatnonzero(chosen)]
