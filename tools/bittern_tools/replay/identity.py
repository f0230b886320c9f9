"""How a file that is already in the log is recognised."""

import hashlib
import os
from pathlib import Path

import soundfile
import xxhash

from bittern.sources.file import open_regular_file

_OPENING_FRAMES = 16384


def content_key(path: str) -> str:
    """The same for a file of the same name and content, wherever its card is mounted."""
    digest = xxhash.xxh3_128(os.fsencode(Path(path).name) + b"/")
    with open_regular_file(path) as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def lineage_key(path: str) -> str | None:
    """The same for a file that has been completed or tagged where it lies, but not for another
    recorder's file of that name on the next card: its opening samples differ."""
    try:
        opening, _ = soundfile.read(os.fsencode(path), _OPENING_FRAMES, dtype="float32")
    except (soundfile.SoundFileError, TypeError, ValueError):
        return None
    place = os.fsencode(Path(path).resolve())
    return xxhash.xxh3_128_hexdigest(place + opening.tobytes()) if opening.any() else None
