"""Several stations' folders, read as one survey."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bittern.layout import CLIPS_FOLDER, LOG_NAME
from bittern.outputs.log import read_log
from bittern.sources.folders import is_hidden


def find_deployments(folders: Iterable[Path]) -> list[Path]:
    """Each once. A folder with no log of its own stands for all the deployments within it."""
    found: dict[Path, Path] = {}
    for folder in folders:
        for each in list(_within(folder)) or [folder]:
            with read_log(each):  # so that a bad one is refused before anything is printed
                found.setdefault(each.resolve(), each)
    return list(found.values())


def _within(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            each for each in folders if each != CLIPS_FOLDER and not is_hidden(each)
        )
        if LOG_NAME in files:
            folders.clear()
            yield Path(parent)


def short_names(folders: list[Path]) -> dict[Path, str]:
    """As little of each one's path as tells it from the others."""
    whole = {folder: Path(os.path.abspath(folder)) for folder in folders}  # noqa: PTH100
    shared = Path(os.path.commonpath([path.parent for path in whole.values()]))
    return {folder: path.relative_to(shared).as_posix() for folder, path in whole.items()}
