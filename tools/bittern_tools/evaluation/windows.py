"""A model's score for every window of a file, through the station's own path."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittern.config import AudioInput, Classifier, Settings
from bittern.core.station import Station
from bittern.errors import AudioError
from bittern.events import Detection, Effort, Event
from bittern.model import Model
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern_tools.pool import advancing


class Windows(NamedTuple):
    ends_s: NDArray[np.float64]
    scores: NDArray[np.float32]  # (windows, labels), the best of any channel
    length_s: float
    has_gaps: bool = False


class _Collector:
    def __init__(self, labels: Sequence[str]) -> None:
        self._places = {label: place for place, label in enumerate(labels)}
        self.has_gaps = False
        self.rows: dict[int, NDArray[np.float32]] = {}

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if type(event) is Detection:
                if (row := self.rows.get(event.end)) is None:
                    row = self.rows[event.end] = np.zeros(len(self._places), np.float32)
                place = self._places[event.label]
                row[place] = max(row[place], event.score)
            elif type(event) is Effort and event.gap:
                self.has_gaps = True
        return ()


class WindowScorer:
    """With no threshold, and a bout shorter than any window, each window is a detection."""

    def __init__(
        self, model: Model, like: Classifier | None = None, audio: AudioInput | None = None
    ) -> None:
        """Windows overlap as those of `like` do, and files are read as `audio` says."""
        overlap = like.overlap if like else None
        classifier = Classifier(model="", threshold=0, max_duration_s=0.001, overlap=overlap)
        settings = Settings(audio=audio or AudioInput(), classifiers={"model": classifier})
        self.setup = Setup(settings, {"model": model})
        self.labels = [label.label for label in model.card.labels]

    def __call__(self, path: str) -> Windows:
        collector = _Collector(self.labels)
        with AudioFile(path, time_expansion=self.setup.settings.audio.time_expansion) as file:
            run(advancing(file), Station(self.setup, file.format), [collector])
        if file.damage or not collector.rows:
            raise AudioError(file.damage or "it holds no audio")
        ends, rate_hz = sorted(collector.rows), file.format.rate_hz
        scores = np.array([collector.rows[end] for end in ends])
        return Windows(
            np.array(ends) / rate_hz, scores, file.position / rate_hz, collector.has_gaps
        )
