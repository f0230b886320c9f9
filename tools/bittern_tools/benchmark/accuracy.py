"""The presets and the shipped model against people's labels, through `replay` and `classify`."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from msgspec.structs import replace

from bittern.config import load_settings
from bittern.model import Model
from bittern.outputs.log import read_log
from bittern.setup import Setup
from bittern_tools.classify import Scorer
from bittern_tools.detections import read_detections
from bittern_tools.labelled import read_labelled
from bittern_tools.replay.batch import replay_files
from bittern_tools.scores import Spans, clip_scores, count_matches, overlaps_s
from bittern_tools.tables import read_table


def _by_file(rows: list[tuple[str, float, float]]) -> defaultdict[str, Spans]:
    spans = defaultdict(list)
    for file, start_s, end_s in rows:
        spans[Path(file).name].append((start_s, end_s))
    return defaultdict(lambda: np.empty((0, 2)), {f: np.array(rows) for f, rows in spans.items()})


def _labelled_and_found(folder: Path, preset: str) -> tuple[dict[str, Spans], dict[str, Spans]]:
    table = read_table(folder / "events.csv", ["file", "start_s", "end_s"])
    labelled = [(row["file"], row.seconds("start_s"), row.seconds("end_s")) for row in table]
    settings, _ = load_settings(preset)
    with TemporaryDirectory() as scratch:
        replay_files(
            [str(folder)], Setup(replace(settings, classifiers={}, triggers=()), {}), Path(scratch)
        )
        with read_log(Path(scratch)) as log:
            found = [
                (row.file, float(row.start_s), float(row.end_s)) for row in read_detections(log)
            ]
    return _by_file(labelled), _by_file(found)


def song_f1(folder: Path) -> float:
    labelled, found = _labelled_and_found(folder, "song")
    matches = sum(count_matches(spans, found[file]) for file, spans in labelled.items())
    return 2 * matches / sum(map(len, [*labelled.values(), *found.values()]))


def bird_detector_shares(folder: Path) -> tuple[float, float]:
    """The share of labelled calls that it touches, and of empty clips' time that it is open."""
    labelled, found = _labelled_and_found(folder, "birds")
    touched = [(overlaps_s(spans, found[file]) > 0).any(axis=1) for file, spans in labelled.items()]
    empty = [Path(each.path) for each in read_labelled(folder) if not each.calls]
    open_s = sum(np.diff(found[path.name]).sum() for path in empty)
    empty_s = sum(soundfile.info(path).duration for path in empty)
    return float(np.concatenate(touched).mean()), float(open_s / empty_s)


def model_scores(folder: Path, model: Model) -> dict[str, float]:
    scorer = Scorer(model)
    return clip_scores(
        model.card, [(each, scorer.score_whole(each.path)) for each in read_labelled(folder)]
    )
