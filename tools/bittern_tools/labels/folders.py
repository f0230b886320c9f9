"""Labelled folders. docs/training.md lists their forms."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from bittern.errors import BitternError, suggest
from bittern.sources.folders import find_audio, is_hidden
from bittern_tools.console import count, note, warn
from bittern_tools.labels.annotations import kind_of, read_audacity, read_raven
from bittern_tools.labels.recording import UNNAMED, Call, Recording
from bittern_tools.tables import read_table

BACKGROUND = frozenset({"background", "noise", "other", "silence"})
_SUGGESTIONS = 20  # Each searches every name.


class _AudioIndex:
    """Finds the file that a table names, whatever its letter case, slashes or leading folders."""

    def __init__(self, folder: Path) -> None:
        self.paths = find_audio([str(folder)], warn)
        self.names = {Path(path).relative_to(folder).as_posix(): path for path in self.paths}
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._by_name[PurePosixPath(name).name.casefold()].append(name)
            self._by_stem[PurePosixPath(name).stem.casefold()].append(name)

    def find(self, written: str, beside: Path | None = None) -> str | None:
        name = written.replace("\\", "/").removeprefix("./")
        if name in self.names and not beside:
            return self.names[name]
        folded, last = f"/{name.casefold()}", name.rpartition("/")[2].casefold()
        alike = self._by_name.get(last) or self._by_stem.get(last, [])
        within = [each for each in alike if folded.endswith(f"/{each.casefold()}")]
        # A table that gives a folder of ours means that one, and no namesake in another.
        moved = alike if beside or "/" not in name else []
        return self._one_of(within, beside) or self._one_of(moved, beside)

    def named_like(self, table: Path) -> str | None:
        """The file whose name this one's begins with: `a.wav` for `a.Table.1.selections.txt`."""
        name = table.name.casefold()
        stems = (
            name[: cut.start()] for cut in reversed(list(re.finditer(r"\.|[-_ ](?=\D)", name)))
        )
        return self._one_of(next(filter(None, map(self._by_stem.get, stems)), []), table.parent)

    def _one_of(self, names: list[str], beside: Path | None) -> str | None:
        paths = [self.names[name] for name in names]
        paths = [path for path in paths if Path(path).parent == beside] or paths
        return paths[0] if len(paths) == 1 else None


def _table(folder: Path, name: str) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.casefold() == name), None)


def _classes(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if label and label.casefold() not in BACKGROUND]


class LabelReader:
    """Names each label whose audio is missing, and leaves it out."""

    def __init__(self, label_column: str | None = None) -> None:
        self._label_column = label_column
        self.missing: set[str] = set()

    def read(self, folder: Path) -> list[Recording]:
        if not folder.is_dir():
            raise BitternError(f"There is no folder '{folder}'.")
        audio = _AudioIndex(folder)
        labels, events = _table(folder, "labels.csv"), _table(folder, "events.csv")
        if labels or events:
            found = self._from_tables(audio, labels, events)
        else:
            found = self._from_annotations(folder, audio) or dict(_from_class_folders(audio))
        if unused := [path for path in audio.paths if path not in found]:
            warn(f"No label names {count(len(unused), 'file')}, such as {unused[0]}; left out.")
        return [found[path] for path in audio.paths if path in found]

    def _find(self, audio: _AudioIndex, name: str, where: str, beside: Path | None = None) -> str:
        """Empty if it is missing."""
        path = audio.find(name, beside)
        if not path and name not in self.missing:
            self.missing.add(name)
            advice = f"; {suggest(name, audio.names)}" if len(self.missing) <= _SUGGESTIONS else "."
            note(f"{where}: there is no audio file '{name}', or there are several{advice}")
        return path or ""

    def _from_tables(
        self, audio: _AudioIndex, labels: Path | None, events: Path | None
    ) -> dict[str, Recording]:
        """A `labels.csv` decides the classes, and beside it `events.csv` only times them."""
        classes: dict[str, list[str]] = {}
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for row in read_table(labels, ["file", "label"]) if labels else ():
            classes.setdefault(self._find(audio, row["file"], row.place), []).append(row["label"])
        for row in read_table(events, ["file", "start_s", "end_s"]) if events else ():
            path = self._find(audio, row["file"], row.place)
            label = row["label"] or UNNAMED
            spelt = {each.casefold(): each for each in classes.get(path, ())}
            has_times = bool(row["start_s"] or row["end_s"])
            if has_times:
                span_s = row.span_s("start_s", "end_s")
                calls[path].append(Call(*span_s, spelt.get(label.casefold(), label)))
            if not labels:
                classes.setdefault(path, []).append(label if has_times else row["label"])
        return {p: Recording.of(p, _classes(each), calls[p]) for p, each in classes.items() if p}

    def _from_annotations(self, folder: Path, audio: _AudioIndex) -> dict[str, Recording]:
        has_class_folders = all("/" in name for name in audio.names)
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for table in sorted(folder.rglob("*")):
            parts = table.relative_to(folder).parts
            if table.suffix.casefold() not in (".txt", ".csv") or any(map(is_hidden, parts)):
                continue
            if has_class_folders and ".birdnet." in table.name.casefold():
                continue  # These are a model's guesses, beside clips that a person has sorted.
            if table.is_file() and (kind := kind_of(table)):
                for path, found in self._read_table(table, kind, audio):
                    calls[path] += found
        calls.pop("", None)
        if not calls:
            return {}

        is_named = any(call.label for found in calls.values() for call in found)
        recordings = {}
        for name, path in audio.names.items():
            sorted_as = _folder_labels(name) if "/" in name else None
            if path in calls:
                found = calls[path]
                if not is_named:
                    (label,) = sorted_as if sorted_as and len(sorted_as) == 1 else [UNNAMED]
                    found = [call._replace(label=label) for call in found]
                elif blank := sum(not call.label for call in found):
                    warn(f"{path} has {count(blank, 'selection')} with no label, of no class.")
                recordings[path] = Recording.of(path, _classes(c.label for c in found), found)
        known = {label for recording in recordings.values() for label in recording.labels}
        for name, path in audio.names.items():
            if path not in calls and "/" in name and known.issuperset(_folder_labels(name)):
                recordings[path] = Recording.of(path, _folder_labels(name))
        return recordings

    def _read_table(
        self, table: Path, kind: str, audio: _AudioIndex
    ) -> Iterator[tuple[str, list[Call]]]:
        is_raven = kind == "raven"
        by_file = read_raven(table, self._label_column) if is_raven else {"": read_audacity(table)}
        for name, calls in by_file.items():
            path = None if name else audio.named_like(table)
            if name:
                yield self._find(audio, name, str(table), table.parent), calls
            elif path:
                yield path, calls
            elif calls:
                self.missing.add(str(table))
                note(f"{table}: there is no audio file whose name this table's begins with.")


def _folder_labels(name: str) -> list[str]:
    """As in BirdNET-Analyzer: `A,B` holds both, and `-A` holds what might be mistaken for A."""
    labels = (label.strip() for label in name.partition("/")[0].split(","))
    return _classes(label for label in labels if not label.startswith("-"))


def _from_class_folders(audio: _AudioIndex) -> Iterator[tuple[str, Recording]]:
    for name, path in audio.names.items():
        if "/" not in name:
            raise BitternError(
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
