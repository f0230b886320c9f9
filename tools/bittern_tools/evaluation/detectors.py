"""A detector's calls against labelled ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bittern.config import Detector, Settings
from bittern.core.station import Station
from bittern.errors import AudioError
from bittern.events import AudioFormat, Detection, Input
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern_tools.evaluation.scores import Spans, matched_overlaps, merged, overlapping
from bittern_tools.labels.recording import BACKGROUND, Recording
from bittern_tools.pool import advancing


class Counts(NamedTuple):
    """These add up over files."""

    labelled: float = 0
    found: float = 0
    matched: float = 0
    overlap: float = 0  # the sum of the matches' intersections over union
    touched: float = 0
    empty_s: float = 0
    open_s: float = 0  # of that

    @classmethod
    def of(cls, labelled: Spans, found: Spans, length_s: float) -> Counts:
        if not len(labelled):
            return cls(found=len(found), empty_s=length_s, open_s=float(np.diff(found).sum()))
        calls, finds = overlapping(labelled, found)
        # A call that is marked only by a point matches any detection that holds it.
        is_point, spans = labelled[calls, 0] == labelled[calls, 1], labelled.copy()
        spans[calls[is_point]] = found[finds[is_point]]
        overlaps = matched_overlaps(spans, found)
        return cls(len(spans), len(found), len(overlaps), sum(overlaps), len(set(calls.tolist())))

    @classmethod
    def total(cls, each: Iterable[Counts]) -> Counts:
        return cls(*map(sum, zip(*each, strict=True)))

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(1, self.labelled + self.found)

    def figures(self) -> dict[str, float]:
        figures = {"calls": int(self.labelled), "detections": int(self.found), "f1": self.f1}
        figures |= {
            "precision": self.matched / max(1, self.found),
            "recall": self.matched / max(1, self.labelled),
            "calls_touched": self.touched / max(1, self.labelled),
        }
        return figures | ({"open_on_empty": self.open_s / self.empty_s} if self.empty_s else {})


def call_spans(recording: Recording) -> Spans:
    spans = [call[:2] for call in recording.calls if call.label.casefold() not in BACKGROUND]
    return np.array(spans, float).reshape(-1, 2)


def is_timed(recording: Recording) -> bool:
    """Or empty, which says as much about every moment of it."""
    return bool(recording.calls) or not recording.labels


def alone(detector: Detector, settings: Settings) -> Setup:
    return Setup(Settings(audio=settings.audio, detectors={"calls": detector}), {})


def find_calls(setup: Setup, audio: AudioFormat, inputs: Iterable[Input]) -> Spans:
    """Labels have no channel, so a call that several channels hear is one."""
    station = Station(setup, audio)
    events = (event for item in inputs for event in station.feed(item))
    spans = [(event.start, event.end) for event in events if type(event) is Detection]
    return merged(np.array(spans, float).reshape(-1, 2)) / audio.rate_hz


def count_in_file(setup: Setup, recording: Recording) -> Counts:
    with AudioFile(recording.path, time_expansion=setup.settings.audio.time_expansion) as file:
        found = find_calls(setup, file.format, advancing(file))
    if file.damage:
        raise AudioError(file.damage)
    return Counts.of(call_spans(recording), found, file.position / file.format.rate_hz)
