"""Puts a live station together, and runs it until it is stopped or halts."""

import copy
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from bittern.actions.dispatch import Actions, Dispatcher, Reporter
from bittern.config import Settings
from bittern.core.battery import LOW_BATTERY
from bittern.core.rulebook import all_stages, reflex_stages
from bittern.core.station import Station
from bittern.errors import BitternError
from bittern.events import AudioFormat, Input, Vitals
from bittern.follower import Follower
from bittern.layout import LOW_BATTERY_MARK
from bittern.outputs.archive import Archive
from bittern.outputs.health import HealthReporter, read_health
from bittern.outputs.keeper import Keeper
from bittern.outputs.log import Stream
from bittern.outputs.remembered import remembered
from bittern.outputs.rows import Logged
from bittern.runner import Output, run
from bittern.setup import Setup
from bittern.sources.alsa import Alsa
from bittern.sources.camera import Camera
from bittern.sources.gps import Gps
from bittern.sources.live import HALT, Board, LiveSource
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
    settings = setup.settings
    audio, key = live_format(settings), uuid.uuid4().hex
    stream = Stream(key, audio, boot=board.clock.boot_id)
    with sole_writer(folder), ExitStack() as stack:
        memory = remembered(folder, setup, board.clock.time_s())
        station = Station(setup, audio, key, copy.deepcopy(memory))
        camera = None
        if settings.uses_camera:
            camera = Camera(settings.camera, station.hindsight_s, board.clock.uptime_s)
            stack.callback(camera.close)
        was_low = folder / LOW_BATTERY_MARK
        source = LiveSource(settings, board, stop, limit_s, recharging=was_low.exists())
        archive = Archive(Keeper(folder, setup, stream, _left_over(folder), camera))
        health = HealthReporter(folder, key, lambda: archive.problems, say)
        try:
            with _acting(setup, folder, archive) as actions:
                inputs = _with_health_of(source, actions, camera)
                reflexes = reflex_stages(settings) if settings.classifiers else []
                outputs: list[Output] = [
                    Dispatcher(actions, set(all_stages(settings)).difference(reflexes)),
                    *filter(None, [camera]),
                    Reporter(actions, archive),
                    archive,
                    health,
                ]
                if reflexes:
                    leader = Station(setup, audio, key, memory, reflexes_only=True)
                    with closing(Follower(station, outputs)) as follower:
                        run(follower.behind(inputs), leader, [Dispatcher(actions, reflexes)])
                else:
                    run(inputs, station, outputs)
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


@contextmanager
def _acting(setup: Setup, folder: Path, archive: Archive) -> Iterator[Actions]:
    actions = Actions(setup, folder)
    try:
        yield actions
    finally:
        actions.close()
        archive.handle(actions.take_outcomes())


def _with_health_of(
    source: Iterable[Input], actions: Actions, camera: Camera | None
) -> Iterator[Input]:
    for item in source:
        if type(item) is Vitals:
            problems = (*item.problems, camera and camera.problem, *actions.problems)
            item = replace(item, problems=tuple(filter(None, problems)), unsent=actions.unsent)
        yield item


def _left_over(folder: Path) -> list[tuple[str, Logged]]:
    """The totals of a run that was killed before it had logged them."""
    if not (killed := read_health(folder)):
        return []
    return [(killed.stream_key, row) for row in (killed.effort, *killed.tallies) if row]
