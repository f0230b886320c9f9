"""`bittern train`, from reading the labels to writing the model."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bittern import __version__
from bittern.card import Card, Label, Place
from bittern.errors import AudioError, BitternError
from bittern.extras import require_extra
from bittern.model import Model
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio, printable
from bittern_tools import console
from bittern_tools.classify import Scorer
from bittern_tools.labelled import Recording, read_labelled, read_species_names
from bittern_tools.scores import clip_scores
from bittern_tools.training.examples import Examples
from bittern_tools.training.spectrograms import choose_features, read_spectrogram

THRESHOLD = 0.5
MOST_FRAMES = 10_000_000  # 27 hours at 10 ms, which take 3 GB
_CALIBRATION_WINDOWS = 384

_Result = TypeVar("_Result")


class Request(Struct, frozen=True, kw_only=True):
    command: str
    data: Sequence[Path]
    background: Sequence[str]
    output: Path
    test: Path | None
    steps: int | None
    seed: int
    note: str
    place: Place | None


class _Reader:
    """Reads what it can, and names the rest."""

    def __init__(self) -> None:
        self.failed: set[str] = set()

    def each(
        self, recordings: Sequence[Recording], read: Callable[[Recording], _Result]
    ) -> list[_Result]:
        results = []
        with console.progress("Reading") as show_share:
            for done, recording in enumerate(recordings):
                show_share(done / len(recordings))
                try:
                    if recording.path not in self.failed:
                        results.append(read(recording))
                except AudioError as error:
                    self.failed.add(recording.path)
                    console.unreadable(recording.path, error)
        return results


def _rate_and_length(recording: Recording) -> tuple[int, float]:
    with AudioFile(recording.path) as file:
        return file.format.rate_hz, file.frames / file.format.rate_hz


def _check_output(path: Path) -> None:
    if path.suffix.casefold() != ".tflite" or path.is_dir():
        raise BitternError(f"The model's name must end in .tflite, and '{path}' does not.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise BitternError(f"The folder '{path.parent}' cannot be written to.")


def _check_classes(clips_by_label: Counter[str], has_background: bool) -> None:
    if len(clips_by_label) + has_background < 2 or not clips_by_label:
        raise BitternError("Training needs two classes, or one class and some background.")
    if few := sorted(label for label, clips in clips_by_label.items() if clips < 3):
        console.warn(f"These classes have fewer than three recordings: {', '.join(few)}.")
    spellings = Counter(map(str.casefold, clips_by_label))
    if alike := sorted(label for label in clips_by_label if spellings[label.casefold()] > 1):
        raise BitternError(
            f"These labels differ only in case; spell them alike: {', '.join(alike)}."
        )


def _save(flatbuffer: bytes, path: Path) -> None:
    """An earlier model of that name stays whole until this one is."""
    partial = path.with_name(f".{path.name}.part")
    with partial.open("wb") as file:
        file.write(flatbuffer)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def train_model(request: Request) -> bool:
    """False if some audio could not be read, and was left out."""
    began = time.perf_counter()
    recordings = [recording for folder in request.data for recording in read_labelled(folder)]
    noises = (
        list(map(Recording, find_audio(request.background, console.warn)))
        if request.background
        else []
    )
    tests = read_labelled(request.test) if request.test else []
    trained_on = {Path(recording.path).resolve() for recording in recordings}
    if leaked := [test.path for test in tests if Path(test.path).resolve() in trained_on]:
        raise BitternError(f"{leaked[0]} is in both the training and the test data.")
    names = read_species_names(request.data)
    _check_output(request.output)

    reader = _Reader()
    headers = reader.each(recordings, _rate_and_length)
    if not headers:
        raise BitternError("There is no labelled audio that can be read.")
    features = choose_features(rate_hz for rate_hz, _ in headers)
    audio_s = sum(length_s for _, length_s in headers + reader.each(noises, _rate_and_length))
    if audio_s > MOST_FRAMES * features.hop_s:
        limit = console.duration(MOST_FRAMES * features.hop_s)
        raise BitternError(f"There is more audio than training's limit of {limit} at this rate.")
    labelled = reader.each(recordings, lambda each: read_spectrogram(each, features))
    background = reader.each(noises, lambda each: read_spectrogram(each, features))
    clips_by_label = Counter(label for each in labelled for label in each.calls)
    _check_classes(clips_by_label, bool(background) or any(not each.calls for each in labelled))
    require_extra("train", "tensorflow", "keras")
    labels = sorted(clips_by_label)
    steps = request.steps or min(9000, 1000 + 100 * len(labels))
    console.note(
        f"Training {console.count(len(labels), 'label')} on {console.duration(audio_s)} of audio "
        f"at {features.sample_rate_hz} Hz, for {steps:,} steps."
    )

    # These need the extra, and TensorFlow takes seconds to load: mistakes are reported first.
    from bittern_tools.training.network import Network
    from bittern_tools.training.packaging import with_card

    examples = Examples(labelled, background, labels, features, request.seed)
    network = Network(features, len(labels), request.seed)
    with console.progress("Training") as show_share:
        network.fit(examples, steps, show_share)
    graph = network.to_int8(examples.batch(_CALIBRATION_WINDOWS)[0])

    card = Card(
        name=printable(request.output.stem),
        note=request.note,
        place=request.place,
        features=features,
        training={
            "command": printable(request.command),
            "bittern_version": __version__,
            "recordings": len(labelled),
            "background_recordings": len(background),
            "audio_s": round(audio_s),
            "steps": steps,
            "seed": request.seed,
        },
        labels=tuple(Label(label, THRESHOLD, *names.get(label, ())) for label in labels),
    )
    model = Model(with_card(graph, card), str(request.output))
    windows, _ = examples.batch(_CALIBRATION_WINDOWS)
    errors = np.abs([model.graph(window) for window in windows] - network.scores(windows))
    scores = {"largest_int8_error": round(float(errors.max()), 3)}
    if tests:
        scores |= _test_scores(model, tests, reader)
    flatbuffer = with_card(graph, replace(card, scores=scores))
    _save(flatbuffer, request.output)

    console.say(f"Wrote {request.output}, {len(flatbuffer) / 1000:.0f} kB.")
    console.write_table(list(scores.items()))
    console.note(f"Took {console.duration(time.perf_counter() - began)}.")
    return not reader.failed


def _test_scores(model: Model, tests: Sequence[Recording], reader: _Reader) -> dict[str, float]:
    scorer = Scorer(model)
    scored = reader.each(tests, lambda each: (each, scorer.score_whole(each.path)))
    return {
        f"test_{name}": round(value, 3) for name, value in clip_scores(model.card, scored).items()
    }
