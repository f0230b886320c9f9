"""`bittern train`, from reading the labels to writing the model and its report."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bittern import __version__
from bittern.card import USUAL_THRESHOLD, Card, Features, Label, Place
from bittern.errors import BitternError
from bittern.extras import require_extra
from bittern.model import Model
from bittern.sources.folders import find_audio, printable
from bittern_tools import console
from bittern_tools.evaluation.evaluate import figure_text, in_the_models_words, try_model
from bittern_tools.evaluation.trial import Trial
from bittern_tools.evaluation.windows import WindowScorer
from bittern_tools.exporting.label_files import named
from bittern_tools.labels.folders import read_species_names
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.packaging import check_destination, check_report_destination, save
from bittern_tools.training.dataset import count_classes, hold_out, refuse_overlap, without_copies
from bittern_tools.training.learner import Learner
from bittern_tools.training.survey import Surveyed, survey

_RECORDINGS_COMPARED = 100
_WORRYING_ERROR = 0.25


class Request(Struct, frozen=True, kw_only=True):
    command: str
    data: Sequence[Path]
    background: Sequence[str]
    output: Path
    test: Path | None
    base: Path | None
    label_column: str | None
    steps: int | None
    seed: int
    note: str
    place: Place | None


def _read(
    request: Request, reader: Reader
) -> tuple[list[Surveyed], list[Surveyed], list[Recording]]:
    """The labelled recordings, the background, and the test recordings."""
    recordings = reader.labelled(request.data)
    noise_paths = find_audio(request.background, console.warn) if request.background else []
    tests = reader.labelled([request.test]) if request.test else []
    paths = {recording.path for recording in recordings}
    everything = [*recordings, *(Recording(path) for path in noise_paths if path not in paths)]
    surveyed = without_copies(reader.each(everything, survey, "Surveying"))
    refuse_overlap(surveyed, reader.each(tests, survey, "Surveying"))
    labelled = [each for each in surveyed if each.recording.path in paths]
    return labelled, [each for each in surveyed if each.recording.path not in paths], tests


def _learner(
    request: Request,
    labelled: list[Surveyed],
    noises: list[Surveyed],
    labels: list[str],
    reader: Reader,
) -> Learner:
    if request.base:
        from bittern_tools.training.head import Head

        return Head(request.base, labelled + noises, labels, reader)
    from bittern_tools.training.from_scratch import FromScratch

    return FromScratch(labelled, noises, labels, reader, request.steps, request.seed)


def _first_card(
    request: Request,
    surveyed: Sequence[Surveyed],
    labels: Sequence[str],
    names: Mapping[str, tuple[str, str]],
) -> Card:
    return Card(
        name=printable(request.output.stem),
        note=request.note,
        place=request.place,
        features=Features.of_waveform(1, 1, 0),  # until a learner says
        training={
            "command": printable(request.command),
            "bittern_version": __version__,
            "recordings": len(surveyed),
            "audio_s": round(sum(each.length_s for each in surveyed)),
            "seed": request.seed,
        },
        labels=tuple(
            Label(label, USUAL_THRESHOLD, *names[label])
            if label in names
            else named(label, USUAL_THRESHOLD, may_be_lower_case=False)
            for label in labels
        ),
    )


def _rounded(prefix: str, figures: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": round(value, 3) for name, value in figures.items()}


def _largest_rounding_error(
    learner: Learner, model: Model, recordings: Sequence[Recording], reader: Reader
) -> float:
    scorer, some = WindowScorer(model), recordings[:: -(-len(recordings) // _RECORDINGS_COMPARED)]

    def error(recording: Recording) -> float:
        heard = scorer(recording.path)
        # After a gap, the recorder's windows no longer lie where training's do.
        return 0 if heard.has_gaps else learner.rounding_error(recording.path, heard)

    errors = reader.each(some, error, "Comparing")
    if (largest := max(errors, default=0)) > _WORRYING_ERROR:
        console.warn(
            f"In the recorder, scores differ by up to {largest:.2f} from those in training."
        )
    return round(largest, 3)


def train_model(request: Request) -> bool:
    """False if some audio was missing or could not be read, and was left out."""
    began, reader = time.perf_counter(), Reader(request.label_column)
    report = request.output.with_suffix(".html")
    check_destination(request.output)
    check_report_destination(report)
    if request.base and request.base.resolve() == request.output.resolve():
        raise BitternError("The output would overwrite the base; give it another name.")
    labelled, noises, tests = _read(request, reader)
    recordings = [each.recording for each in labelled + noises]
    counts, names = count_classes(recordings), read_species_names(request.data)
    require_extra("train", "matplotlib", "jinja2")
    from bittern_tools.evaluation.report import render

    learner = _learner(request, labelled, noises, sorted(counts), reader)
    card = learner.describe(_first_card(request, labelled + noises, sorted(counts), names))
    tests = in_the_models_words(tests, card, read_species_names(filter(None, [request.test])))
    held_out = set().union(
        *(hold_out([e.recording for e in x], request.seed) for x in (labelled, noises))
    )
    unseen = [each for each in recordings if each.path in held_out]
    if any(each.labels for each in unseen):
        learner.fit(held_out)
        trial = try_model(Model(learner.package(card), card.name), unseen, reader)
        trial.choose_thresholds()
    else:
        console.warn("There are too few recordings to hold any out, so the model is unchecked.")
        trial = Trial(card, [])
    labels = zip(card.labels, trial.thresholds.tolist(), strict=True)
    card = replace(card, labels=tuple(replace(label, threshold=each) for label, each in labels))

    learner.fit(held_out=())
    model = Model(learner.package(card), card.name)
    error = _largest_rounding_error(learner, model, recordings, reader)
    scores = _rounded("held_out", trial.figures()) if trial.clips else {}
    if tests:
        scores |= _rounded("test", try_model(model, tests, reader).figures())
    card = replace(card, scores=scores | {"largest_rounding_error": error})

    flatbuffer = learner.package(card)
    scored_on = (
        f"{console.count(len(unseen), 'whole recording')} that were held out, before the model "
        "went on to learn from those too. The thresholds were chosen on the same audio"
    )
    checks = {"Largest change in a score, from training to the recorder": f"{error:.3f}"}
    save(flatbuffer, request.output)
    save(render(trial, scored_on, counts, checks).encode(), report)
    console.say(
        f"Wrote {request.output}, {len(flatbuffer) / 1000:,.0f} kB, and its report, {report}."
    )
    console.write_table([(name, figure_text(value)) for name, value in card.scores.items()])
    if card.licence:
        console.say(f"Licence: {card.licence}")
    console.note(f"Took {console.duration(time.perf_counter() - began)}.")
    return reader.has_read_all
