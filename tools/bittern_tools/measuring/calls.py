"""Which calls to measure: from annotations, a table of detections, a deployment, or a detector."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from bittern.core.station import Station
from bittern.errors import AudioError, BitternError
from bittern.events import Detection
from bittern.layout import LOG_NAME
from bittern.outputs.log import read_log
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import find_audio
from bittern_tools import console
from bittern_tools.labels.annotations import kind_of, read_audacity, read_raven
from bittern_tools.labels.audio_index import AudioIndex
from bittern_tools.labels.folders import LabelReader, UnlabelledError, in_real_time
from bittern_tools.labels.recording import BACKGROUND, Call
from bittern_tools.measuring.excerpt import Band
from bittern_tools.results.choice import Choice
from bittern_tools.results.detections import Found, chosen
from bittern_tools.results.excerpts import clip_span, kept_file
from bittern_tools.tables import TableRow, read_table

WHOLE_S = float("inf")
_NOT_WRONG = Choice(verdicts=frozenset({"unreviewed", "right", "relabelled"}))


class Marked(NamedTuple):
    start_s: float
    end_s: float  # WHOLE_S for a clip that is all one call
    label: str = ""
    band_hz: Band | None = None
    channel: int | None = None  # or else the loudest
    event: str = ""


class Sheet(NamedTuple):
    """One file's calls. With None, a detector is to find them."""

    path: str
    calls: list[Marked] | None
    time_expansion: int = 1


def detected(setup: Setup, file: AudioFile) -> list[Marked]:
    station, rate_hz = Station(setup, file.format), file.format.rate_hz
    return [
        Marked(
            each.start / rate_hz,
            each.end / rate_hz,
            each.label or each.source,
            (each.low_hz, each.high_hz),
            each.channel,
        )
        for item in file
        for each in station.feed(item)
        if type(each) is Detection
    ]


def _marked(calls: Sequence[Call]) -> list[Marked]:
    return [Marked(*call) for call in calls if call.label.casefold() not in BACKGROUND]


class Finder:
    def __init__(self, label_column: str | None, time_expansion: int) -> None:
        self._label_column, self._time_expansion = label_column, time_expansion
        self._labels = LabelReader(label_column, time_expansion)

    @property
    def has_found_all(self) -> bool:
        return not self._labels.missing

    def of_source(self, source: str) -> Iterator[Sheet]:
        if Path(source, LOG_NAME).is_file():
            yield from self._of_deployment(Path(source))
            return
        paths = find_audio([source], lambda _: None)
        if not Path(source).is_dir():
            yield from self._beside(source)
            return
        try:
            recordings = self._labels.read(Path(source))
        except UnlabelledError:
            console.note(f"No calls are marked in {source}, so each file is taken for one.")
            yield from (Sheet(path, [Marked(0, WHOLE_S)]) for path in paths)
            return
        has_times = any(each.calls for each in recordings)
        for each in recordings:
            whole = (
                [Marked(0, WHOLE_S, ",".join(each.labels))] if each.labels and not has_times else []
            )
            yield Sheet(each.path, _marked(each.calls) or whole)
        if untimed := sum(bool(each.labels and not each.calls) for each in recordings if has_times):
            console.warn(f"Left out {console.count(untimed, 'file')} whose calls are not timed.")

    def _beside(self, path: str) -> Iterator[Sheet]:
        """By the tables that are named for it, or else its folder's events.csv."""
        folder, audio = Path(path).parent, AudioIndex.of_files([path])
        near = [
            each for each in sorted(folder.iterdir()) if each.suffix.casefold() in (".txt", ".csv")
        ]
        tables = [each for each in near if audio.named_like(each) and kind_of(each)]
        tables = tables or [each for each in near if each.name.casefold() == "events.csv"]
        calls = [
            call
            for table in tables
            for sheet in self.of_table(table, [path], is_strict=False)
            for call in sheet.calls or ()
        ]
        if not tables:
            console.note(f"No calls are marked in {path}, so it is taken for one.")
        yield Sheet(path, calls if tables else [Marked(0, WHOLE_S)])

    def of_table(self, table: Path, paths: list[str], is_strict: bool = True) -> Iterator[Sheet]:
        """Unless `is_strict`, the table may speak of other files too."""
        audio, by_path = AudioIndex.of_files(paths), defaultdict[str, list[Marked]](list)
        its_own = paths[0] if len(paths) == 1 else audio.named_like(table)
        for name, calls, is_as_played in self._read(table):
            if path := audio.find(name) if name else its_own:
                by_path[path] += self._in_real_time(path, calls) if is_as_played else calls
            elif is_strict and not name:
                raise BitternError(f"{table} does not say which file it is of; name only that one.")
            elif is_strict:
                self._labels.missing.add(name)
                console.note(f"{table}: there is no audio file '{name}', or there are several.")
        return (Sheet(path, by_path[path]) for path in paths if path in by_path)

    def _in_real_time(self, path: str, calls: list[Marked]) -> list[Marked]:
        as_played = [Call(*each[:5]) for each in calls]
        return _marked(in_real_time(path, as_played, self._time_expansion))

    def _read(self, table: Path) -> Iterator[tuple[str, list[Marked], bool]]:
        """Each file's name and calls, and whether those are timed as the file plays."""
        if kind := kind_of(table):
            by_file = (
                read_raven(table, self._label_column)
                if kind == "raven"
                else {"": read_audacity(table)}
            )
            yield from ((name, _marked(calls), True) for name, calls in by_file.items())
            return
        rows = read_table(table, ["start_s", "end_s"])
        for name, of_file in groupby(
            sorted(rows, key=lambda row: row["file"]), lambda row: row["file"]
        ):
            calls = [
                _of_row(row)
                for row in of_file
                if (row["start_s"] or row["end_s"]) and row["verdict"] != "wrong"
            ]
            yield name, [call for call in calls if call.label.casefold() not in BACKGROUND], False

    def _of_deployment(self, folder: Path) -> Iterator[Sheet]:
        """From the files that were replayed or, where those are not at hand, from the clips."""
        without_audio = 0
        with read_log(folder) as log:
            for file, of_file in groupby(chosen(folder, _NOT_WRONG), lambda each: each.part.file):
                if os.path.isfile(file):  # noqa: PTH113
                    found = list(of_file)
                    calls = [_of_detection(each, each.part.start) for each in found]
                    yield Sheet(file, calls, found[0].part.time_expansion)
                    continue
                for clip, of_clip in groupby(of_file, lambda each: each.clip):
                    found, path = list(of_clip), None
                    with suppress(AudioError):
                        path = kept_file(folder, clip)
                    if path:
                        start, _ = clip_span(log, found[0])
                        yield Sheet(
                            str(folder / clip), [_of_detection(each, start) for each in found]
                        )
                    without_audio += len(found) * (not path)
        if without_audio:
            console.warn(
                f"Left out {console.count(without_audio, 'detection')} with no audio at hand."
            )


def _of_detection(found: Found, origin: int) -> Marked:
    start_s, end_s = (
        max(0, each - origin) / found.part.rate_hz for each in (found.start, found.end)
    )
    return Marked(
        start_s, end_s, found.name, (found.low_hz, found.high_hz), found.channel, found.event
    )


def _of_row(row: TableRow) -> Marked:
    band_hz = (
        (row.number("low_hz"), row.number("high_hz")) if row["low_hz"] and row["high_hz"] else None
    )
    if band_hz and band_hz[0] > band_hz[1]:
        raise row.mistake("low_hz is above high_hz.")
    channel = round(row.number("channel")) if row["channel"] else None
    label = row["true_label"] or row["label"] or row["source"]
    return Marked(*row.span_s("start_s", "end_s"), label, band_hz, channel, row["event"])
