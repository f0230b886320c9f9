"""Detections for Raven and Audacity, placed on the audio as those programs play it.

A live run has no file, so its detections are placed on its clips.
"""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path, PurePath

from bittern.errors import BitternError
from bittern.events import NOT_TRIGGERED, NOT_TRIGGERED_IDLE
from bittern.outputs.log import read_log
from bittern.sources.folders import printable
from bittern.sources.triggered import Silence, Silences
from bittern_tools import raven
from bittern_tools.console import count, note, warn
from bittern_tools.raven import Selection
from bittern_tools.results.choice import Choice, chosen_parts
from bittern_tools.results.detections import Found, chosen_in
from bittern_tools.results.excerpts import clip_span
from bittern_tools.results.logged import LoggedPart
from bittern_tools.results.verdicts import read_verdicts


def _selection(found: Found, file: str, start: float, end: float, origin_s: float) -> Selection:
    part = found.part
    box = start / part.rate_hz, end / part.rate_hz, found.low_hz, found.high_hz
    name = found.name, found.score_text
    return Selection(file, found.channel, *box, *name, part.time_expansion, origin_s)


class _Sequence:
    """Lays audio end to end, as Raven does when it opens several files."""

    def __init__(self, choice: Choice) -> None:
        self._choice, self._played_s = choice, 0.0
        self.unplaced = 0

    def selections(self, folder: Path) -> Iterator[Selection]:
        verdicts = read_verdicts(folder)
        with read_log(folder) as log:
            parts_in_order = chosen_parts(log, self._choice)
            for (file, _), parts in groupby(parts_in_order, attrgetter("file", "likeness")):
                length_s = 0.0
                for part in parts:
                    found = chosen_in(log, part, self._choice, verdicts)
                    if file:
                        silences = _silences(log, part)
                        yield from self._on_file(found, silences)
                        frames = part.time_expansion * silences.stored(part.end - part.start)
                        length_s = max(length_s, frames / part.rate_hz)
                    else:
                        yield from self._on_clips(found, log, folder)
                self._played_s += length_s

    def _on_file(self, detections: Iterable[Found], silences: Silences) -> Iterator[Selection]:
        for found in detections:
            start, end = found.start - found.part.start, found.end - found.part.start
            shift = start - silences.stored(start)
            yield _selection(found, found.part.file, start - shift, end - shift, self._played_s)

    def _on_clips(
        self, detections: Iterable[Found], log: sqlite3.Connection, folder: Path
    ) -> Iterator[Selection]:
        at_hand: dict[str, tuple[int, int, float]] = {}  # each clip's start, end and origin
        for found in detections:
            if not found.clip:
                self.unplaced += 1
                continue
            if found.clip not in at_hand:
                at_hand = {clip: span for clip, span in at_hand.items() if span[1] > found.start}
                first, last = clip_span(log, found)
                at_hand[found.clip] = first, last, self._played_s
                self._played_s += (last - first) / found.part.rate_hz
            first, last, origin_s = at_hand[found.clip]
            span = max(found.start, first) - first, min(found.end, last) - first
            yield _selection(found, printable(str(folder / found.clip)), *span, origin_s)


def _silences(log: sqlite3.Connection, part: LoggedPart) -> Silences:
    ends: dict[int, int] = {}  # The edge of a window may have split a silence in two.
    for span in reversed(part.effort(log)):
        if span.gap in (NOT_TRIGGERED, NOT_TRIGGERED_IDLE):
            ends[span.start] = ends.pop(span.end, span.end)
    return Silences(Silence(start - part.start, ends[start] - start) for start in sorted(ends))


def _audacity_lines(selections: Iterable[Selection]) -> Iterator[str]:
    for each in selections:
        start_s, end_s, low_hz, high_hz = each.as_played
        yield f"{start_s:.6f}\t{end_s:.6f}\t{raven.on_one_line(each.label)}\n"
        yield f"\\\t{low_hz:.6f}\t{high_hz:.6f}\n"


def _of_one_file(selections: Iterable[Selection]) -> Iterator[Selection]:
    """Nothing is printed until it is sure."""
    files = set()
    for each in selections:
        files.add((each.file, each.origin_s))
        if len(files) > 1:
            raise BitternError("Audacity needs a table for each file; name a folder with -o.")
        yield each


def write_selections(form: str, folders: list[Path], choice: Choice, output: Path | None) -> None:
    sequence = _Sequence(choice)
    selections = (each for folder in folders for each in sequence.selections(folder))
    if output:
        _write_by_file(form, selections, output)
    elif form == "raven":
        sys.stdout.writelines(raven.lines(selections))
    else:
        sys.stdout.writelines(list(_audacity_lines(_of_one_file(selections))))
    if sequence.unplaced:
        warn(f"Left out {count(sequence.unplaced, 'detection')} of live runs, that no clip holds.")


def _write_by_file(form: str, selections: Iterable[Selection], output: Path) -> None:
    """In folders like the audio's, since recorders at different sites give files the same names."""
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise BitternError(f"'{output}' may hold tables that were edited; name a new folder.")
    output.mkdir(parents=True, exist_ok=True)
    lines: Callable[[Iterable[Selection]], Iterator[str]]
    lines, suffix = (
        (raven.lines, ".selections.txt") if form == "raven" else (_audacity_lines, ".txt")
    )
    written = 0
    for (file, _), of_file in groupby(selections, attrgetter("file", "origin_s")):
        folders = (part for part in PurePath(file).parent.parts if part not in ("/", ".."))
        folder, name = Path(output, *folders), PurePath(file)
        folder.mkdir(parents=True, exist_ok=True)
        path, copy = folder / f"{name.stem}{suffix}", 1
        while path.exists():
            path, copy = folder / f"{name.stem}.{copy + 1}{suffix}", copy + 1
        in_file = (each._replace(origin_s=0) for each in of_file)
        path.write_text("".join(lines(in_file)), encoding="utf-8")
        written += 1
    note(f"Wrote {count(written, 'table')} in {output}.")
