"""A folder that `bittern discover` wrote, with the names that its user has given the units."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from bittern.errors import BitternError, suggest
from bittern_tools.labels.recording import BACKGROUND, Call
from bittern_tools.tables import read_table

MANIFEST, UNITS, NAMES = "discovery.json", "units.csv", "names.csv"
COMPOSED = "song.wav"
MANIFEST_VERSION = 1


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int = MANIFEST_VERSION
    audio: dict[str, list[str]]  # by its name in the table: its path from the folder, and whole
    digests: dict[str, str]  # of the folder's files, as they were written


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise BitternError(f"'{folder}' has no {MANIFEST}, so `bittern discover` did not write it.")
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BitternError(f"{folder / MANIFEST} cannot be read: {error}.") from None
    if manifest.version > MANIFEST_VERSION:
        raise BitternError(f"{folder / MANIFEST} needs a newer Bittern.")
    return manifest


def _names(folder: Path, units: set[str]) -> dict[str, str]:
    """By the unit in lower case. One that has no row, or no name, keeps its own."""
    names: dict[str, str] = {}
    for row in read_table(folder / NAMES, ["unit", "name"]) if (folder / NAMES).exists() else ():
        unit = row["unit"].casefold()
        if unit not in map(str.casefold, units):
            raise row.mistake(f"{UNITS} has no unit '{row['unit']}'; {suggest(row['unit'], units)}")
        if row["name"] and names.setdefault(unit, row["name"]) != row["name"]:
            raise row.mistake(f"'{row['unit']}' has been given another name above.")
    # Names that differ only in case are one, as first spelt.
    spelt = {name.casefold(): name for name in reversed([*names.values(), *sorted(units)])}
    return {unit.casefold(): spelt[names.get(unit.casefold(), unit).casefold()] for unit in units}


def read_discovered(folder: Path) -> Iterator[tuple[str, list[Call]]]:
    """Every file that was listened to, with its units. It is sought by the way that led to it from
    the folder, then where it was, and then by the path in the table."""
    manifest = read_manifest(folder)
    rows = read_table(folder / UNITS, ["file", "start_s", "end_s", "label"])
    names = _names(folder, {row["label"] for row in rows})
    calls: dict[str, list[Call]] = {name: [] for name in manifest.audio}
    for row in rows:
        if row["file"] not in calls:
            raise row.mistake(f"'{row['file']}' is not one of the files that were listened to.")
        label = names[row["label"].casefold()]
        if label and label.casefold() not in BACKGROUND:
            calls[row["file"]].append(Call(*row.span_s("start_s", "end_s"), label))
    for name, paths in manifest.audio.items():
        places = [*(os.path.normpath(folder.resolve() / path) for path in paths), name]
        yield next(filter(lambda place: Path(place).is_file(), places), places[0]), calls[name]
