"""The names of a foreign model's outputs, one to a line."""

import re
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from bittern.card import Label
from bittern.errors import BitternError
from bittern_tools.tables import read_table, read_text

_LARGEST_LIST_BYTES = 16e6
# BirdNET's `Turdus merula_Eurasian Blackbird`, but not `Turmer_song`.
_SPECIES = re.compile(r"([A-Z][a-z]+ [a-z][^_]*)_(.+)")
_NO_SPECIES = ("Human ", "Power tools_")


def named(label: str, threshold: float, may_be_lower_case: bool = True) -> Label:
    """Some languages' common names are in lower case, but so is the end of `Great tit_song`."""
    species = _SPECIES.fullmatch(label)
    if (
        species
        and not label.startswith(_NO_SPECIES)
        and (may_be_lower_case or not species[2][0].islower())
    ):
        return Label(label, threshold, common_name=species[2], scientific_name=species[1])
    return Label(label, threshold)


def _beside(model: Path) -> Path | None:
    """As BirdNET names them, for its own model and for custom ones."""
    stems = {model.stem, re.sub(r"_Model_[A-Z]+\d+$", "", model.stem)}
    wanted = {f"{stem}_labels.txt".casefold() for stem in stems}
    return next((p for p in sorted(model.parent.iterdir()) if p.name.casefold() in wanted), None)


def _within(model: Path) -> str | None:
    """TensorFlow's own metadata appends a zip archive, as in YAMNet."""
    with suppress(zipfile.BadZipFile, UnicodeDecodeError), zipfile.ZipFile(model) as archive:
        for entry in archive.infolist():
            if "label" in entry.filename.casefold() and entry.file_size < _LARGEST_LIST_BYTES:
                return archive.read(entry).decode("utf-8-sig")
    return None


def read_label_list(model: Path, given: Path | None) -> tuple[list[str], str] | None:
    """The labels in order, and where they were found."""
    path = given or _beside(model)
    text = read_text(path) if path else _within(model)
    if text is None:
        return None
    origin, labels = str(path or model), [line.strip() for line in re.split(r"\r\n?|\n", text)]
    if path and "display_name" in labels[0]:  # YAMNet's class map
        labels = [row["display_name"] for row in read_table(path, ["display_name"])]
    labels = list(filter(None, labels))
    if twice := [label for label, times in Counter(labels).items() if times > 1]:
        raise BitternError(f"{origin} has the label '{twice[0]}' twice; give each output its own.")
    if re.search(r"[\0-\x08\x0b-\x1f]", "".join(labels)):
        raise BitternError(f"{origin} is not a list of labels in UTF-8, one to a line.")
    return labels, origin
