"""Puts a live station together, and runs it until it is stopped or halts."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bittern.config import Settings
from bittern.core.station import Station
from bittern.errors import BitternError
from bittern.events import AudioFormat
from bittern.outputs.archive import Archive
from bittern.outputs.health import HealthReporter, read_health
from bittern.outputs.log import Stream
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.alsa import Alsa
from bittern.sources.gps import Gps
from bittern.sources.live import Board, LiveSource
from bittern.system.clock import SystemClock
from bittern.system.power import BatteryGauge, PowerSwitch
from bittern.system.storage import sole_writer
from bittern.system.systemd import notify


@contextmanager
def this_board(settings: Settings) -> Iterator[Board]:
    clock, port, battery = SystemClock(), settings.clock.gps, settings.power.battery
    with ExitStack() as stack:
        yield Board(
            clock,
            Alsa(settings.audio),
            PowerSwitch(settings.power),
            stack.enter_context(closing(BatteryGauge(battery))) if battery else None,
            stack.enter_context(closing(Gps(port, settings.clock.gps_baud, clock.uptime_s)))
            if port
            else None,
        )


def live_format(settings: Settings) -> AudioFormat:
    audio = settings.audio
    if (audio.analyse_channel or 1) > audio.channels:
        raise BitternError(
            f"'analyse_channel' is {audio.analyse_channel}, but 'channels' is {audio.channels}."
        )
    return AudioFormat(audio.sample_rate_hz, audio.channels)


def record(
    setup: Setup,
    folder: Path,
    board: Board,
    stop: threading.Event,
    say: Callable[[str], None],
    limit_s: float | None = None,
) -> None:
    audio, key = live_format(setup.settings), uuid.uuid4().hex
    station, source = Station(setup, audio), LiveSource(setup.settings, board, stop, limit_s)
    with sole_writer(folder):
        killed = read_health(folder)
        left_over = (
            [(killed.stream_key, row) for row in (killed.effort, *killed.tallies) if row]
            if killed
            else []
        )
        archive = Archive(
            folder, setup, Stream(key, key, "", audio, board.clock.boot_id), left_over
        )
        health = HealthReporter(folder, key, lambda: archive.problems, say)
        with closing(archive):
            run(source, station, [archive, health])
            notify("STOPPING=1")
        health.close()
    if source.halting:
        board.switch.halt()
    if archive.has_unsaved_rows:
        raise BitternError(f"The last rows could not be saved. {' '.join(archive.problems)}")
