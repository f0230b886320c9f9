"""GUANO, the metadata that bat and bird recorders keep in a WAV file's `guan` chunk."""

import os
import struct
from collections.abc import Mapping
from typing import BinaryIO

FIRST_LINE = "GUANO|Version: 1.0"
_LARGEST_CHUNK_BYTES = 1 << 20
_MOST_CHUNKS = 256
_CHUNK_HEADER = struct.Struct("<4sI")


def to_text(fields: Mapping[str, str]) -> str:
    """Leaves out empty fields. A line break in a value is escaped, so it cannot start a field."""
    lines = [FIRST_LINE]
    lines += [f"{key}: " + "\\n".join(value.splitlines()) for key, value in fields.items() if value]
    return "\n".join(lines) + "\n"


def to_chunk(fields: Mapping[str, str]) -> bytes:
    text = to_text(fields).encode()
    text += b" " * (len(text) % 2)
    return _CHUNK_HEADER.pack(b"guan", len(text)) + text


def from_text(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.split("\n"))
    return {key.strip(" \t\r\0"): value.strip(" \t\r\0") for key, colon, value in pairs if colon}


def from_wav(file: BinaryIO) -> dict[str, str]:
    """Empty for a file that has none, or is not WAV."""
    header = file.read(12)
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return {}
    for _ in range(_MOST_CHUNKS):
        header = file.read(_CHUNK_HEADER.size)
        if len(header) < _CHUNK_HEADER.size:
            break
        name, size = _CHUNK_HEADER.unpack(header)
        if name == b"guan":
            return from_text(file.read(min(size, _LARGEST_CHUNK_BYTES)).decode(errors="replace"))
        file.seek(size, os.SEEK_CUR)
        # An odd chunk should be followed by a zero, but not every recorder writes it.
        if size % 2 and file.read(1).strip(b"\0 "):
            file.seek(-1, os.SEEK_CUR)
    return {}
