"""One audio file as a source of inputs."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import tzinfo
from io import BufferedReader
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import soundfile
from numpy.typing import NDArray

from bittern import guano
from bittern.errors import AudioError
from bittern.events import Audio, AudioFormat, ClockAnchor, Encoding, End, Gap, Input, Samples
from bittern.native import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ
from bittern.sources.riff import WavToItsEnd, inspect_wav
from bittern.sources.start_time import start_time

_BLOCK_SAMPLES = 1 << 17
# Audio between two runs of NaN that is shorter than this cannot be analysed, and joins the gap.
_SHORTEST_STRETCH_S = 0.01
_LEAST_LOSS_S = 0.1
_FASTEST_SLOWED_HZ = 100_000
_UNKNOWN_FRAMES = 2**63 - 1
_CUT_SHORT = "is shorter than its header says; the audio that it has was used"
# libsndfile reads the audio that a truncated file has, and mentions it only in its notes.
_SIZE_TOO_LARGE = re.compile(r"(data|SSND|riff|Riff size) *: \d+ \(should be|end-of-stream bit")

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
    """Iterate once, inside `with`. Afterwards, `damage` says if audio in it could not be read, and
    `oddity` what else a user should know."""

    def __init__(self, path: str, zone: tzinfo | None = None, time_expansion: int = 1) -> None:
        """`zone` and `time_expansion` are for a file that does not state its own."""
        with open_regular_file(path) as raw:
            if not raw.peek(1):
                raise AudioError("it is empty")
            fields, undercounted = inspect_wav(raw)
        with ExitStack() as stack:
            source = stack.enter_context(WavToItsEnd(path, undercounted)) if undercounted else None
            try:
                self._file = stack.enter_context(_ForwardSoundFile(source or os.fsencode(path)))
            except (soundfile.SoundFileError, TypeError) as error:
                reason = "it is damaged, or not in an audio format that can be read"
                raise AudioError(reason) from error
            self._dtype, encoding = _READING.get(self._file.subtype, ("int16", "int16"))
            comment = self._file.comment
            if comment.startswith("GUANO|"):
                fields = guano.from_text(comment)
            #: How many times slower than life the file plays. Its format has the true rate.
            self.time_expansion = _time_expansion(fields, self._file.samplerate, time_expansion)
            rate_hz = self._file.samplerate * self.time_expansion
            self.format = AudioFormat(rate_hz, self._file.channels, encoding)
            _check_limits(self.format)
            self._resources = stack.pop_all()

        self.frames: int = self._file.frames  # by its header
        self.frames_read = 0
        self.opening: Samples | None = None  # the first audio that was read
        self.damage: str | None = None
        self.oddity: str | None = None
        if undercounted:
            self.oddity = "was not closed properly; the audio past the size in its header was used"
        elif _SIZE_TOO_LARGE.search(self._file.extra_info):
            self.oddity = _CUT_SHORT
        self.start = start_time(Path(path).name, fields.get("Timestamp", ""), comment, zone)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._resources.close()

    @property
    def anchor(self) -> ClockAnchor | None:
        start = self.start
        return ClockAnchor(0, start, trusted=start.tzinfo is not None) if start else None

    def __iter__(self) -> Iterator[Input]:
        if self.anchor:
            yield self.anchor
        shortest = self.format.samples(_SHORTEST_STRETCH_S)
        for block in self._blocks():
            for item in _split_at_invalid(block, shortest):
                if self.opening is None and isinstance(item, Audio):
                    self.opening = item.samples
                yield item
        self._check_length()
        if self.opening is None:
            self.oddity = "holds no audio"
        yield End("damaged" if self.damage else "end")

    def read(self, start: int, count: int) -> NDArray[np.float32]:
        """Any stretch, in place of iterating. What is past the end, or not a number, is zero."""
        block = np.zeros((count, self.format.channels), np.float32)
        try:
            if start < self.frames:
                self._file.seek(start)
                self._file.buffer_read_into(block, "float32")
        except soundfile.SoundFileError as error:
            raise AudioError("it is damaged") from error
        block[~(np.abs(block) < 2.0**32)] = 0
        return block

    def _blocks(self) -> Iterator[Samples]:
        shape = (max(8192, _BLOCK_SAMPLES // self.format.channels), self.format.channels)
        while not self.damage:
            block = np.empty(shape, self._dtype)
            try:
                frames = self._file.buffer_read_into(block, self._dtype)
            except soundfile.SoundFileError:
                frames = self._frames_before_error()
                good_s = (self.frames_read + frames) / self.format.rate_hz
                self.damage = f"it is damaged, and only its first {good_s:.1f} s were used"
            if not frames:
                return
            self.frames_read += frames
            yield block[:frames]

    def _check_length(self) -> None:
        """Decoders of compressed audio pass over damage in silence."""
        missing_s = (self.frames - self.frames_read) / self.format.rate_hz
        if self.damage or missing_s < _LEAST_LOSS_S:
            return
        if self.frames == _UNKNOWN_FRAMES or self._file.format == "MP3":
            self.oddity = _CUT_SHORT
        else:
            self.damage = f"{missing_s:.1f} s of it are damaged, so later times may be early"

    def _frames_before_error(self) -> int:
        try:
            return max(0, int(self._file.tell()) - self.frames_read)
        except soundfile.SoundFileError:
            return 0


def _time_expansion(fields: Mapping[str, str], header_hz: int, unstated: int) -> int:
    """Some programs restore the true rate and leave the factor in, and it must not count twice."""
    stated, true_hz = (
        int(match[1])
        if (match := re.fullmatch(r"([1-9]\d{0,6})(\.0*)?", fields.get(key, "")))
        else 0
        for key in ("TE", "Samplerate")
    )
    implied = true_hz // header_hz if true_hz > header_hz and not true_hz % header_hz else 0
    factor = 1 if header_hz > _FASTEST_SLOWED_HZ else stated or implied or unstated
    if factor > 1 and header_hz * factor > MAX_RATE_HZ:
        raise AudioError(f"{factor} times its rate of {header_hz} Hz is over the limit of 500 kHz")
    return factor


def _check_limits(audio: AudioFormat) -> None:
    if not MIN_RATE_HZ <= audio.rate_hz <= MAX_RATE_HZ:
        raise AudioError(f"its rate of {audio.rate_hz} Hz is outside 1 to 500 kHz")
    if audio.channels > MAX_CHANNELS:
        raise AudioError(f"its {audio.channels} channels are over the limit of {MAX_CHANNELS}")


def _split_at_invalid(block: Samples, shortest: int) -> Iterator[Audio | Gap]:
    """NaN or infinity in any channel makes a gap in them all."""
    if block.dtype.kind != "f" or (finite := np.isfinite(block)).all():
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
