"""Labelled folders. docs/training.md lists their forms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bittern.errors import AudioError, BitternError, suggest
from bittern.layout import REVIEW_NAME
from bittern.sources.file import AudioFile
from bittern.sources.folders import is_deployment, is_hidden
from bittern_tools.console import count, note, warn
from bittern_tools.labels.annotations import (
    LABEL_COLUMNS,
    is_birdnets,
    kind_of,
    read_audacity,
    read_raven,
)
from bittern_tools.labels.audio_index import AudioIndex
from bittern_tools.labels.discovered import MANIFEST, read_discovered
from bittern_tools.labels.recording import BACKGROUND, UNNAMED, Call, Recording
from bittern_tools.labels.reviewed import read_reviewed
from bittern_tools.tables import TableRow, column_name, read_table

_SUGGESTIONS = 20  # Each searches every name.


class UnlabelledError(BitternError):
    """A folder has audio with no label of any kind."""


def _table(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.casefold() == name), None)


def _classes(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if label and label.casefold() not in BACKGROUND]


class LabelReader:
    """Names each label whose audio is missing, and leaves it out."""

    def __init__(self, label_column: str | None = None, time_expansion: int = 1) -> None:
        self._label_column, self._time_expansion = label_column, time_expansion
        self.missing: set[str] = set()

    def read(self, folder: Path) -> list[Recording]:
        if not folder.is_dir():
            raise BitternError(f"There is no folder '{folder}'.")
        if (folder / MANIFEST).exists():
            return [
                Recording.of(path, (call.label for call in calls), calls)
                for path, calls in read_discovered(folder)
            ]
        if (folder / REVIEW_NAME).exists() or is_deployment(folder):
            return list(read_reviewed(folder))
        audio = AudioIndex.of_folder(folder)
        labels, events = _table(folder, "labels.csv"), _table(folder, "events.csv")
        if labels or events:
            found = self._from_tables(audio, labels, events)
        else:
            found = self._from_annotations(folder, audio) or dict(_from_class_folders(audio))
        if unused := [path for path in audio.paths if path not in found]:
            warn(f"No label names {count(len(unused), 'file')}, such as {unused[0]}; left out.")
        return [found[path] for path in audio.paths if path in found]

    def _find(self, audio: AudioIndex, name: str, where: str, beside: Path | None = None) -> str:
        """Empty if it is missing."""
        path = audio.find(name, beside)
        if not path and name not in self.missing:
            self.missing.add(name)
            advice = f"; {suggest(name, audio.names)}" if len(self.missing) <= _SUGGESTIONS else "."
            note(f"{where}: there is no audio file '{name}', or there are several{advice}")
        return path or ""

    def _from_tables(
        self, audio: AudioIndex, labels: Path | None, events: Path | None
    ) -> dict[str, Recording]:
        """A `labels.csv` decides the classes, and beside it `events.csv` only times them."""
        classes: dict[str, list[str]] = {}
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for row in read_table(labels, ["file", "label"]) if labels else ():
            classes.setdefault(self._find(audio, row["file"], row.place), []).append(row["label"])
        for row in read_table(events, ["file", "start_s", "end_s"]) if events else ():
            path, named = self._find(audio, row["file"], row.place), self._label_of(row)
            spelt = {each.casefold(): each for each in classes.get(path, ())} if labels else {}
            label = named or (min(spelt.values()) if len(spelt) == 1 else "") or UNNAMED
            has_times = bool(row["start_s"] or row["end_s"])
            if has_times:
                span_s = row.span_s("start_s", "end_s")
                calls[path].append(Call(*span_s, spelt.get(label.casefold(), label)))
            if not labels:
                classes.setdefault(path, []).append(label if has_times else named)
        return {p: Recording.of(p, _classes(each), calls[p]) for p, each in classes.items() if p}

    def _label_of(self, event: TableRow) -> str:
        names = [column_name(self._label_column or "label"), "label", *LABEL_COLUMNS]
        return next((event[name] for name in names if name in event.cells), "")

    def _from_annotations(self, folder: Path, audio: AudioIndex) -> dict[str, Recording]:
        tables = {
            path: kind
            for path in sorted(folder.rglob("*"))
            if path.suffix.casefold() in (".txt", ".csv") and path.is_file()
            if not any(map(is_hidden, path.relative_to(folder).parts)) and (kind := kind_of(path))
        }
        guesses, is_sorted = set(filter(is_birdnets, tables)), all("/" in x for x in audio.names)
        if guesses and (is_sorted or len(guesses) < len(tables)):
            note(f"Passing over BirdNET's results, such as {min(guesses)}.")
            tables = {path: kind for path, kind in tables.items() if path not in guesses}
        elif guesses:
            warn("The only labels are BirdNET's results, which are taken to have been checked.")

        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for table, kind in tables.items():
            for path, found in self._read_table(table, kind, audio):
                calls[path] += found
        if calls.pop("", None) and not calls:
            raise BitternError(f"No table in '{folder}' belongs to any of its audio files.")
        in_life = {
            path: in_real_time(path, found, self._time_expansion) for path, found in calls.items()
        }
        return _with_folders(in_life, audio) if calls else {}

    def _read_table(
        self, table: Path, kind: str, audio: AudioIndex
    ) -> Iterator[tuple[str, list[Call]]]:
        is_raven = kind == "raven"
        by_file = read_raven(table, self._label_column) if is_raven else {"": read_audacity(table)}
        written: dict[str, str] = {}
        for name, calls in by_file.items():
            if name:
                found = self._find(audio, name, str(table), table.parent)
                if found and written.setdefault(found, name).casefold() != name.casefold():
                    raise BitternError(
                        f"In {table}, both {written[found]} and {name} could be {found}."
                    )
                yield found, calls
            elif path := audio.named_like(table):
                yield path, calls
            elif calls:
                self.missing.add(str(table))
                note(f"{table}: there is no audio file whose name this table's begins with.")
                yield "", calls


def in_real_time(path: str, calls: list[Call], time_expansion: int) -> list[Call]:
    """Raven and Audacity show a file as it plays: perhaps slowed, or without its silences."""
    try:
        with AudioFile(path, time_expansion=time_expansion) as file:
            factor, silences, rate_hz = file.time_expansion, file.silences, file.format.rate_hz
    except AudioError:
        return calls  # It is reported when it is read.

    def real_s(played_s: float) -> float:
        stored = played_s / factor * rate_hz
        return played_s / factor + (silences.real(stored) - stored) / rate_hz

    return [
        Call(
            real_s(start_s),
            real_s(end_s),
            label,
            band and (band[0] * factor, band[1] * factor),
            channel,
        )
        for start_s, end_s, label, band, channel in calls
    ]


def _folder_labels(name: str) -> list[str]:
    """As in BirdNET-Analyzer: `A,B` holds both, and `-A` holds what might be mistaken for A."""
    labels = (label.strip() for label in name.partition("/")[0].split(","))
    return _classes(label for label in labels if not label.startswith("-"))


def _with_folders(calls: Mapping[str, list[Call]], audio: AudioIndex) -> dict[str, Recording]:
    """Sub-folders are classes too if the tables bear that out, and otherwise perhaps sites."""
    sorted_as = {path: _folder_labels(name) for name, path in audio.names.items() if "/" in name}

    def agrees(path: str) -> bool:
        named = {label.casefold() for label in _classes(call.label for call in calls[path])}
        folders = set(map(str.casefold, sorted_as.get(path, ())))
        return path in sorted_as and (not named or not folders or bool(named & folders))

    are_classes, recordings = all(map(agrees, calls)), {}
    is_named = any(call.label for found in calls.values() for call in found)
    for path, found in calls.items():
        classes = sorted_as[path] if are_classes else []
        blank = classes[0] if len(classes) == 1 else "" if is_named else UNNAMED
        spelt = {label.casefold(): label for label in classes} | {"": blank}
        found = [
            call._replace(label=spelt.get(call.label.casefold(), call.label)) for call in found
        ]
        if unnamed := sum(not call.label for call in found):
            warn(f"{path} has {count(unnamed, 'selection')} with no label, of no class.")
        recordings[path] = Recording.of(path, _classes(call.label for call in found), found)

    tabled = {tuple(sorted_as[path]) for path in calls if path in sorted_as}
    for path, classes in sorted_as.items():
        if path not in calls and (are_classes or not classes):
            recordings[path] = Recording.of(path, classes)
        elif tuple(classes) not in tabled and tabled:
            raise BitternError(
                f"{path} is in a folder with no tables, and the tables elsewhere are not labelled "
                "as their folders are; is that folder a class? Give it tables, or move it."
            )
    return recordings


def _from_class_folders(audio: AudioIndex) -> Iterator[tuple[str, Recording]]:
    for name, path in audio.names.items():
        if "/" not in name:
            raise UnlabelledError(
                f"{path} has no label: its folder needs a labels.csv, an events.csv, Raven or "
                "Audacity tables, or its audio in one sub-folder for each class."
            )
        yield path, Recording.of(path, _folder_labels(name))


def read_species_names(folders: Iterable[Path]) -> dict[str, tuple[str, str]]:
    """Common and scientific names by label, from a `species.csv` in or beside the folders."""
    return {
        row["label"]: (row["common_name"], row["scientific_name"])
        for folder in folders
        for place in (folder.absolute().parent, folder)
        if (table := _table(place, "species.csv"))
        for row in read_table(table, ["label"])
    }
