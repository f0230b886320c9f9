"""What libsndfile does not tell of a WAV file: metadata, and audio past the size in its header."""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from bittern import guano

_CHUNK_HEADER = struct.Struct("<4sI")
_WAMD_RECORD = struct.Struct("<HI")
_WAMD_TIME, _WAMD_TIME_EXPANSION = 0x05, 0x0F
_MOST_CHUNKS = 256
_LARGEST_METADATA_BYTES = 1 << 20
# Less than this after the audio is taken for a tag or padding.
_LEAST_UNCOUNTED_BYTES = 4096


class Chunk(NamedTuple):
    name: bytes
    start: int
    size: int


class WavFacts(NamedTuple):
    guano: dict[str, str]  # with what a `wamd` chunk adds, under GUANO's names
    undercounted: Chunk | None  # the audio, if more of it follows than its header counts


def _chunks(file: BinaryIO) -> Iterator[Chunk]:
    """Up to the first thing that is not a chunk. The file is left there."""
    for _ in range(_MOST_CHUNKS):
        header = file.read(_CHUNK_HEADER.size)
        if not re.fullmatch(rb"(?s)[\w ]{4}.{4}", header):
            file.seek(-len(header), os.SEEK_CUR)
            return
        name, size = _CHUNK_HEADER.unpack(header)
        chunk = Chunk(name, file.tell(), size)
        yield chunk
        file.seek(chunk.start + size)
        # An odd chunk should be followed by a zero, but not every recorder writes it.
        if size % 2 and file.read(1).strip(b"\0 "):
            file.seek(-1, os.SEEK_CUR)


def _wamd_fields(data: bytes) -> Iterator[tuple[str, str]]:
    """Wildlife Acoustics' records."""
    place = 0
    while place + _WAMD_RECORD.size <= len(data):
        kind, size = _WAMD_RECORD.unpack_from(data, place)
        place += _WAMD_RECORD.size + size
        value = data[place - size : place]
        if kind == _WAMD_TIME:
            yield "Timestamp", value.decode(errors="replace").strip("\0 ")
        elif kind == _WAMD_TIME_EXPANSION:
            yield "TE", str(int.from_bytes(value[:2], "little"))


def inspect_wav(file: BinaryIO) -> WavFacts:
    """Finds nothing in a file that is not WAV."""
    header, size_bytes = file.read(12), os.fstat(file.fileno()).st_size
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return WavFacts({}, None)
    fields: dict[str, str] = {}
    wamd: dict[str, str] = {}
    last = None
    for chunk in _chunks(file):
        if chunk.name == b"guan":
            text = file.read(min(chunk.size, _LARGEST_METADATA_BYTES))
            fields = guano.from_text(text.decode(errors="replace"))
        elif chunk.name == b"wamd":
            wamd = dict(_wamd_fields(file.read(min(chunk.size, _LARGEST_METADATA_BYTES))))
        # Audio can look like a chunk's name, but will hardly give a size that fits as well.
        if chunk.start + chunk.size <= size_bytes or chunk.name == b"data":
            last = chunk
    fields = wamd | {key: value for key, value in fields.items() if value}
    if last is None or last.name != b"data":
        return WavFacts(fields, None)
    file.seek(last.start + last.size)
    rest = file.read(_LEAST_UNCOUNTED_BYTES)
    is_audio = len(rest) == _LEAST_UNCOUNTED_BYTES and any(rest) and not rest.startswith(b"ID3")
    return WavFacts(fields, last if is_audio or (rest and not last.size) else None)


class WavToItsEnd(io.FileIO):
    """Reads as if the header counted all that follows as audio. The file itself is not changed."""

    def __init__(self, path: str, audio: Chunk) -> None:
        super().__init__(path)
        size = min(os.fstat(self.fileno()).st_size - audio.start, 2**32 - 2)
        self._patch = dict(enumerate(size.to_bytes(4, "little"), start=audio.start - 4))

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for position, byte in self._patch.items():
            if start <= position < start + count:
                memoryview(buffer)[position - start] = byte
        return count
