"""A deployment's verdicts, as labelled recordings.

The rest of a clip may hold calls that nobody has judged, so each detection is cut out of it.
"""

import atexit
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import soundfile

from bittern.errors import AudioError, BitternError
from bittern.outputs.clip_plans import safe_name
from bittern.outputs.log import read_log
from bittern_tools.console import count, note
from bittern_tools.labels.recording import BACKGROUND, UNNAMED, Recording
from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import Found, chosen_in
from bittern_tools.results.excerpts import read_excerpt
from bittern_tools.results.logged import logged_parts
from bittern_tools.results.verdicts import Verdicts, read_verdicts

_REVIEWED = Choice(verdicts=frozenset({"right", "wrong", "relabelled"}))
_LEAST_SAMPLES = 24_000
_LOOK_BACK_S = 60


def _beside(log: sqlite3.Connection, found: Found, verdicts: Verdicts) -> list[Found]:
    """The detections that lie mostly within it or about it, itself among them."""
    near = found.start - _LOOK_BACK_S * found.part.rate_hz, found.end
    return [
        other
        for other in chosen_in(log, found.part, Choice(), verdicts, near)
        if other.channel == found.channel
        and 2 * (min(found.end, other.end) - max(found.start, other.start))
        >= min(other.end - other.start, found.end - found.start)
    ]


def _labels(found: Found, beside: list[Found], is_named: bool) -> list[str] | None:
    """None where it is not sure what is there."""
    labels = [each.true_label for each in beside if each.true_label]
    if not labels and found.verdict == "right":
        return None if is_named else [UNNAMED]
    # A wrong name for one species must not teach the model to pass over another.
    if not labels and any(each.label and not each.verdict for each in beside):
        return None
    return [label for label in labels if label.casefold() not in BACKGROUND]


def read_reviewed(folder: Path) -> Iterator[Recording]:
    if not (verdicts := read_verdicts(folder)):
        raise BitternError(f"Nothing in '{folder}' has been reviewed; use `bittern serve`.")
    scratch = Path(tempfile.mkdtemp(prefix="bittern-reviewed-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    judged = {each.subject.audio for each in verdicts}
    is_named, left_out = any(each.true_label for each in verdicts), 0
    cut: set[tuple[int, ...]] = set()
    with read_log(folder) as log:
        for part in (part for part in logged_parts(log) if part.audio in judged):
            for found in chosen_in(log, part, _REVIEWED, verdicts):
                if (span := (part.stream, found.channel, found.start, found.end)) in cut:
                    continue
                labels = _labels(found, _beside(log, found, verdicts), is_named)
                path = scratch / f"{safe_name(found.name)}_{found.event}.wav"
                if labels is not None and _write_excerpt(folder, log, found, path):
                    cut.add(span)
                    yield Recording.of(str(path), labels)
                else:
                    left_out += 1
    note(f"Using {count(len(cut), 'reviewed detection')} of {folder}.")
    if left_out:
        note(f"Left out {left_out:,} with no clip or name, or wrong beside one still unreviewed.")


def _write_excerpt(folder: Path, log: sqlite3.Connection, found: Found, path: Path) -> bool:
    margin = max(0, min(_LEAST_SAMPLES, found.part.rate_hz) - (found.end - found.start)) // 2
    try:
        samples, _ = read_excerpt(folder, log, found, found.start - margin, found.end + margin)
    except AudioError:
        return False
    soundfile.write(path, samples, found.part.rate_hz, "FLOAT")
    return True
