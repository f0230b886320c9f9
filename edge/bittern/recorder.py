"""Puts a live station together, and runs it until it is stopped or halts."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from bittern.config import Settings
from bittern.core.station import Station
from bittern.errors import BitternError
from bittern.events import AudioFormat
from bittern.layout import LOW_BATTERY_MARK
from bittern.outputs.archive import Archive
from bittern.outputs.health import HealthReporter, read_health
from bittern.outputs.keeper import Keeper
from bittern.outputs.log import Stream
from bittern.outputs.rows import Logged
from bittern.runner import run
from bittern.setup import Setup
from bittern.sources.alsa import Alsa
from bittern.sources.gps import Gps
from bittern.sources.live import HALT, LOW_BATTERY, Board, LiveSource
from bittern.system.clock import SystemClock
from bittern.system.power import BatteryGauge, PowerSwitch
from bittern.system.storage import sole_writer
from bittern.system.systemd import notify


@contextmanager
def this_board(settings: Settings) -> Iterator[Board]:
    clock, battery = SystemClock(), settings.power.battery
    port, baud = settings.clock.gps, settings.clock.gps_baud
    with ExitStack() as stack:
        gauge = stack.enter_context(closing(BatteryGauge(battery))) if battery else None
        gps = stack.enter_context(closing(Gps(port, baud, clock.uptime_s))) if port else None
        yield Board(clock, Alsa(settings.audio), PowerSwitch(settings.power), gauge, gps)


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
    station, stream = Station(setup, audio), Stream(key, key, "", audio, board.clock.boot_id)
    with sole_writer(folder):
        was_low = folder / LOW_BATTERY_MARK
        source = LiveSource(setup.settings, board, stop, limit_s, recharging=was_low.exists())
        archive = Archive(Keeper(folder, setup, stream, _left_over(folder)))
        health = HealthReporter(folder, key, lambda: archive.problems, say)
        try:
            run(source, station, [archive, health])
            notify("STOPPING=1")
        finally:
            archive.close(source.ended_by)
        health.close()
        with suppress(OSError):
            if source.ended_by == LOW_BATTERY:
                was_low.touch()
            else:
                was_low.unlink()
    if source.ended_by in (HALT, LOW_BATTERY):
        board.switch.halt()


def _left_over(folder: Path) -> list[tuple[str, Logged]]:
    """The totals of a run that was killed before it had logged them."""
    if not (killed := read_health(folder)):
        return []
    return [(killed.stream_key, row) for row in (killed.effort, *killed.tallies) if row]
