"""Labelled folders: `labels.csv`, `events.csv`, or one sub-folder for each class."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from bittern.errors import BitternError, suggest
from bittern.sources.folders import find_audio
from bittern_tools.console import count, warn
from bittern_tools.tables import TableRow, read_table

BACKGROUND_FOLDERS = frozenset({"background", "noise", "other", "silence"})


class Recording(Struct, frozen=True):
    path: str
    # Each class that it holds, with the start and end of its calls in seconds, where known.
    calls: dict[str, list[tuple[float, float]]] = {}


class _AudioIndex:
    """Finds the file that a table names, whatever its letter case or kind of slash."""

    def __init__(self, folder: Path) -> None:
        self.paths = find_audio([str(folder)], warn)
        self._exact = {Path(path).relative_to(folder).as_posix(): path for path in self.paths}
        self._folded: dict[str, list[str]] = {}
        for name, path in self._exact.items():
            self._folded.setdefault(name.casefold(), []).append(path)

    def find(self, row: TableRow) -> str:
        name = row["file"].replace("\\", "/").removeprefix("./")
        if name in self._exact:
            return self._exact[name]
        if len(alike := self._folded.get(name.casefold(), [])) == 1:
            return alike[0]
        raise row.mistake(f"there is no audio file '{name}'; {suggest(name, self._exact)}")


def _table(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.casefold() == name), None)


def read_labelled(folder: Path) -> list[Recording]:
    """Where there is a `labels.csv`, it decides the classes, and `events.csv` only times them."""
    if not folder.is_dir():
        raise BitternError(f"There is no folder '{folder}'.")
    audio = _AudioIndex(folder)
    labels, events = _table(folder, "labels.csv"), _table(folder, "events.csv")
    if not labels and not events:
        return _from_class_folders(folder, audio.paths)

    recordings: dict[str, Recording] = {}
    unlisted: set[str] = set()
    for row in read_table(labels, ["file", "label"]) if labels else ():
        path = audio.find(row)
        calls = recordings.setdefault(path, Recording(path)).calls
        if row["label"]:
            calls[row["label"]] = []
    for row in read_table(events, ["file", "start_s", "end_s", "label"]) if events else ():
        path, span = audio.find(row), (row.seconds("start_s"), row.seconds("end_s"))
        if span[1] < span[0]:
            raise row.mistake("this call ends before it starts.")
        if not labels:
            calls = recordings.setdefault(path, Recording(path)).calls
            calls.setdefault(row["label"] or "call", []).append(span)
        elif path not in recordings:
            unlisted.add(path)
        else:
            for label, spans in recordings[path].calls.items():
                if label.casefold() == row["label"].casefold():
                    spans.append(span)
    if unlisted:
        warn(f"{events} has calls in {count(len(unlisted), 'file')} that {labels} leaves out.")
    return [
        Recording(
            path, {label: sorted(spans) for label, spans in sorted(recordings[path].calls.items())}
        )
        for path in audio.paths
        if path in recordings
    ]


def _from_class_folders(folder: Path, paths: Iterable[str]) -> list[Recording]:
    recordings = []
    for path in paths:
        label, *rest = Path(path).relative_to(folder).parts
        if not rest:
            raise BitternError(
                f"{path} has no label: '{folder}' needs a labels.csv, an events.csv, "
                "or its audio in one sub-folder for each class."
            )
        recordings.append(
            Recording(path, {} if label.casefold() in BACKGROUND_FOLDERS else {label: []})
        )
    return recordings


def read_species_names(folders: Iterable[Path]) -> dict[str, tuple[str, str]]:
    """Common and scientific names by label, from a `species.csv` in or beside the folders."""
    return {
        row["label"]: (row["common_name"], row["scientific_name"])
        for folder in folders
        for place in (folder.absolute().parent, folder)
        if (table := _table(place, "species.csv"))
        for row in read_table(table, ["label"])
    }
