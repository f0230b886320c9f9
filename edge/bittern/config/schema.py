"""The settings as a whole. docs/settings.md explains them."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated

from msgspec import field, json

from bittern.config.actions import AudioAction, GpioAction, SendAction, VideoAction
from bittern.config.field import AudioInput, Clock, LevelLogging, Power, Storage, Window
from bittern.config.links import Camera, Link
from bittern.config.rules import Condition, Rule, Selector, Witness
from bittern.config.section import Problem, Section
from bittern.config.sources import Classifier, Detector, Group
from bittern.config.values import (
    Number,
    parse_zone,
    zone_name,
)
from bittern.errors import suggest

SETTINGS_VERSION = 1

# As a trigger's source, this stands for all the time that the station listens.
SCHEDULE = "schedule"


class Station(Section, frozen=True, kw_only=True):
    name: str = ""
    latitude: Annotated[float, Number(-90, 90)] | None = None
    longitude: Annotated[float, Number(-180, 180)] | None = None
    timezone: Annotated[str, zone_name] | None = None

    @property
    def zone(self) -> tzinfo | None:
        return parse_zone(self.timezone) if self.timezone else None

    @property
    def position(self) -> tuple[float, float] | None:
        if self.latitude is None or self.longitude is None:
            return None
        return self.latitude, self.longitude

    def problems(self) -> Iterator[Problem]:
        if (self.latitude is None) != (self.longitude is None):
            yield (), "give both 'latitude' and 'longitude', or neither."


class Settings(Section, frozen=True, kw_only=True):
    version: Annotated[int, Number(1, 1e6, whole=True)] = SETTINGS_VERSION
    station: Station = Station()
    audio: AudioInput = AudioInput()
    schedule: tuple[Window, ...] = ()
    detectors: dict[str, Detector] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    classifiers: dict[str, Classifier] = field(default_factory=dict)
    triggers: tuple[Rule, ...] = ()
    levels: LevelLogging | None = None
    camera: Camera = Camera()
    links: dict[str, Link] = field(default_factory=dict)
    clock: Clock = Clock()
    storage: Storage = Storage()
    power: Power = Power()

    @property
    def keeps_nothing(self) -> bool:
        return not (self.detectors or self.classifiers or self.triggers)

    @property
    def uses_camera(self) -> bool:
        return any(rule.uses_camera for rule in self.triggers)

    @property
    def windows(self) -> dict[tuple[str | int, ...], Window]:
        """Those of the schedule and of the triggers, by the keys that lead to each."""
        return {("schedule", place): window for place, window in enumerate(self.schedule)} | {
            ("triggers", number, "when", "during", place): window
            for number, rule in enumerate(self.triggers)
            for place, window in enumerate(rule.when.during)
        }

    def sources(self, selector: Selector) -> list[str]:
        """The detectors and classifiers whose sounds it could choose, or the group it names."""
        if selector.source in self.groups:
            return [selector.source]
        names = [*(() if selector.labels else self.detectors), *self.classifiers]
        return [name for name in names if selector.source in (None, name)]

    def described(self) -> str:
        """As JSON, with every default filled in, and no secret."""
        return json.encode(self, enc_hook=repr).decode()

    def problems(self) -> Iterator[Problem]:
        for keys, window in self.windows.items():
            if window.follows_the_sun and not (self.station.position or self.clock.gps):
                yield keys, "the sun's times need the station's latitude and longitude."
        if self.power.halt and not (self.schedule or self.power.battery):
            yield ("power", "halt"), "'halt' needs a schedule or a battery, to know when to."
        for section in ("detectors", "groups", "classifiers"):
            if SCHEDULE in getattr(self, section):
                yield (section, SCHEDULE), f"'{SCHEDULE}' is reserved; choose another name."
        for name, group in self.groups.items():
            if name in self.detectors | self.classifiers:
                yield ("groups", name), f"'{name}' already names a detector or a classifier."
            if group.of not in self.detectors:
                advice = suggest(group.of, self.detectors)
                yield ("groups", name, "of"), f"there is no detector '{group.of}'; {advice}"
        for name, classifier in self.classifiers.items():
            if name in self.detectors:
                yield ("classifiers", name), f"'{name}' names both a detector and a classifier."
            if classifier.range_filter and not (self.station.position or self.clock.gps):
                yield (
                    ("classifiers", name, "range_filter"),
                    "'range_filter' needs the station's latitude and longitude.",
                )
            if classifier.gate is not None and classifier.gate not in self.detectors:
                advice = suggest(classifier.gate, self.detectors)
                yield (
                    ("classifiers", name, "gate"),
                    f"there is no detector '{classifier.gate}'; {advice}",
                )
        for place, rule in enumerate(self.triggers):
            for keys, problem in self._rule_problems(rule):
                yield ("triggers", place, *keys), problem

    def _rule_problems(self, rule: Rule) -> Iterator[Problem]:
        if rule.when.source == SCHEDULE:
            if rule.when != Condition(source=SCHEDULE) or rule.confirm or rule.daily_cap:
                yield (
                    ("when", "source"),
                    f"'source: {SCHEDULE}' keeps everything, and takes no other condition.",
                )
            if not all(isinstance(action, AudioAction | VideoAction) for action in rule.do):
                yield ("do",), f"'source: {SCHEDULE}' can keep only audio and video."
            return
        for keys, selector in rule.selectors.items():
            for key, problem in self._selector_problems(selector):
                yield (*keys, key), problem
        if rule.when.source in self.detectors and rule.confirm == Witness(source=rule.when.source):
            yield ("confirm",), "a detector cannot confirm itself; name a classifier."
        for action in rule.do:
            if isinstance(action, SendAction) and action.to not in self.links:
                advice = suggest(action.to, self.links)
                yield ("do",), f"there is no '{action.to}' under 'links'; {advice}"
            if isinstance(action, GpioAction) and len(self._active_levels(action.pin)) > 1:
                yield ("do",), f"pin {action.pin} cannot be active both high and low."

    def _active_levels(self, pin: int) -> set[str]:
        actions = (action for rule in self.triggers for action in rule.do)
        return {a.active for a in actions if isinstance(a, GpioAction) and a.pin == pin}

    def _selector_problems(self, when: Selector) -> Iterator[tuple[str, str]]:
        sources = [*self.detectors, *self.groups, *self.classifiers]
        if when.source is not None and when.source not in sources:
            advice = suggest(when.source, sources)
            yield "source", f"there is no detector or classifier '{when.source}'; {advice}"
        if when.source in self.detectors | self.groups and when.labels:
            yield (
                "label",
                f"'{when.source}' comes from a detector, and only classifiers give labels.",
            )
        if when.min_score is None:
            return
        if when.min_score > 1 and (when.source in self.classifiers or when.labels):
            yield "min_score", "a classifier's 'min_score' lies between 0 and 1."
        if when.source is None and not when.labels and self.detectors and self.classifiers:
            yield "min_score", "'min_score' needs a 'source', since detectors score in dB."
