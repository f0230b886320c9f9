"""`bittern evaluate`: detectors and models against labelled audio."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from bittern.card import Card
from bittern.config import AudioInput, Classifier, Detector, Settings, load_settings
from bittern.errors import BitternError
from bittern.extras import require_extra
from bittern.model import Model
from bittern.setup import Setup
from bittern_tools import console
from bittern_tools.bandwidth import band_warning
from bittern_tools.evaluation.detectors import Counts, alone, count_in_file, is_timed
from bittern_tools.evaluation.trial import Trial
from bittern_tools.evaluation.units import score_units
from bittern_tools.evaluation.windows import Windows, WindowScorer
from bittern_tools.labels.folders import read_species_names
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.packaging import check_report_destination, save

_LABELS_NAMED = 8


def score_detector(
    detector: Detector, settings: Settings, recordings: Sequence[Recording], reader: Reader
) -> Counts:
    timed, setup = list(filter(is_timed, recordings)), alone(detector, settings)
    return Counts.total(reader.in_parallel(timed, count_in_file, setup, "Listening"))


def _with_scores(scorer: WindowScorer, recording: Recording) -> tuple[Recording, Windows]:
    return recording, scorer(recording.path)


def try_model(
    model: Model,
    recordings: Sequence[Recording],
    reader: Reader,
    like: Classifier | None = None,
    audio: AudioInput | None = None,
) -> Trial:
    scorer = WindowScorer(model, like, audio)
    trial = Trial(model.card, reader.in_parallel(recordings, _with_scores, scorer, "Scoring"))
    if like and like.threshold is not None:
        trial.thresholds = np.full(len(trial.labels), like.threshold)
    return trial


def in_the_models_words(
    recordings: Sequence[Recording], card: Card, species: Mapping[str, Sequence[str]]
) -> list[Recording]:
    """A label that the model lacks may be the name of a species that it has just one label for."""
    by_name: defaultdict[str, set[str]] = defaultdict(set)
    for each in card.labels:
        for name in filter(None, [each.label, each.common_name, each.scientific_name]):
            by_name[name.casefold()].add(each.label)
    known = {each.label for each in card.labels}

    def translate(label: str) -> str:
        found = (
            by_name.get(name.casefold(), ()) for name in [label, *species.get(label, ())[::-1]]
        )
        return label if label in known else next((min(s) for s in found if len(s) == 1), label)

    translated = [
        Recording.of(
            each.path,
            map(translate, each.labels),
            (call._replace(label=translate(call.label)) for call in each.calls),
        )
        for each in recordings
    ]
    if unknown := sorted({label for each in translated for label in each.labels} - known):
        names = ", ".join(unknown[:_LABELS_NAMED]) + " and more" * (len(unknown) > _LABELS_NAMED)
        console.warn(f"To '{card.name}' these labels are background, since it lacks them: {names}.")
    return translated


def figure_text(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{3 if value < 10 else 1}f}"


def evaluate(
    data: Path,
    setup: Setup,
    label_column: str | None,
    report: Path | None,
    as_csv: bool,
    jobs: int | None,
) -> bool:
    """False if some audio was missing or could not be read."""
    settings = setup.settings
    reader = Reader(label_column, settings.audio.time_expansion, jobs)
    if report:
        if len(setup.models) != 1:
            raise BitternError("A report is of one model; name it with --model.")
        require_extra("analysis", "matplotlib", "jinja2")
        check_report_destination(report)
    recordings = reader.labelled([data])
    has_times = any(recording.calls for recording in recordings)
    if not setup.models and not (has_times and settings.detectors):
        raise BitternError(
            f"To score a detector, '{data}' needs timed calls: an events.csv, or Raven or Audacity "
            "tables."
            if settings.detectors
            else "The settings have no detector or classifier."
        )

    for rate_hz in sorted(reader.rates_hz):
        if warning := band_warning(setup, rate_hz):
            console.warn(warning)

    results: dict[str, dict[str, float]] = {}
    for name, detector in settings.detectors.items() if has_times else ():
        results[name] = score_detector(detector, settings, recordings, reader).figures()
    for name, model in setup.models.items():
        translated = in_the_models_words(recordings, model.card, read_species_names([data]))
        trial = try_model(model, translated, reader, settings.classifiers[name], settings.audio)
        results[name] = trial.figures()
        if report:
            from bittern_tools.evaluation.report import render

            save(render(trial, f"the labelled audio in {data}").encode(), report)

    _show(results, as_csv)
    return reader.has_read_all


def evaluate_units(data: Path, folder: Path, label_column: str | None, as_csv: bool) -> bool:
    reader = Reader(label_column)
    _show({"units": score_units(folder, reader.labelled([data]), reader)}, as_csv)
    return reader.has_read_all


def _show(results: Mapping[str, Mapping[str, float]], as_csv: bool) -> None:
    rows = [
        (name, key, figure_text(value)) for name in results for key, value in results[name].items()
    ]
    if as_csv:
        console.write_csv(("source", "measure", "value"), ((console.cell(n), *r) for n, *r in rows))
    else:
        console.write_table(rows)


def setup_to_evaluate(config: str | None, model: str | None) -> Setup:
    """A model that is named with no settings is scored alone."""
    settings, folder = (
        load_settings(config or "birds") if config or not model else (Settings(), Path())
    )
    return Setup.load(replace(settings, triggers=(), schedule=()), folder, model)
