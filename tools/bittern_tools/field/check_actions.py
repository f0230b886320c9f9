"""The part of `bittern check` that tries the camera, pins, commands and links."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import msgspec

from bittern.actions.commands import missing_program
from bittern.actions.dispatch import Actions, make_transport
from bittern.actions.pins import open_pin
from bittern.actions.transport import TIMEOUT_S, explain
from bittern.config import CommandAction, GpioAction
from bittern.core.rulebook import all_stages
from bittern.core.station import Station
from bittern.errors import BitternError
from bittern.events import Acted, Onset, Trigger, Watching, event_id
from bittern.recorder import live_format
from bittern.setup import Setup
from bittern.sources.camera import STARTING_S, TOO_MUCH_VIDEO, Camera
from bittern.sources.reel import MOST_BYTES
from bittern_tools.results.actions import target

_WATCH_S = 2
_FIRING_PATIENCE_S = 90

type Check = tuple[str, Callable[[], str]]


def action_checks(setup: Setup, uptime_s: Callable[[], float]) -> Iterator[Check]:
    """None of these moves a pin, runs a command or sends a message."""
    settings = setup.settings
    actions = [action for rule in settings.triggers for action in rule.do]
    if settings.uses_camera:
        yield "camera", partial(_camera, setup, uptime_s)
    for pin, active in {a.pin: a.active for a in actions if isinstance(a, GpioAction)}.items():
        yield f"pin {pin}", partial(_pin, pin, active)
    for command in {a.run[0]: a for a in actions if isinstance(a, CommandAction)}.values():
        yield "command", partial(_command, command, setup.folder)
    for name in settings.links:
        yield name, partial(_link, name, setup)


def _camera(setup: Setup, uptime_s: Callable[[], float]) -> str:
    with closing(Camera(setup.settings.camera, 0, uptime_s)) as camera:
        camera.handle([Watching(on=True)])
        began_s = uptime_s()
        while not (cue := camera.cue(began_s - 10, uptime_s())):
            if camera.problem or uptime_s() > began_s + 2 * STARTING_S:
                raise BitternError(camera.problem or "The camera gives no pictures.")
            time.sleep(0.1)
        time.sleep(_WATCH_S)
        size_bytes = len(cue.read(uptime_s()))
        if camera.problem or cue.reached_s == cue.start_s:
            raise BitternError(camera.problem or "The camera gave one picture, and no more.")
    bytes_per_s = size_bytes / (cue.reached_s - cue.start_s)
    if bytes_per_s * Station(setup, live_format(setup.settings)).hindsight_s > MOST_BYTES:
        raise BitternError(TOO_MUCH_VIDEO)
    return f"it gives about {bytes_per_s * 60 / 1e6:.1f} MB a minute"


def _pin(pin: int, active: str) -> str:
    open_pin(pin, active).close()
    return f"can be driven, and is active {active}"


def _command(action: CommandAction, folder: Path) -> str:
    if problem := missing_program(action, folder):
        raise BitternError(problem)
    return f"{action.run[0]} can be run"


def _link(name: str, setup: Setup) -> str:
    reached: Future[str] = Future()

    def reach() -> None:
        try:
            with closing(make_transport(name, setup, setup.folder, lambda: None)) as transport:
                found = transport.open()
            reached.set_result(found)
        except Exception as error:  # noqa: BLE001 (raised again below)
            reached.set_exception(error)

    Thread(target=reach, daemon=True).start()
    try:
        return reached.result(2 * TIMEOUT_S)
    except Exception as error:
        raise BitternError(f"The link is down: {explain(error)}.") from error


def fire_everything(setup: Setup) -> Iterator[tuple[bool, str, str]]:
    """Sets off each pin, command and message once. Gives whether it worked, its name, and how."""
    now, rules = datetime.now(UTC).isoformat(), setup.settings.triggers
    sound = Onset(0, 0, 0, "check", 1, "test", 1, 0, 0)
    with TemporaryDirectory(prefix="bittern-") as scratch:
        actions = Actions(setup, Path(scratch))
        try:
            for number, confirmed in all_stages(setup.settings):
                event = event_id(now, sound.voice, 0)
                actions.fire(Trigger(number, sound, event, now, True, sound if confirmed else None))
                actions.pins.calling((number, confirmed), on=False)
            actions.await_delivery(_FIRING_PATIENCE_S)
        finally:
            actions.close()
        problems = " ".join(actions.problems)
    outcomes = {(a.rule, a.place): a for a in actions.take_outcomes() if isinstance(a, Acted)}
    for (rule, place), acted in sorted(outcomes.items()):
        action = rules[rule - 1].do[place - 1]
        is_held = acted.outcome == "waiting" and not problems
        detail = problems if acted.outcome == "waiting" else acted.detail
        if is_held:
            detail = "The modem has used its turn on the air; to send, check again in some minutes."
        name = f"{action.name} {target(msgspec.to_builtins(action))}"
        said = f"{name}: {acted.outcome}. {detail}".strip()
        yield is_held or acted.outcome in ("done", "sent"), f"trigger {rule}", said
