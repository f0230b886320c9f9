"""Levels and indices, interval by interval: of an audio file, or as a station logged them."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bittern.core.levels import third_octave_spectra
from bittern.errors import AudioError
from bittern.events import Audio
from bittern.native import Floats, one_channel
from bittern.outputs.log import read_log
from bittern.sources.file import AudioFile
from bittern.sources.folders import printable, recorder_folder, size_bytes
from bittern_tools.pool import advance
from bittern_tools.results.logged import IN_PART, logged_parts
from bittern_tools.soundscape.indices import Bands, IndexMeter, Indices

_LEAST_FOR_AN_OFFSET = 1024
_LOGGED = f"""
    SELECT start_sample, end_sample, channel, levels_db FROM levels AS d WHERE {IN_PART}
    ORDER BY start_sample, channel
"""


class Request(NamedTuple):
    every_s: float
    channel: int | None
    zone: tzinfo | None
    time_expansion: int
    bands: Bands


class Interval(NamedTuple):
    recorder: str
    file: str
    channel: int
    rate_hz: int
    time: datetime | None
    start_s: float
    end_s: float
    audio_s: float
    power: Floats  # of each frame, in each third octave
    indices: Indices | None
    density: Floats | None  # in each bin


class Measured(NamedTuple):
    intervals: list[Interval]
    damage: str | None
    oddity: str | None


class _Channel:
    def __init__(self, rate_hz: int, bands: Bands) -> None:
        self._octaves, self._indices = third_octave_spectra(rate_hz), IndexMeter(rate_hz, bands)
        self._power: list[Floats] = []
        self._offset = 0.0

    def feed(self, samples: Floats) -> None:
        """It writes over them."""
        self._power.append(self._octaves.feed(samples))
        if len(samples) >= _LEAST_FOR_AN_OFFSET:
            self._offset = float(np.einsum("i->", samples)) / len(samples)  # faster than mean
        samples -= self._offset  # A recorder's offset is not sound.
        self._indices.feed(samples)

    def interrupt(self) -> None:
        self._power.append(self._octaves.flush())
        self._octaves.restart()
        self._indices.restart()

    def take(self) -> tuple[Floats, Indices, Floats | None]:
        power, self._power = np.vstack([*self._power, self._octaves.flush()]), []
        # A frame may reach back into the interval before, which would give silence a level.
        return power if self._indices.has_sound else 0 * power, *self._indices.take()


def _spans(
    file: AudioFile, channels: dict[int, _Channel], length: int
) -> Iterator[tuple[int, ...]]:
    """Feeds the channels. Gives the start, end and audio of each interval, as it is completed."""
    start = position = heard = 0
    for item in file.audio():
        if not isinstance(item, Audio):
            for channel in channels.values():
                channel.interrupt()
            position += item.length
            if position >= start + length:
                yield from [(start, start + length, heard)] * bool(heard)
                start, heard = position - position % length, 0
            continue
        block = {number: one_channel(item.samples, number) for number in channels}
        origin = position
        while frames := min(origin + len(item.samples), start + length) - position:
            for number, channel in channels.items():
                channel.feed(block[number][position - origin :][:frames])
            position, heard = position + frames, heard + frames
            if position == start + length:
                yield start, position, heard
                start, heard = position, 0
    if heard:
        yield start, position, heard


def measure_file(request: Request, path: str) -> Measured:
    with AudioFile(path, request.zone, request.time_expansion) as file:
        audio, anchor, name = file.format, file.anchor, printable(path)
        if (request.channel or 1) > audio.channels:
            raise AudioError(f"it has no channel {request.channel}")
        numbers = [request.channel] if request.channel else range(1, audio.channels + 1)
        channels = {number: _Channel(audio.rate_hz, request.bands) for number in numbers}
        intervals, frame_bytes = [], size_bytes(path) / max(1, file.frames)
        for start, end, heard in _spans(file, channels, audio.samples(request.every_s)):
            time = anchor.time_at(start, audio.rate_hz) if anchor else None
            if time and time.tzinfo and request.zone:
                time = time.astimezone(request.zone)
            when = time, start / audio.rate_hz, end / audio.rate_hz, heard / audio.rate_hz
            intervals += [
                Interval(
                    str(recorder_folder(name)), name, number, audio.rate_hz, *when, *each.take()
                )
                for number, each in channels.items()
            ]
            advance(heard * frame_bytes)
    biased = "is triggered, so its figures are of its loud parts alone"
    return Measured(intervals, file.damage, biased if file.silences.each else file.oddity)


def logged_intervals(folder: Path, channel: int | None) -> Iterator[Interval]:
    with read_log(folder) as log:
        for part in logged_parts(log):
            recorder = printable(str(recorder_folder(part.file) if part.file else folder))
            rate_hz, rows = (
                part.rate_hz,
                () if part.is_borrowed else log.execute(_LOGGED, part.where),
            )
            for start, end, number, levels_db in rows:
                if channel not in (None, number):
                    continue
                power = (10 ** (np.array([msgspec.json.decode(levels_db)]) / 10)).astype(np.float32)
                span_s = (start - part.start) / rate_hz, (end - part.start) / rate_hz
                when = part.clock(start).time, *span_s, (end - start) / rate_hz
                yield Interval(recorder, part.file, number, rate_hz, *when, power, None, None)
