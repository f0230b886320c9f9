"""What libsndfile does not tell of a WAV file: metadata, and where its audio really ends."""

import io
import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from bittern import guano

#: Where the times of `wamd` and `bext` chunks stand among GUANO's fields.
WAMD_TIMESTAMP, BEXT_TIMESTAMP = "wamd|Timestamp", "bext|Timestamp"

_CHUNK_HEADER = struct.Struct("<4sI")
_WAMD_RECORD = struct.Struct("<HI")
_WAMD_TIME, _WAMD_TIME_EXPANSION = 0x05, 0x0F
_BEXT_TIME = re.compile(rb"(?s).{320}(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)")
_SEE_DS64 = 2**32 - 1
_MOST_CHUNKS = 256
_LARGEST_METADATA_BYTES = 1 << 20
# Less than this after the audio is taken for a tag or padding.
_LEAST_UNCOUNTED_BYTES = 4096


class Chunk(NamedTuple):
    name: bytes
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


class WavFacts(NamedTuple):
    guano: dict[str, str]  # with what other chunks add
    audio: Chunk | None = None  # as far as it is really there
    counted_bytes: int = 0  # of audio, by the header


def _chunks(file: BinaryIO) -> Iterator[Chunk]:
    """Up to the first thing that is not a chunk."""
    large_size = _SEE_DS64
    for _ in range(_MOST_CHUNKS):
        header = file.read(_CHUNK_HEADER.size)
        if not re.fullmatch(rb"(?s)[\w ]{4}.{4}", header):
            return
        name, size = _CHUNK_HEADER.unpack(header)
        chunk = Chunk(name, file.tell(), large_size if size == _SEE_DS64 else size)
        if name == b"ds64":
            large_size = int.from_bytes(file.read(16)[8:], "little") % 2**40
        yield chunk
        file.seek(chunk.end)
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
            yield WAMD_TIMESTAMP, value.decode(errors="replace").strip("\0 ")
        elif kind == _WAMD_TIME_EXPANSION:
            yield "TE", str(int.from_bytes(value[:2], "little"))


def _fields(file: BinaryIO, chunks: list[Chunk]) -> dict[str, str]:
    def content(name: bytes) -> bytes:
        if not (named := [chunk for chunk in chunks if chunk.name == name]):
            return b""
        file.seek(named[-1].start)
        return file.read(min(named[-1].size, _LARGEST_METADATA_BYTES))

    fields = dict(_wamd_fields(content(b"wamd")))
    if time := _BEXT_TIME.match(content(b"bext")):
        fields[BEXT_TIMESTAMP] = time.expand(rb"\1-\2-\3T\4:\5:\6").decode()
    stated = guano.from_text(content(b"guan").decode(errors="replace"))
    return fields | {key: value for key, value in stated.items() if value}


def _guano_at_the_end(file: BinaryIO, audio: Chunk, size_bytes: int) -> Chunk | None:
    """No walk through the chunks reaches it, if the audio's size is wrong."""
    start = file.seek(max(audio.start, size_bytes - _LEAST_UNCOUNTED_BYTES))
    if not (match := re.search(rb"(?s)guan..\0\0(?=GUANO\|)", file.read())):
        return None
    return Chunk(b"guan", start + match.end(), _CHUNK_HEADER.unpack(match[0])[1])


def _is_followed_by_audio(file: BinaryIO, audio: Chunk) -> bool:
    file.seek(audio.end)
    rest = file.read(_LEAST_UNCOUNTED_BYTES)
    is_audio = len(rest) == _LEAST_UNCOUNTED_BYTES and any(rest) and not rest.startswith(b"ID3")
    return is_audio or bool(rest and not audio.size)


def inspect_wav(file: BinaryIO) -> WavFacts:
    """Finds nothing in a file that is neither WAV nor RF64."""
    header, size_bytes = file.read(12), os.fstat(file.fileno()).st_size
    if header[:4] not in (b"RIFF", b"RF64") or header[8:] != b"WAVE":
        return WavFacts({})
    chunks = list(_chunks(file))
    if not (audio := next((chunk for chunk in chunks if chunk.name == b"data"), None)):
        return WavFacts(_fields(file, chunks))
    counted_bytes = audio.size
    # Audio can look like a chunk's name, but will hardly give a size that fits as well.
    is_last = not any(audio.start < chunk.start and chunk.end <= size_bytes for chunk in chunks)
    if is_last and (audio.end > size_bytes or _is_followed_by_audio(file, audio)):
        tags = _guano_at_the_end(file, audio, size_bytes)
        chunks += filter(None, [tags])
        end = tags.start - _CHUNK_HEADER.size if tags else size_bytes
        audio = audio._replace(size=end - audio.start)
    return WavFacts(_fields(file, chunks), audio, counted_bytes)


class ChunkFile(io.FileIO):
    """One chunk's content, as if it were the whole file."""

    def __init__(self, path: str, chunk: Chunk) -> None:
        super().__init__(path)
        self._chunk = chunk
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._chunk.start, super().tell(), self._chunk.end)[whence]
        return super().seek(origin + offset) - self._chunk.start

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def readinto(self, buffer: Any) -> int:
        left = max(0, self._chunk.size - self.tell())
        return super().readinto(memoryview(buffer)[:left]) or 0
