"""Trains and scores each method on the same clips."""

import math
import pickle
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bittern.card import Features
from bittern.errors import BitternError
from bittern.model import Model
from bittern_tools import console
from bittern_tools.comparison.clips import Clip, Scores, clips_of, truth_of
from bittern_tools.comparison.methods import METHODS, Size
from bittern_tools.evaluation.evaluate import in_the_models_words
from bittern_tools.evaluation.scores import auc_and_cmap
from bittern_tools.evaluation.windows import WindowScorer
from bittern_tools.labels.folders import read_species_names
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.training.dataset import count_classes, refuse_overlap, without_copies
from bittern_tools.training.from_scratch import MOST_FRAMES
from bittern_tools.training.survey import choose_features, survey


class Result(NamedTuple):
    """NaN for what does not apply."""

    method: str
    auc: float = math.nan
    cmap: float = math.nan
    size_kb: float = math.nan
    cpu_ms_per_s: float = math.nan
    training_s: float = math.nan
    note: str = ""


class _ByteCounter:
    count = 0

    def write(self, data: bytes) -> None:
        self.count += memoryview(data).nbytes


def _size_kb(fitted: object) -> float:
    pickle.dump(fitted, counter := _ByteCounter())
    return counter.count / 1000


class Comparison:
    def __init__(self, train: Path, test: Path, reader: Reader) -> None:
        self._reader, self._species = reader, read_species_names([test])
        surveyed = without_copies(reader.each(reader.labelled([train]), survey, "Surveying"))
        tests = reader.each(reader.labelled([test]), survey, "Surveying")
        refuse_overlap(surveyed, tests)
        known = count_classes([each.recording for each in surveyed])
        self._features: Features = choose_features(surveyed)
        if sum(each.length_s for each in surveyed + tests) > MOST_FRAMES * self._features.hop_s:
            limit = console.duration(MOST_FRAMES * self._features.hop_s)
            raise BitternError(f"There is more audio than the limit of {limit} at this rate.")

        self._train = self._clips([each.recording for each in surveyed])
        began_s = time.process_time()
        self._test = self._clips([each.recording for each in tests])
        self._front_end_s = time.process_time() - began_s
        self._audio_s = sum(clip.end_s - clip.start_s for clip in self._test)
        self._labels = sorted(_parted(self._train) & _parted(self._test))
        if not self._labels:
            raise BitternError(
                "No label can be scored: in each folder, some clips must have it and some not."
            )
        if unknown := sorted({label for clip in self._test for label in clip.labels} - set(known)):
            some = f"{console.count(len(unknown), 'label')}, such as '{unknown[0]}'"
            console.warn(f"Only '{test}' has {some}; they count as background.")
        if unscored := sorted(set(known) - set(self._labels)):
            some = f"{console.count(len(unscored), 'label')}, such as '{unscored[0]}'"
            console.note(f"Leaving out {some}, that all or none of one folder's clips have.")
        self._truth = truth_of(self._test, self._labels)
        console.note(
            f"Training on {console.count(len(self._train), 'clip')}, and scoring "
            f"{console.count(len(self._labels), 'label')} on {len(self._test):,}."
        )

    def _clips(self, recordings: Sequence[Recording]) -> list[Clip]:
        cut = partial(clips_of, features=self._features)
        return [
            clip
            for some in self._reader.each(recordings, lambda each: list(cut(each)), "Reading")
            for clip in some
        ]

    def _result(
        self, method: str, scores: Scores, size_kb: float, cpu_s: float, training_s: float
    ) -> Result:
        figures = auc_and_cmap(self._truth, scores)
        return Result(method, *figures, size_kb, 1000 * cpu_s / self._audio_s, training_s)

    def of_model(self, model: Model) -> Result:
        """Through the station's own path. It scores 0 for a label that it lacks."""
        asked = [Recording(label, (label,)) for label in self._labels]
        words = [each.labels[0] for each in in_the_models_words(asked, model.card, self._species)]
        scorer, by_path, began_s = WindowScorer(model), defaultdict(list), time.process_time()
        for place, clip in enumerate(self._test):
            by_path[clip.path].append(place)
        scores = np.zeros((len(self._test), len(scorer.labels) + 1))
        for path, places in by_path.items():
            windows = scorer(path)
            middles_s = windows.ends_s - model.card.features.window_s / 2
            for place in places:
                clip = self._test[place]
                away_s = np.maximum(0, np.maximum(clip.start_s - middles_s, middles_s - clip.end_s))
                scores[place, :-1] = windows.scores[away_s == away_s.min()].max(axis=0)
        cpu_s, columns = time.process_time() - began_s, {x: n for n, x in enumerate(scorer.labels)}
        chosen = scores[:, [columns.get(word, -1) for word in words]]
        result = self._result(
            model.card.name, chosen, len(model.flatbuffer) / 1000, cpu_s, math.nan
        )
        lacking = sum(word not in columns for word in words)
        return result._replace(note=f"lacks {lacking} of the labels" if lacking else "")

    def of_references(self, names: Sequence[str], whatever_the_cost: bool) -> Iterator[Result]:
        frames = sum(len(clip.mel_power) for clip in self._train + self._test)
        size, tried = Size(len(self._train), len(self._test), len(self._labels), frames), []
        for name in names:
            cost = METHODS[name].cost(size)
            if whatever_the_cost or cost.is_affordable:
                console.note(f"Training {name}.")
                tried.append(self._try(name))
                yield tried[-1][0]
            else:
                needs = (
                    f"about {console.duration(cost.cpu_s)} and {console.size(cost.memory_bytes)}"
                )
                console.warn(f"Skipping {name}, which would need {needs}; --method {name} runs it.")
                yield Result(name, note=f"skipped: it would need {needs}")
        if len(tried) > 1:
            size_kb, cpu_ms_per_s, training_s = np.sum([result[3:6] for result, _ in tried], axis=0)
            cpu_s = cpu_ms_per_s * self._audio_s / 1000 - (len(tried) - 1) * self._front_end_s
            yield self._result(
                "blend", blend([scores for _, scores in tried]), size_kb, cpu_s, training_s
            )

    def _try(self, name: str) -> tuple[Result, Scores]:
        truth, began_s = truth_of(self._train, self._labels), time.perf_counter()
        # Some fits stop early, as they are meant to.
        with warnings.catch_warnings(action="ignore"):
            fitted = METHODS[name].fit(self._train, truth, self._features)
            training_s, began_s = time.perf_counter() - began_s, time.process_time()
            scores = fitted.scores(self._test)
        cpu_s = time.process_time() - began_s + self._front_end_s
        return self._result(name, scores, _size_kb(fitted), cpu_s, training_s), scores


def _parted(clips: Sequence[Clip]) -> set[str]:
    """The labels that some of them have, and some lack."""
    counts = Counter(label for clip in clips for label in clip.labels)
    return {label for label, count in counts.items() if count < len(clips)}


def blend(each: Sequence[Scores]) -> Scores:
    """The mean of scores that are standardised label by label."""
    standard = [(scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-12) for scores in each]
    mean: Scores = np.mean(standard, axis=0)
    return mean
