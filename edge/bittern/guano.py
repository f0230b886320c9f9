"""GUANO, the metadata that bat and bird recorders keep in a WAV file's `guan` chunk."""

import struct
from collections.abc import Mapping

FIRST_LINE = "GUANO|Version: 1.0"


def to_text(fields: Mapping[str, str]) -> str:
    """Leaves out empty fields. A line break in a value is escaped, so it cannot start a field."""
    lines = [FIRST_LINE]
    lines += [f"{key}: " + "\\n".join(value.splitlines()) for key, value in fields.items() if value]
    return "\n".join(lines) + "\n"


def to_chunk(fields: Mapping[str, str]) -> bytes:
    text = to_text(fields).encode()
    text += b" " * (len(text) % 2)
    return struct.pack("<4sI", b"guan", len(text)) + text


def from_text(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.split("\n"))
    return {key.strip(" \t\r\0"): value.strip(" \t\r\0") for key, colon, value in pairs if colon}
