"""One audio file as a source of inputs."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import tzinfo
from functools import cached_property
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import soundfile
from numpy.typing import NDArray

from bittern import guano
from bittern.errors import AudioError
from bittern.events import (
    LOUDEST,
    NOT_TRIGGERED,
    Audio,
    AudioFormat,
    ClockAnchor,
    Encoding,
    End,
    Gap,
    Input,
    Samples,
)
from bittern.native import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ
from bittern.sources.riff import Chunk, ChunkFile, inspect_wav
from bittern.sources.start_time import start_time
from bittern.sources.triggered import (
    MARKER_FRAMES,
    Silence,
    Silences,
    find_silences,
    may_be_triggered,
)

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


def _open(path: str, miscounted: Chunk | None, stack: ExitStack) -> tuple[_ForwardSoundFile, str]:
    """The audio, and its comment. `miscounted` is read as it is, whatever its header says."""
    try:
        file = stack.enter_context(_ForwardSoundFile(os.fsencode(path)))
        comment = file.comment
        if miscounted and soundfile.check_format("RAW", file.subtype):
            layout = file.samplerate, file.channels, file.subtype, "LITTLE", "RAW"
            bare = stack.enter_context(ChunkFile(path, miscounted))
            file = stack.enter_context(_ForwardSoundFile(bare, "r", *layout))
    except (soundfile.SoundFileError, TypeError) as error:
        raise AudioError("it is damaged, or not in an audio format that can be read") from error
    return file, comment


class AudioFile:
    """Iterate once, inside `with`. Afterwards, `damage` says if audio in it could not be read, and
    `oddity` what else a user should know. Frames count real time, with any skipped silence."""

    def __init__(self, path: str, zone: tzinfo | None = None, time_expansion: int = 1) -> None:
        """`zone` and `time_expansion` are for a file that does not state its own."""
        with open_regular_file(path) as raw:
            if not raw.peek(1):
                raise AudioError("it is empty")
            fields, audio, counted_bytes = inspect_wav(raw)
        uncounted_bytes = audio.size - counted_bytes if audio else 0
        with ExitStack() as stack:
            self._file, comment = _open(path, audio if uncounted_bytes else None, stack)
            self._dtype, encoding = _READING.get(self._file.subtype, ("int16", "int16"))
            if comment.startswith("GUANO|"):
                fields = guano.from_text(comment)
            #: How many times slower than life the file plays. Its format has the true rate.
            self.time_expansion = _time_expansion(fields, self._file.samplerate, time_expansion)
            rate_hz = self._file.samplerate * self.time_expansion
            self.format = AudioFormat(rate_hz, self._file.channels, encoding)
            _check_limits(self.format)
            self._resources = stack.pop_all()

        name, is_plain = Path(path).name, (self._file.subtype, self._file.channels) == ("PCM_16", 1)
        self.path = path
        self._triggered = audio if is_plain and may_be_triggered(name, comment) else None
        self.start = start_time(name, fields, comment, zone)
        self.position = 0  # of the next frame
        self.opening: Samples | None = None  # the first audio that was read
        self.damage: str | None = None
        self.oddity: str | None = None
        if uncounted_bytes > 0:
            self.oddity = "was not closed properly; the audio past the size in its header was used"
        elif uncounted_bytes if audio else _SIZE_TOO_LARGE.search(self._file.extra_info):
            self.oddity = _CUT_SHORT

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

    @cached_property
    def silences(self) -> Silences:
        if not self._triggered:
            return Silences()
        with open_regular_file(self.path) as raw:
            return Silences(find_silences(raw, self._triggered))

    @cached_property
    def frames(self) -> int:
        """By its header."""
        return int(self.silences.real(self._file.frames))

    @property
    def is_seamless(self) -> bool:
        """Whether it is unbroken audio, of a length that can be relied on to the sample."""
        is_exact = 0 < self._file.frames < _UNKNOWN_FRAMES and self._file.format != "MP3"
        return is_exact and not self._triggered

    def __iter__(self) -> Iterator[Input]:
        if self.anchor:
            yield self.anchor
        yield from self.audio()
        yield End("damaged" if self.damage else "end")

    def audio(self, start: int = 0, end: float = _UNKNOWN_FRAMES) -> Iterator[Audio | Gap]:
        """A triggered file can be read only from its start."""
        if start:
            self._seek(start)
        self.position = start
        for silence in takewhile(lambda each: each.start < end, self.silences.each):
            yield from self._audio_until(silence.start)
            yield from self._skip(silence)
        yield from self._audio_until(end)
        self._check_length(min(end, self.frames))
        if self.opening is None and not self.silences.each:
            self.oddity = "holds no audio"

    def read(self, start: int, count: int) -> NDArray[np.float32]:
        """Any stretch, in place of iterating. What is not there, or not a number, is zero."""
        block = np.zeros((count, self.format.channels), np.float32)
        for first, end in self.silences.sounding(start, min(start + count, self.frames)):
            self._seek(int(self.silences.stored(first)))
            try:
                self._file.buffer_read_into(block[first - start : end - start], "float32")
            except soundfile.SoundFileError as error:
                raise AudioError("it is damaged") from error
        block[~(np.abs(block) < LOUDEST)] = 0
        return block

    def _seek(self, stored_frame: int) -> None:
        try:
            self._file.seek(stored_frame)
        except soundfile.SoundFileError as error:
            raise AudioError("it is damaged") from error

    def _skip(self, silence: Silence) -> Iterator[Gap]:
        self._file.buffer_read(MARKER_FRAMES, self._dtype)
        self.position += silence.frames
        yield Gap(silence.frames, NOT_TRIGGERED)

    def _audio_until(self, end: float) -> Iterator[Audio | Gap]:
        channels, shortest = self.format.channels, self.format.samples(_SHORTEST_STRETCH_S)
        block_frames = max(8192, _BLOCK_SAMPLES // channels)
        while not self.damage and self.position < end:
            block = np.empty((int(min(block_frames, end - self.position)), channels), self._dtype)
            try:
                frames = self._file.buffer_read_into(block, self._dtype)
            except soundfile.SoundFileError:
                frames = self._frames_before_error()
                good_s = (self.position + frames) / self.format.rate_hz
                self.damage = f"it is damaged, and only its first {good_s:.1f} s were used"
            if not frames:
                return
            self.position += frames
            for item in _split_at_invalid(block[:frames], shortest):
                if self.opening is None and isinstance(item, Audio):
                    self.opening = item.samples
                yield item

    def _check_length(self, expected: float) -> None:
        """Decoders of compressed audio pass over damage in silence."""
        missing_s = (expected - self.position) / self.format.rate_hz
        if self.damage or missing_s < _LEAST_LOSS_S:
            return
        if self.is_seamless:
            self.damage = f"{missing_s:.1f} s of it are damaged, so later times may be early"
        else:
            self.oddity = _CUT_SHORT

    def _frames_before_error(self) -> int:
        try:
            return max(0, int(self._file.tell()) - self.position)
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
