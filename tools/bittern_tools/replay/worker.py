"""What a worker does with one file. It writes clips, but leaves the log to its one writer."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from bittern.core.rules import RuleClock
from bittern.core.station import Ears, Station
from bittern.events import Audio, ClockAnchor, Input
from bittern.outputs.clip_plans import ClipPlanner
from bittern.outputs.clips import ClipWriter
from bittern.outputs.log import Stream
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern.sources.folders import printable
from bittern_tools.bandwidth import band_warning
from bittern_tools.replay.spool import LogSpool, SpooledEars, SpoolingEars, read_spool


class Unit(Struct):
    """One file's work."""

    path: str
    key: str
    lineage: str
    size_bytes: int
    scratch: Path  # the stem of its spools
    clock: RuleClock | None = None  # set once it has been scouted

    @property
    def sounds_spool(self) -> Path:
        return self.scratch.with_suffix(".sounds")

    @property
    def log_spool(self) -> Path:
        return self.scratch.with_suffix(".log")


class Outcome(Struct, frozen=True):
    stream: Stream
    anchor: ClockAnchor | None
    lags: Mapping[str, int]
    length_s: float
    damage: str | None
    oddity: str | None
    band_warning: str | None

    @property
    def start(self) -> datetime | None:
        return self.anchor.time if self.anchor else None


class Shared(Struct, frozen=True):
    """What every worker is given once."""

    setup: Setup
    folder: Path
    # Only a progress bar reads this, so it has no lock: a lost update does no harm.
    bytes_done: ctypes.c_double
    stopping: ctypes.c_bool


class StoppedError(Exception):
    """The batch has been given up."""


_worker = threading.local()


def start_worker(shared: Shared) -> None:
    _worker.shared = shared
    if parent := multiprocessing.parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
        threading.Thread(target=_die_with, args=[parent], daemon=True).start()


def _die_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A killed parent would otherwise leave its workers waiting for ever."""
    parent.join()
    os._exit(1)


def _inputs(file: AudioFile, progress_bytes: float) -> Iterator[Input]:
    shared: Shared = _worker.shared
    for item in file:
        if shared.stopping.value:
            raise StoppedError
        yield item
        if isinstance(item, Audio):
            shared.bytes_done.value += progress_bytes * len(item.samples) / max(1, file.frames)


def _open(unit: Unit, setup: Setup) -> AudioFile:
    return AudioFile(unit.path, setup.settings.station.zone, setup.settings.audio.time_expansion)


def _stream(unit: Unit, file: AudioFile) -> Stream:
    return Stream(
        unit.key, unit.lineage, printable(unit.path), file.format, None, file.time_expansion
    )


def _outcome(unit: Unit, file: AudioFile, ears: Ears) -> Outcome:
    length_s = file.frames_read / file.format.rate_hz
    band = band_warning(_worker.shared.setup, file.format.rate_hz, file.opening, is_file=True)
    return Outcome(
        _stream(unit, file), file.anchor, ears.lags, length_s, file.damage, file.oddity, band
    )


def scout(unit: Unit) -> Outcome:
    """Only listens, so that the rules can be run over many files in time order."""
    setup: Setup = _worker.shared.setup
    with (
        _open(unit, setup) as file,
        unit.sounds_spool.open("wb") as spool,
    ):
        ears = SpoolingEars(setup.listener(file.format), spool)
        run(_inputs(file, 0), Station(setup, file.format, ears=ears), outputs=[])
        return _outcome(unit, file, ears)


def replay(unit: Unit) -> Outcome:
    shared: Shared = _worker.shared
    setup = shared.setup
    with (
        _open(unit, setup) as file,
        unit.log_spool.open("wb") as spool,
    ):
        ears: Ears = setup.listener(file.format)
        if unit.clock:
            ears = SpooledEars(ears, read_spool(unit.sounds_spool))
        station = Station(setup, file.format, unit.key, unit.clock, ears)
        with closing(ClipWriter(shared.folder, ClipPlanner(setup, _stream(unit, file)))) as clips:
            run(_inputs(file, unit.size_bytes), station, [clips, LogSpool(spool)])
        return _outcome(unit, file, ears)
