"""What a worker does with one stretch. It writes clips, but leaves the log to its one writer."""

import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from bittern.core.rules import RuleClock
from bittern.core.station import Ears, Station
from bittern.errors import AudioError
from bittern.events import Audio, ClockAnchor, End, Gap, Input, Samples
from bittern.outputs.clip_plans import ClipPlanner
from bittern.outputs.clips import ClipWriter
from bittern.outputs.log import Part, Stream
from bittern.runner import run
from bittern.sources.folders import printable
from bittern_tools.bandwidth import band_warning
from bittern_tools.pool import advance
from bittern_tools.replay.inventory import Job, content_key
from bittern_tools.replay.share import OwnShare
from bittern_tools.replay.spool import LogSpool, SpooledEars, SpoolingEars, read_spool, write_spool
from bittern_tools.replay.stretches import Piece, Stretch

DAMAGED = "damaged"


class Unit(Struct):
    stretch: Stretch
    clock: RuleClock | None = None  # set once it has been scouted

    def sounds_spool(self, job: Job) -> Path:
        return job.scratch / f"{self.stretch.digest}.sounds"

    def log_spool(self, job: Job) -> Path:
        return job.scratch / f"{self.stretch.digest}.log"


class Outcome(Struct, frozen=True):
    length: int
    lags: Mapping[str, int]
    damage: dict[str, str]  # by path, as are the oddities
    oddities: dict[str, str]
    band_warning: str | None


class _JoinedFiles:
    """A stretch as one source of inputs. Each file's start is an anchor of its own."""

    def __init__(self, job: Job, stretch: Stretch, shows_progress: bool) -> None:
        self._job, self._stretch, self._shows_progress = job, stretch, shows_progress
        self._position = 0
        self._opening: Samples | None = None
        self._damage: dict[str, str] = {}
        self._oddities: dict[str, str] = {}

    def __iter__(self) -> Iterator[Input]:
        pieces, limit = self._stretch.pieces, self._stretch.end + self._stretch.run_out
        for place, piece in enumerate(pieces):
            is_own = self._stretch.own.start <= place < self._stretch.own.stop
            is_last = place == len(pieces) - 1
            end = min(limit, piece.start + (piece.entry.frames or math.inf))
            try:
                yield from self._read(piece, end, is_own)
            except AudioError as error:
                if len(pieces) == 1:
                    raise
                self._damage[piece.entry.path] = str(error)
            if self._position < end and not is_last:
                yield Gap(int(end) - self._position, DAMAGED)
                self._position = int(end)
        yield End(DAMAGED if pieces[-1].entry.path in self._damage else "end")

    def _read(self, piece: Piece, end: float, is_own: bool) -> Iterator[Input]:
        entry = piece.entry
        if entry.start:
            at_start = ClockAnchor(piece.start, entry.start)
            time = at_start.time_at(self._position, entry.audio.rate_hz)
            yield ClockAnchor(self._position, time, trusted=time.tzinfo is not None)
        with self._job.open(entry.path) as file:
            if file.format != entry.audio:
                raise AudioError("it has changed since the replay began")
            frame_bytes = self._shows_progress * is_own * entry.size_bytes / max(1, file.frames)
            for item in file.audio(self._position - piece.start, end - piece.start):
                frames = len(item.samples) if isinstance(item, Audio) else item.length
                self._position += frames
                advance(frames * frame_bytes)
                yield item
        self._opening = file.opening if self._opening is None else self._opening
        for notes, note in [(self._damage, file.damage), (self._oddities, file.oddity)]:
            if note and is_own:
                notes[entry.path] = note

    def outcome(self, ears: Ears) -> Outcome:
        rate_hz = self._stretch.files[0].audio.rate_hz
        band = band_warning(self._job.setup, rate_hz, self._opening, is_file=True)
        return Outcome(self._position, ears.lags, self._damage, self._oddities, band)


def stream_of(stretch: Stretch) -> Stream:
    first = stretch.files[0]
    parts = tuple(Part(printable(entry.path), start) for entry, start in stretch.pieces)
    return Stream(stretch.key, first.audio, parts, None, first.time_expansion)


def _ears(job: Job, stretch: Stretch) -> Ears:
    ears = job.setup.listener(stretch.files[0].audio)
    is_whole = len(stretch.files) == len(stretch.pieces)
    return ears if is_whole else OwnShare(ears, stretch, job.setup.settings)


def identify(job: Job, stretch: Stretch) -> list[str]:
    """The key of each of its files. One that fails here fails again, by name, when it is heard."""
    keys = []
    for entry in stretch.files:
        try:
            keys.append(entry.key or content_key(job, entry.path))
        except AudioError:
            keys.append(entry.likeness)
    return keys


def scout(job: Job, unit: Unit) -> Outcome:
    """Only listens, so that the rules can be run over many files in time order."""
    stretch, files = unit.stretch, _JoinedFiles(job, unit.stretch, shows_progress=False)
    with write_spool(unit.sounds_spool(job)) as spool:
        ears = SpoolingEars(_ears(job, stretch), spool)
        run(files, Station(job.setup, stretch.files[0].audio, ears=ears), outputs=[])
    return files.outcome(ears)


def replay(job: Job, unit: Unit) -> Outcome:
    stretch, files = unit.stretch, _JoinedFiles(job, unit.stretch, shows_progress=True)
    stream, ears = stream_of(stretch), _ears(job, stretch)
    if unit.clock:
        ears = SpooledEars(ears, read_spool(unit.sounds_spool(job)))
    station = Station(job.setup, stream.audio, stream.key, unit.clock, ears)
    with (
        write_spool(unit.log_spool(job)) as spool,
        closing(ClipWriter(job.folder, ClipPlanner(job.setup, stream))) as clips,
    ):
        run(files, station, [clips, LogSpool(spool, stretch.start, stretch.end)])
    return files.outcome(ears)
