"""One audio file as a source of inputs."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from io import BufferedReader
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import soundfile

from bittern import guano
from bittern.errors import AudioError
from bittern.events import Audio, AudioFormat, ClockAnchor, Encoding, End, Gap, Input, Samples
from bittern.native import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ
from bittern.sources.start_time import start_time

_BLOCK_SAMPLES = 1 << 17
# Audio between two runs of NaN that is shorter than this cannot be analysed, and joins the gap.
_SHORTEST_STRETCH_S = 0.01
_LARGEST_HEADER_BYTES = 64 * 1024
_DATA_SIZE_TOO_LARGE = re.compile(r"^data : \d+ \(should be \d+\)", re.MULTILINE)

# By libsndfile's subtype: the type to read, so that integers are not converted, and the encoding.
_READING: dict[str, tuple[str, Encoding]] = {
    **dict.fromkeys(["PCM_24", "ALAC_20", "ALAC_24", "DWVW_24"], ("int32", "int24")),
    **dict.fromkeys(["PCM_32", "ALAC_32"], ("int32", "int32")),
    **dict.fromkeys(["FLOAT", "DOUBLE"], ("float32", "float32")),
    **dict.fromkeys(
        ["VORBIS", "OPUS", "MPEG_LAYER_I", "MPEG_LAYER_II", "MPEG_LAYER_III"], ("float32", "int16")
    ),
}


@contextmanager
def open_regular_file(path: str) -> Iterator[BufferedReader]:
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise AudioError("it is neither a file nor a folder that can be listed")
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from error


class _ForwardSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, which is slow in FLAC and clicks in MP3."""
        return False


class AudioFile:
    """Iterate once, inside `with`. A file that breaks off part-way sets `damage` and ends there."""

    def __init__(self, path: str, zone: tzinfo | None = None) -> None:
        with open_regular_file(path) as raw:
            size_bytes = os.fstat(raw.fileno()).st_size
            fields = guano.from_wav(raw)
        if not size_bytes:
            raise AudioError("it is empty")
        try:
            self._file = _ForwardSoundFile(os.fsencode(path))
        except (soundfile.SoundFileError, TypeError) as error:
            raise AudioError("it is damaged, or not in an audio format that can be read") from error

        self._dtype, encoding = _READING.get(self._file.subtype, ("int16", "int16"))
        self.format = AudioFormat(self._file.samplerate, self._file.channels, encoding)
        self.frames: int = self._file.frames
        self.damage: str | None = None
        # libsndfile reads the audio that such a file has, and mentions it only in its notes.
        self.cut_short = bool(_DATA_SIZE_TOO_LARGE.search(self._file.extra_info))
        comment = self._file.comment
        if comment.startswith("GUANO|"):
            fields = guano.from_text(comment)
        self.start = start_time(Path(path).name, fields.get("Timestamp", ""), comment, zone)
        if problem := self._problem(size_bytes):
            self._file.close()
            raise AudioError(problem)

    def _problem(self, size_bytes: int) -> str | None:
        if not MIN_RATE_HZ <= self.format.rate_hz <= MAX_RATE_HZ:
            return f"its rate of {self.format.rate_hz} Hz is outside 1 to 500 kHz"
        if self.format.channels > MAX_CHANNELS:
            return f"its {self.format.channels} channels are over the limit of {MAX_CHANNELS}"
        if not self.frames and size_bytes > _LARGEST_HEADER_BYTES:
            return "its header says that it holds no audio, so it was not closed properly"
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Input]:
        if self.start:
            yield ClockAnchor(0, self.start)
        shortest = self.format.samples(_SHORTEST_STRETCH_S)
        for block in self._blocks():
            if block.dtype.kind == "f":
                yield from _split_at_invalid(block, shortest)
            else:
                yield Audio(block)
        yield End("damaged" if self.damage else "end")

    def _blocks(self) -> Iterator[Samples]:
        shape = (max(8192, _BLOCK_SAMPLES // self.format.channels), self.format.channels)
        position = 0
        while not self.damage:
            block = np.empty(shape, self._dtype)
            try:
                frames = self._file.buffer_read_into(block, self._dtype)
            except soundfile.SoundFileError:
                frames = self._frames_before_error(position)
                good_s = (position + frames) / self.format.rate_hz
                self.damage = f"it is damaged, and only its first {good_s:.1f} s were used"
            if not frames:
                return
            position += frames
            yield block[:frames]

    def _frames_before_error(self, position: int) -> int:
        try:
            return max(0, int(self._file.tell()) - position)
        except soundfile.SoundFileError:
            return 0


def _split_at_invalid(block: Samples, shortest: int) -> Iterator[Audio | Gap]:
    """NaN or infinity in any channel makes a gap in them all."""
    finite = np.isfinite(block)
    if finite.all():
        yield Audio(block)
        return
    invalid = np.flatnonzero(~finite.all(axis=1))
    breaks = np.flatnonzero(np.diff(invalid) > shortest)
    starts, ends = invalid[np.r_[0, breaks + 1]], invalid[np.r_[breaks, -1]] + 1
    position = 0
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        if start > position:
            yield Audio(block[position:start])
        yield Gap(end - start, "invalid_samples")
        position = end
    if position < len(block):
        yield Audio(block[position:])
