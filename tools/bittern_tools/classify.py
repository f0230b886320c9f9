"""A model's best score for each label in each file, through the station's own path."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bittern.config import Classifier, Settings
from bittern.core.station import Station
from bittern.errors import AudioError
from bittern.events import Detection, Event
from bittern.model import Model
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio, printable, size_bytes
from bittern_tools import console
from bittern_tools.bandwidth import band_warning
from bittern_tools.pool import advancing, in_parallel


class _BestScores(dict[str, float]):
    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if isinstance(event, Detection):
                self[event.label] = max(event.score, self[event.label])
        return ()


class Scorer:
    """With no threshold, a file is one bout of each label, with the score of its best window."""

    def __init__(self, model: Model) -> None:
        classifier = Classifier(model=model.origin, threshold=0, max_duration_s=1e9)
        self.setup = Setup(
            Settings(classifiers={model.card.name: classifier}), {model.card.name: model}
        )
        self.labels = [label.label for label in model.card.labels]

    def __call__(self, file: AudioFile) -> dict[str, float]:
        best = _BestScores(dict.fromkeys(self.labels, 0.0))
        run(advancing(file), Station(self.setup, file.format), [best])
        return best


class _Scored(NamedTuple):
    scores: dict[str, float]
    band_warning: str | None
    oddity: str | None
    damage: str | None


def _score_file(context: tuple[Scorer, int], path: str) -> _Scored:
    scorer, time_expansion = context
    with AudioFile(path, time_expansion=time_expansion) as file:
        scores = scorer(file)
    warning = band_warning(scorer.setup, file.format.rate_hz, file.opening)
    return _Scored(scores, warning, file.oddity, file.damage)


def write_scores(audio: Iterable[str], model: Model, time_expansion: int, jobs: int | None) -> bool:
    """False if some file could not be read to its end."""
    paths, context = find_audio(audio, console.warn), (Scorer(model), time_expansion)
    failed: list[str] = []
    warned: set[str] = set()

    def rows(results: Iterable[tuple[str, _Scored | AudioError]]) -> Iterator[tuple[str, str, str]]:
        for path, scored in results:
            if reason := scored if isinstance(scored, AudioError) else scored.damage:
                failed.append(path)
                console.unreadable(path, reason)
            if isinstance(scored, AudioError):
                continue
            if scored.band_warning and scored.band_warning not in warned:
                warned.add(scored.band_warning)
                console.warn(scored.band_warning)
            if scored.oddity:
                console.warn(f"{path} {scored.oddity}.")
            name = console.cell(printable(path))
            for label, score in scored.scores.items():
                yield name, console.cell(label), f"{score:.7g}"

    with in_parallel(
        "Classifying", _score_file, context, paths, size_bytes, jobs, beside_results=True
    ) as results:
        console.write_csv(("file", "label", "score"), rows(results))
    return not failed
