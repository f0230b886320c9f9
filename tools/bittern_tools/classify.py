"""A model's best score for each label in each file, through the station's own path."""

from collections.abc import Iterable, Iterator, Sequence

from bittern.config import Classifier, Settings
from bittern.core.station import Station
from bittern.errors import AudioError
from bittern.events import Detection, Event
from bittern.model import Model
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio, printable
from bittern_tools import console
from bittern_tools.bandwidth import band_warning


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
        run(file, Station(self.setup, file.format), [best])
        return best


def write_scores(audio: Iterable[str], model: Model) -> bool:
    """False if some file could not be read to its end."""
    paths, scorer = find_audio(audio, console.warn), Scorer(model)
    failed: list[str] = []
    warned: set[str | None] = {None}

    def rows() -> Iterator[tuple[str, str, str]]:
        for done, path in enumerate(paths):
            show_share(done / len(paths))
            try:
                with AudioFile(path) as file:
                    scores = scorer(file)
                if (
                    warning := band_warning(scorer.setup, file.format.rate_hz, file.opening)
                ) not in warned:
                    warned.add(warning)
                    console.warn(str(warning))
                if file.oddity:
                    console.warn(f"{path} {file.oddity}.")
                name = console.cell(printable(path))
                yield from ((name, console.cell(k), f"{score:.7g}") for k, score in scores.items())
                if file.damage:
                    raise AudioError(file.damage)
            except AudioError as error:
                failed.append(path)
                console.unreadable(path, error)

    with console.progress("Classifying", beside_results=True) as show_share:
        console.write_csv(("file", "label", "score"), rows())
    return not failed
