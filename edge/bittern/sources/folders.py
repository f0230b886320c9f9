"""Finds the audio among the files and folders that a user names."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bittern.errors import BitternError
from bittern.layout import CLIPS_FOLDER, LOG_NAME

_READABLE = (
    "8svx aif aifc aiff au avr bwf caf flac htk iff ircam mp1 mp2 mp3 mpc2k nist oga ogg opus paf "
    "pvf rf64 sd2 sds sf snd sph svx voc w64 wav wave wavex wve xi"
)
# Audio that libsndfile cannot read is found too, so that it is reported rather than passed over.
_UNREADABLE = "aac m4a sud w4v wac wma wv"
AUDIO_SUFFIXES = frozenset(f".{name}" for name in f"{_READABLE} {_UNREADABLE}".split())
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


def printable(path: str) -> str:
    """A path as text that can be stored and shown, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def size_bytes(path: str) -> int:
    """Zero for a file that will fail when it is opened."""
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0
