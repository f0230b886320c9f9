"""`bittern tune`: the detector settings that best find some labelled calls."""

import os
from collections.abc import Sequence
from itertools import batched
from operator import itemgetter
from pathlib import Path

import numpy as np

from bittern.config import ClickDetector, RegionDetector, Settings, parse_settings
from bittern.config.reader import settings_text
from bittern.config.rewriting import with_detector
from bittern.errors import AudioError, BitternError, suggest
from bittern_tools import console
from bittern_tools.bandwidth import band_warning
from bittern_tools.evaluation.detectors import Counts, alone, is_timed
from bittern_tools.evaluation.search import Excerpt, Searcher, Tunable, starts
from bittern_tools.labels.reading import Reader
from bittern_tools.labels.recording import Recording
from bittern_tools.packaging import check_destination, save
from bittern_tools.pool import in_parallel

MOST_SAMPLES = 2**27
FEWEST_CALLS = 3
_MOST_FOLDS = 5
_MOST_COPIED_BYTES = 2e9


def _choose(settings: Settings, wanted: str | None) -> str:
    names = list(settings.detectors)
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise BitternError("The settings have no detector to tune; add `calls: {type: energy}`.")
    raise BitternError(
        f"Say which detector to tune with --detector; {suggest(wanted or '', names)}"
    )


def _read(data: Path, reader: Reader, time_expansion: int) -> list[Excerpt]:
    recordings = list(filter(is_timed, reader.labelled([data])))
    total = 0

    def read(recording: Recording) -> Excerpt:
        nonlocal total
        excerpt = Excerpt.read(recording, time_expansion)
        if (total := total + excerpt.samples.size) > MOST_SAMPLES:
            raise BitternError(f"Tuning takes up to {MOST_SAMPLES:,} samples; give it fewer files.")
        return excerpt

    excerpts = reader.each(recordings, read, "Reading")
    if sum(np.count_nonzero(np.diff(each.calls)) for each in excerpts) < FEWEST_CALLS:
        raise BitternError(
            f"Tuning needs {FEWEST_CALLS} or more calls with a start and an end, in an events.csv "
            f"or in Raven or Audacity tables, and '{data}' has too few."
        )
    return excerpts


def _fit(
    searcher: Searcher, given: Tunable, samples: Sequence[Sequence[int]], jobs: int | None
) -> list[Tunable]:
    """The best detector for each sample of the excerpts."""
    types = starts(given)
    tasks = [(start, sample) for sample in samples for start in types]
    with in_parallel(
        "Tuning", Searcher.search, searcher, tasks, lambda _: searcher.worth_bytes, jobs
    ) as results:
        found = []
        for _, result in results:
            if isinstance(result, AudioError):
                raise BitternError(f"The audio cannot be used: {result}.")
            found.append(result)
    return [max(rivals, key=itemgetter(0))[1] for rivals in batched(found, len(types), strict=True)]


def tune(
    data: Path,
    config: str,
    output: Path,
    detector: str | None,
    label_column: str | None,
    jobs: int | None,
) -> bool:
    """False if some audio was missing or could not be read."""
    text, folder = settings_text(config)
    settings = parse_settings(text, config)
    reader = Reader(label_column, settings.audio.time_expansion)
    name = _choose(settings, detector)
    given = settings.detectors[name]
    if isinstance(given, ClickDetector):
        raise BitternError("A click has no length to match, so set its threshold_db by hand.")
    with_detector(text, name, given)  # It may refuse, so this is tried first.
    check_destination(output, [".yaml", ".yml"])
    excerpts = _read(data, reader, settings.audio.time_expansion)
    if isinstance(given, RegionDetector) and not given.band_at(rate_hz := min(reader.rates_hz)):
        raise BitternError(str(band_warning(alone(given, settings), rate_hz)))
    # Each process has its own copy of the audio.
    audio_bytes = sum(each.samples.nbytes for each in excerpts)
    jobs = jobs or min(os.process_cpu_count() or 1, int(_MOST_COPIED_BYTES // max(1, audio_bytes)))

    # Files with calls come first, so that every fold has some.
    excerpts.sort(key=lambda each: not len(each.calls))
    folds = min(_MOST_FOLDS, sum(bool(len(each.calls)) for each in excerpts))
    everyone = range(len(excerpts))
    others = [[n for n in everyone if n % folds != fold] for fold in range(folds) if folds > 1]
    tuned, *without_fold = _fit(Searcher(excerpts, settings), given, [everyone, *others], jobs)

    before, after = ([e.score(each, settings) for e in excerpts] for each in (given, tuned))
    left_out = [excerpts[n].score(without_fold[n % folds], settings) for n in everyone if others]
    if Counts.total(before).f1 > Counts.total(after).f1:
        console.say("No settings that were tried beat the ones given, which are kept.")
        after = before
    else:
        text = with_detector(text, name, tuned)
    save(text, output)
    if settings.classifiers and folder != Path() and not folder.samefile(output.parent):
        console.warn(f"Paths in {output} now start from its own folder.")
    console.say(f"Wrote {output}. F1 of '{name}':")
    _show(excerpts, list(filter(None, [before, after, left_out])))
    return reader.has_read_all


def _show(excerpts: Sequence[Excerpt], columns: Sequence[Sequence[Counts]]) -> None:
    """Each column has the counts of every file."""
    rows: list[Sequence[object]] = [
        ("", "calls", "before", "tuned", "left out")[: 2 + len(columns)]
    ]
    for place, excerpt in enumerate(excerpts[:20]):
        if len(excerpt.calls):
            rows.append(
                (excerpt.path, len(excerpt.calls), *(f"{c[place].f1:.3f}" for c in columns))
            )
    totals = [Counts.total(column) for column in columns]
    console.write_table([*rows, ("all", totals[0].labelled, *(f"{t.f1:.3f}" for t in totals))])
    if len(columns) > 2:
        console.say(
            "'left out' is with settings tuned on the other files: expect that on new audio."
        )
