"""What is known of each file before it is heard, and how one that was logged is recognised."""

import hashlib
import os
from datetime import datetime
from pathlib import Path

import xxhash
from msgspec import Struct

from bittern.events import Audio, AudioFormat
from bittern.setup import Setup
from bittern.sources.file import AudioFile, open_regular_file

_OPENING_FRAMES = 16384


class Job(Struct, frozen=True):
    """What every worker is given once. Its paths are absolute, as a worker may be anywhere."""

    setup: Setup
    origin: Path  # of the paths of audio
    folder: Path
    scratch: Path

    def place(self, path: str) -> str:
        return os.path.join(self.origin, path)  # noqa: PTH118 (ten times faster)

    def open(self, path: str) -> AudioFile:
        settings = self.setup.settings
        return AudioFile(self.place(path), settings.station.zone, settings.audio.time_expansion)


class Entry(Struct, gc=False):
    path: str
    size_bytes: int
    audio: AudioFormat
    time_expansion: int
    start: datetime | None
    frames: int | None  # if it can be joined to others
    likeness: str  # of its name, size and opening samples: the same for its copies
    # Of its place and opening samples. It lasts when a file is completed or tagged where it lies,
    # and differs for another recorder's file of that name on the next card.
    lineage: str | None
    modified_ns: int
    key: str = ""  # of its name and all its content, which takes longer to learn


def take_stock(job: Job, path: str) -> Entry:
    place = job.place(path)
    with job.open(path) as file:
        status, frames = Path(place).stat(), file.frames if file.is_seamless else None
        first = next((each for each in file.audio(0, _OPENING_FRAMES) if type(each) is Audio), None)
    opening = first.samples.tobytes() if first and first.samples.any() else b""
    name = os.fsencode(f"{Path(path).name}/{status.st_size}/")
    return Entry(
        path,
        status.st_size,
        file.format,
        file.time_expansion,
        file.start,
        frames,
        xxhash.xxh3_128_hexdigest(name + opening),
        xxhash.xxh3_128_hexdigest(os.fsencode(os.path.realpath(place)) + opening)
        if opening
        else None,
        status.st_mtime_ns,
    )


def content_key(job: Job, path: str) -> str:
    """The same for a file of the same name and content, wherever its card is mounted."""
    digest = xxhash.xxh3_128(os.fsencode(Path(path).name) + b"/")
    with open_regular_file(job.place(path)) as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()
