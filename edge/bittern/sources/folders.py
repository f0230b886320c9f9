"""Finds the audio among the files and folders that a user names."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath

from bittern.errors import BitternError
from bittern.layout import CLIPS_FOLDER, LOG_NAME

_READABLE = (
    "8svx aif aifc aiff au avr bwf caf flac htk iff ircam mp1 mp2 mp3 mpc2k nist oga ogg opus paf "
    "pvf rf64 sd2 sds sf snd sph svx voc w64 wav wave wavex wve xi"
)
# Audio that libsndfile cannot read is found too, so that it is reported rather than passed over.
_UNREADABLE = "aac m4a sud w4v wac wma wv"
AUDIO_SUFFIXES = frozenset(f".{name}" for name in f"{_READABLE} {_UNREADABLE}".split())
_DAY = re.compile(r"(19|20)\d\d[-_]?\d\d[-_]?\d\d")
_SYSTEM_FOLDERS = frozenset(
    {"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir"}
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


def find_audio(paths: Iterable[str], warn: Callable[[str], None]) -> list[str]:
    """Each file once, spelt as it was given or found, with folders in the order of their names.

    A folder that cannot be listed is included too, to fail by name when it is opened.
    """
    seen: set[str] = set()
    found: list[str] = []
    given = list(paths)
    for path in given:
        if not Path(path).exists():
            raise BitternError(f"There is no file or folder '{path}'.")
        found += _walk(path, seen, warn, named=True)
    if not found:
        raise BitternError(f"There are no audio files in {', '.join(given)}.")
    return found


def _walk(
    path: str, seen: set[str], warn: Callable[[str], None], named: bool = False
) -> Iterator[str]:
    real = os.path.realpath(path)
    if real in seen:
        return
    seen.add(real)
    try:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield path
        return
    holds_results = not named and any(entry.name == LOG_NAME for entry in entries)
    for entry in entries:
        if holds_results and entry.name == CLIPS_FOLDER:
            warn(
                f"Passing over the clips that Bittern kept in {path}; name that folder to use them."
            )
            continue
        wanted = entry.is_dir() or Path(entry.name).suffix.casefold() in AUDIO_SUFFIXES
        if wanted and not is_hidden(entry.name):
            yield from _walk(entry.path, seen, warn)


def is_deployment(folder: Path) -> bool:
    """Whether it holds results, and no audio but their clips."""
    return (folder / LOG_NAME).is_file() and not any(_walk(str(folder), set(), lambda _: None))


def printable(path: str) -> str:
    """A path as text that can be stored and shown, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def size_bytes(path: str) -> int:
    """Zero for a file that will fail when it is opened."""
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def recorder_folder(path: str) -> PurePath:
    """Each folder is taken for one recorder's, apart from the folders by day within it."""
    return _without_days(path.rpartition("/")[0])


@cache
def _without_days(folder: str) -> PurePath:
    return PurePath(*(part for part in PurePath(folder).parts if not _DAY.fullmatch(part)))
