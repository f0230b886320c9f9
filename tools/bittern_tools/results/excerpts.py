"""A detection's sound, out of the clip that holds it."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from bittern.errors import AudioError
from bittern.native import Floats
from bittern.sources.file import AudioFile
from bittern_tools.results.detections import Found

_CLIP_SPAN = """
    SELECT start_sample, end_sample FROM clips
    WHERE stream = ? AND end_sample > ? AND path = ? ORDER BY end_sample LIMIT 1
"""
_MEDIA = frozenset({".wav", ".flac", ".mp4", ".jpg"})


class Excerpt(NamedTuple):
    samples: Floats
    start: int  # in its stream


def kept_file(folder: Path, path: str) -> Path:
    """A log may come from anyone, so neither a path in it nor a link may lead out of its folder."""
    try:
        file = (folder / path).resolve()
        if file.is_relative_to(folder.resolve()) and file.suffix in _MEDIA and file.is_file():
            return file
    except OSError, RuntimeError, ValueError:
        pass
    raise AudioError("it is not in the deployment's folder")


def clip_span(log: sqlite3.Connection, found: Found) -> tuple[int, int]:
    start, end = log.execute(_CLIP_SPAN, (found.part.stream, found.start, found.clip)).fetchone()
    return start, end


def read_excerpt(
    folder: Path, log: sqlite3.Connection, found: Found, start: int, end: int
) -> Excerpt:
    """As much of this span as the detection's clip has, on the detection's channel."""
    path = kept_file(folder, found.clip)
    first, last = clip_span(log, found)
    start, end = max(start, first), min(end, last)
    with AudioFile(str(path)) as file:
        if start >= min(end, first + file.frames) or found.channel > file.format.channels:
            raise AudioError("it does not hold the detection")
        return Excerpt(file.read(start - first, end - start)[:, found.channel - 1], start)
