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
from bittern.events import AudioFormat, Encoding, Samples, full_scale

_BITS: dict[Encoding, int] = {"int16": 16, "int24": 24, "int32": 32, "float32": 32}
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_WAV_INTEGER, _WAV_FLOAT = 1, 3


def _convert(samples: Samples, encoding: Encoding) -> Samples:
    """Rounds to the encoding. 24 bits are the top three bytes of an int32."""
    dtype = np.dtype("int32" if encoding == "int24" else encoding)
    if samples.dtype == dtype:
        return samples
    steps = 2 ** (_BITS[encoding] - 1)
    scaled = np.multiply(samples, steps / full_scale(samples), dtype=np.float64)
    rounded: Samples = np.clip(np.rint(scaled), -steps, steps - 1).astype(dtype)
    return rounded * np.int32(256) if encoding == "int24" else rounded


class WavFile:
    """Written directly: libsndfile cannot add GUANO, and stamps float files with the time."""

    suffix = ".wav"

    def __init__(self, path: Path, audio: AudioFormat, fields: Mapping[str, str]) -> None:
        self._audio = audio
        self._file = path.open("wb")
        self._data_bytes = 0
        self._file.write(self._header(0))

    def write(self, samples: Samples) -> None:
        data = np.ascontiguousarray(_convert(samples, self._audio.encoding)).view(np.uint8)
        if self._audio.encoding == "int24":
            data = data.reshape(-1, 4)[:, 1:].copy()
        self._data_bytes += self._file.write(data.data)

    def finish(self, fields: Mapping[str, str]) -> None:
        trailer = b"\0" * (self._data_bytes % 2) + guano.to_chunk(fields)
        self._file.write(trailer)
        self._file.seek(0)
        self._file.write(self._header(len(trailer)))
        self._file.flush()
        os.fsync(self._file.fileno())
        self.close()

    def close(self) -> None:
        self._file.close()

    def _header(self, trailer_bytes: int) -> bytes:
        rate_hz, channels, bits = (
            self._audio.rate_hz,
            self._audio.channels,
            _BITS[self._audio.encoding],
        )
        kind = _WAV_FLOAT if self._audio.encoding == "float32" else _WAV_INTEGER
        frame_bytes = channels * bits // 8
        riff = (b"RIFF", _WAV_HEADER.size - 8 + self._data_bytes + trailer_bytes, b"WAVE")
        layout = (b"fmt ", 16, kind, channels, rate_hz, rate_hz * frame_bytes, frame_bytes, bits)
        return _WAV_HEADER.pack(*riff, *layout, b"data", self._data_bytes)


class FlacFile:
    """FLAC's comment comes before its audio, so its GUANO is what was known at the start."""

    suffix = ".flac"

    @staticmethod
    def can_hold(audio: AudioFormat) -> bool:
        rate_fits = audio.rate_hz <= 65535 or audio.rate_hz % 10 == 0
        return rate_fits and audio.channels <= 8 and _BITS[audio.encoding] <= 24

    def __init__(self, path: Path, audio: AudioFormat, fields: Mapping[str, str]) -> None:
        self._path, self._encoding = path, audio.encoding
        subtype = f"PCM_{_BITS[audio.encoding]}"
        with self._reporting_errors():
            self._file = soundfile.SoundFile(
                os.fsencode(path), "w", audio.rate_hz, audio.channels, subtype, format="FLAC"
            )
            self._file.comment = guano.to_text(fields)

    def write(self, samples: Samples) -> None:
        with self._reporting_errors():
            self._file.write(_convert(samples, self._encoding))

    def finish(self, fields: Mapping[str, str]) -> None:
        with self._reporting_errors():
            frames = self._file.frames
            self._file.close()
            # libsndfile does not report a failure to write the last frame as it closes.
            with soundfile.SoundFile(os.fsencode(self._path)) as written:
                written.seek(frames - 1)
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
