"""WAV and FLAC files, written a piece at a time."""

import errno
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from bittern import guano
from bittern.events import AudioFormat, Samples, full_scale

_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_WAV_INTEGER, _WAV_FLOAT = 1, 3


def _convert(samples: Samples, audio: AudioFormat) -> Samples:
    """Rounds to the encoding. 24 bits are the top three bytes of an int32."""
    encoding = audio.encoding
    dtype = np.dtype("int32" if encoding == "int24" else encoding)
    if samples.dtype == dtype:
        return samples
    steps = 2 ** (audio.bits - 1)
    scaled = np.multiply(samples, steps / full_scale(samples), dtype=np.float64)
    rounded: Samples = np.clip(np.rint(scaled), -steps, steps - 1).astype(dtype)
    return rounded * np.int32(256) if encoding == "int24" else rounded


class WavFile:
    """Written directly: libsndfile cannot add GUANO, and stamps float files with the time."""

    suffix = ".wav"

    def __init__(
        self, path: Path, audio: AudioFormat, fields: Mapping[str, str], resume: bool = False
    ) -> None:
        """With `resume`, keeps the whole frames of a file that was never finished."""
        self._audio = audio
        self._file = path.open("r+b" if resume else "wb")
        self.frames = self._whole_frames() if resume else 0
        self._file.write(self._header(0))
        self._file.seek(_WAV_HEADER.size + self.frames * audio.frame_bytes)

    def _whole_frames(self) -> int:
        # The header has a size only if the crash came after the audio, and before the name.
        stated = int.from_bytes(self._file.read(_WAV_HEADER.size)[-4:], "little")
        present = max(0, self._file.seek(0, os.SEEK_END) - _WAV_HEADER.size)
        self._file.seek(0)
        return min(present, stated or present) // self._audio.frame_bytes

    def write(self, samples: Samples) -> None:
        data = np.ascontiguousarray(_convert(samples, self._audio)).view(np.uint8)
        if self._audio.encoding == "int24":
            data = data.reshape(-1, 4)[:, 1:].copy()
        self._file.write(data.data)
        self.frames += len(samples)

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def finish(self, fields: Mapping[str, str]) -> None:
        audio_end = self._file.tell()
        trailer = b"\0" * (audio_end % 2) + guano.to_chunk(fields)
        # The header goes first, so that a crash cannot leave the trailer looking like audio.
        self._file.seek(0)
        self._file.write(self._header(len(trailer)))
        self._file.seek(audio_end)
        self._file.write(trailer)
        self._file.truncate()
        self.sync()
        self.close()

    def close(self) -> None:
        self._file.close()

    def _header(self, trailer_bytes: int) -> bytes:
        audio, data_bytes = self._audio, self.frames * self._audio.frame_bytes
        kind = _WAV_FLOAT if audio.encoding == "float32" else _WAV_INTEGER
        riff = (b"RIFF", _WAV_HEADER.size - 8 + data_bytes + trailer_bytes, b"WAVE")
        rates = (audio.rate_hz, audio.rate_hz * audio.frame_bytes)
        layout = (b"fmt ", 16, kind, audio.channels, *rates, audio.frame_bytes, audio.bits)
        return _WAV_HEADER.pack(*riff, *layout, b"data", data_bytes)


class FlacFile:
    """FLAC's comment comes before its audio, so its GUANO is what was known at the start."""

    suffix = ".flac"

    @staticmethod
    def can_hold(audio: AudioFormat) -> bool:
        rate_fits = audio.rate_hz <= 65535 or audio.rate_hz % 10 == 0
        return rate_fits and audio.channels <= 8 and audio.bits <= 24

    def __init__(self, path: Path, audio: AudioFormat, fields: Mapping[str, str]) -> None:
        self._path, self._audio, self.frames = path, audio, 0
        subtype = f"PCM_{audio.bits}"
        with self._reporting_errors():
            self._file = soundfile.SoundFile(
                os.fsencode(path), "w", audio.rate_hz, audio.channels, subtype, format="FLAC"
            )
            self._file.comment = guano.to_text(fields)

    def write(self, samples: Samples) -> None:
        with self._reporting_errors():
            self._file.write(_convert(samples, self._audio))
        self.frames += len(samples)

    def sync(self) -> None:
        self._file.flush()

    def finish(self, fields: Mapping[str, str]) -> None:
        with self._reporting_errors():
            self._file.close()
            # libsndfile does not report a failure to write the last frame as it closes.
            with soundfile.SoundFile(os.fsencode(self._path)) as written:
                written.seek(self.frames - 1)
        with self._path.open("rb") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        # soundfile reports a short write, as on a full card, by a failed assertion.
        try:
            yield
        except (soundfile.SoundFileError, AssertionError) as error:
            reason = "Could not write the whole file; the disk may be full"
            raise OSError(errno.EIO, reason, str(self._path)) from error
