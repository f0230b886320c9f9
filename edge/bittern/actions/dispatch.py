"""Hands each firing to the pins, commands and couriers that act on it. Nothing here blocks."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from bittern.actions.commands import Command
from bittern.actions.courier import Courier, is_stored
from bittern.actions.messages import Author, Heartbeat, Report
from bittern.actions.outbox import Outbox
from bittern.actions.pins import Pins
from bittern.actions.transport import Transport
from bittern.config import (
    CommandAction,
    GpioAction,
    MqttLink,
    SendAction,
    SerialLink,
    WebhookLink,
)
from bittern.events import Acted, Calling, ClockAnchor, Event, Onset, StageKey, Trigger, Vitals
from bittern.outputs.clip_plans import safe_name
from bittern.setup import Setup

_LAST_PATIENCE_S = 5
_BETWEEN_ALARMS_S = 60
_MOST_UNLOGGED = 100_000


def make_transport(
    name: str, setup: Setup, folder: Path, health: Callable[[], Heartbeat | None]
) -> Transport:
    """Each imports what it needs, so a station carries only the links that it has."""
    link = setup.settings.links[name]
    if isinstance(link, MqttLink):
        from bittern.actions.mqtt import Mqtt

        return Mqtt(link, setup.folder)
    if isinstance(link, WebhookLink):
        from bittern.actions.webhook import Webhook

        return Webhook(link, setup.folder)
    if isinstance(link, SerialLink):
        from bittern.actions.serial_line import SerialLine

        return SerialLine(link)
    from bittern.actions.lorawan import Lorawan
    from bittern.actions.summary import numbered_labels

    return Lorawan(link, numbered_labels(setup), health, folder / f".{safe_name(name)}-sent")


class Actions:
    def __init__(self, setup: Setup, folder: Path) -> None:
        settings = self._settings = setup.settings
        self.author = Author(setup)
        self.health: Heartbeat | None = None
        self._outcomes: deque[Acted] = deque(maxlen=_MOST_UNLOGGED)
        actions = {
            (number, place): action
            for number, rule in enumerate(settings.triggers, start=1)
            for place, action in enumerate(rule.do, start=1)
        }
        self.pins = Pins(action for action in actions.values() if isinstance(action, GpioAction))
        self._commands = {
            key: Command(action, setup.folder, self._tell)
            for key, action in actions.items()
            if isinstance(action, CommandAction)
        }
        self._outbox = Outbox(folder, [n for n, link in settings.links.items() if is_stored(link)])
        self.couriers = {
            name: Courier(
                name,
                link,
                make_transport(name, setup, folder, lambda: self.health),
                self._outbox,
                self._tell,
            )
            for name, link in settings.links.items()
        }

    @property
    def problems(self) -> tuple[str, ...]:
        problems = [*self.pins.problems, *self._outbox.problems]
        problems += (command.problem for command in self._commands.values())
        problems += (each for courier in self.couriers.values() for each in courier.problems)
        return tuple(filter(None, dict.fromkeys(problems)))

    @property
    def unsent(self) -> int:
        return sum(courier.unsent for courier in self.couriers.values())

    def fire(self, trigger: Trigger) -> None:
        rule = self._settings.triggers[trigger.rule - 1]
        for place, action in rule.actions(trigger.confirmed).items():
            if isinstance(action, GpioAction):
                fault = self.pins.fire(trigger.stage, action)
                outcome = ("failed", fault) if fault else ("done", "")
                self._outcomes.append(Acted(trigger.event, trigger.rule, place, *outcome))
            elif isinstance(action, CommandAction):
                self._commands[trigger.rule, place].fire(self.author.report(trigger, place))
            elif isinstance(action, SendAction):
                self.couriers[action.to].fire(self.author.report(trigger, place))

    def take_outcomes(self) -> list[Event]:
        return [self._outcomes.popleft() for _ in range(len(self._outcomes))]

    @property
    def _workers(self) -> list[Pins | Command | Courier]:
        return [self.pins, *self._commands.values(), *self.couriers.values()]

    def await_delivery(self, patience_s: float) -> None:
        for courier in self.couriers.values():
            courier.hurry()
        give_up_s = time.monotonic() + patience_s
        while any(each.is_busy for each in self._workers) and time.monotonic() < give_up_s:
            time.sleep(0.01)

    def close(self) -> None:
        """Gives what is under way a moment to finish."""
        try:
            self.await_delivery(_LAST_PATIENCE_S)
        finally:
            for each in self._workers:
                each.close()
            self._outbox.close()

    def _tell(self, report: Report, outcome: str, detail: str) -> None:
        self._outcomes.append(Acted(report.event, report.rule, report.place, outcome, detail))


class Dispatcher:
    """The output that sets off the actions of some stages."""

    def __init__(self, actions: Actions, stages: Collection[StageKey]) -> None:
        self._actions, self._stages = actions, stages

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if type(event) is Trigger and event.stage in self._stages:
                self._actions.fire(event)
            elif type(event) is Calling and event.stage in self._stages:
                self._actions.pins.calling(event.stage, event.on)
        return ()


class Card(Protocol):
    @property
    def problems(self) -> tuple[str, ...]: ...
    @property
    def free_bytes(self) -> int: ...


class Reporter:
    """The output that sends heartbeats, and passes on what came of each action for the log."""

    def __init__(self, actions: Actions, card: Card) -> None:
        self._actions, self._card = actions, card
        self._anchor: ClockAnchor | None = None
        self._detections = 0
        self._last: dict[str, tuple[float, tuple[str, ...]]] = {}  # by link: when, and its problems

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        for event in events:
            if type(event) is Onset:
                self._detections += 1
            elif type(event) is ClockAnchor:
                self._anchor = event
            elif type(event) is Vitals and self._anchor and self._actions.couriers:
                self._beat(replace(event, problems=event.problems + self._card.problems))
        return self._actions.take_outcomes()

    def _beat(self, vitals: Vitals) -> None:
        anchor, actions = self._anchor, self._actions
        assert anchor
        now = anchor.time + timedelta(seconds=vitals.uptime_s - (anchor.uptime_s or 0))
        health = actions.author.heartbeat(vitals, now, self._detections, self._card.free_bytes)
        actions.health = health
        for name, courier in actions.couriers.items():
            last_s, told = self._last.get(name, (-math.inf, ()))
            if interval_s := courier.link.heartbeat_s:
                if vitals.problems != told:
                    interval_s = min(interval_s, _BETWEEN_ALARMS_S)
                if vitals.uptime_s - last_s >= interval_s:
                    self._last[name] = vitals.uptime_s, vitals.problems
                    courier.beat(health)
