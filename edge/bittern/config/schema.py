"""The settings as a whole, and those that decide what is found. docs/settings.md explains them."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Annotated, Literal, TypeAlias

from msgspec import field

from bittern.config.field import AudioInput, Clock, Power, Storage, Window
from bittern.config.section import Decibels, Frequency, Period, Problem, Section, Share, Wait
from bittern.config.values import (
    DECIBELS,
    HERTZ,
    SECONDS,
    SHARE,
    Number,
    band_top,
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


class _Source(Section, frozen=True, kw_only=True):
    min_duration_s: Wait = field(default=0, name="min_duration")
    max_duration_s: Annotated[float, Number(0.001, 1e9, SECONDS)] = field(
        default=60, name="max_duration"
    )
    merge_gap_s: Wait = field(default=0, name="merge_gap")

    def problems(self) -> Iterator[Problem]:
        if self.max_duration_s < self.min_duration_s:
            yield ("max_duration",), "'max_duration' is shorter than 'min_duration'."


class _Detector(_Source, frozen=True, kw_only=True, tag_field="type"):
    band_hz: tuple[Frequency, Annotated[float, band_top]] | None = None
    threshold_db: Decibels = 12
    hysteresis_db: Decibels = 3
    drop_db: Annotated[float, Number(1, 200, DECIBELS)] | None = None
    smoothing_s: Annotated[float, Number(0, 1, SECONDS)] | None = field(
        default=None, name="smoothing"
    )
    min_duration_s: Wait = field(default=0.01, name="min_duration")
    merge_gap_s: Wait = field(default=0.03, name="merge_gap")
    floor_percentile: Annotated[float, Number(1, 99, {"": 1, "%": 1})] = 20
    floor_rise_db_per_s: Annotated[float, Number(0.001, 100)] = 1

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            yield ("band_hz",), "'band_hz' must go from a low frequency to a higher one."
        if self.hysteresis_db >= self.threshold_db:
            yield (
                ("threshold_db",),
                f"'threshold_db' must be above 'hysteresis_db' ({self.hysteresis_db:g}), "
                "or a call would never end.",
            )


class EnergyDetector(_Detector, frozen=True, kw_only=True, tag="energy"):
    threshold_db: Decibels = 9
    hysteresis_db: Decibels = 1
    resolution_hz: Annotated[float, Number(1, 1e6, HERTZ)] | None = None
    broadband_rejection: Share = 0


class HilbertDetector(_Detector, frozen=True, kw_only=True, tag="hilbert"):
    hysteresis_db: Decibels = 2


Detector: TypeAlias = EnergyDetector | HilbertDetector


class Classifier(_Source, frozen=True, kw_only=True):
    model: str
    threshold: Share | None = None
    overlap: Annotated[float, Number(0, 0.95, SHARE)] | None = None
    gate: str | None = None
    gate_audit: Share = 0.02


class Condition(Section, frozen=True, kw_only=True):
    source: str | None = None
    labels: tuple[str, ...] = field(default=(), name="label")
    min_score: Annotated[float, Number(0, 200, DECIBELS)] | None = None
    count: Annotated[int, Number(1, 1000, whole=True)] = 1
    within_s: Period | None = field(default=None, name="within")

    def problems(self) -> Iterator[Problem]:
        if self.count > 1 and self.within_s is None:
            yield ("count",), "'count' needs a time to count in, such as 'within: 10s'."


class AudioAction(Section, frozen=True, kw_only=True):
    before_s: Annotated[float, Number(0, 120, SECONDS)] = field(default=3, name="before")
    after_s: Annotated[float, Number(0, 86400, SECONDS)] = field(default=3, name="after")
    max_length_s: Annotated[float, Number(1, 3600, SECONDS)] = field(default=60, name="max_length")
    format: Literal["wav", "flac"] = "wav"
    bits: Literal[16, 24] | None = None


class Action(Section, frozen=True, kw_only=True):
    audio: AudioAction


class Rule(Section, frozen=True, kw_only=True):
    when: Condition = Condition()
    cooldown_s: Period = field(default=0, name="cooldown")
    do: tuple[Action, ...] = ()

    @property
    def audio(self) -> AudioAction | None:
        return self.do[0].audio if self.do else None

    @property
    def has_memory(self) -> bool:
        return self.cooldown_s > 0 or self.when.count > 1

    def problems(self) -> Iterator[Problem]:
        if len(self.do) > 1:
            yield ("do", 1), "a trigger takes one 'audio' action."


class Settings(Section, frozen=True, kw_only=True):
    version: Annotated[int, Number(1, 1e6, whole=True)] = SETTINGS_VERSION
    station: Station = Station()
    audio: AudioInput = AudioInput()
    schedule: tuple[Window, ...] = ()
    detectors: dict[str, Detector] = field(default_factory=dict)
    classifiers: dict[str, Classifier] = field(default_factory=dict)
    triggers: tuple[Rule, ...] = ()
    clock: Clock = Clock()
    storage: Storage = Storage()
    power: Power = Power()

    @property
    def keeps_nothing(self) -> bool:
        return not (self.detectors or self.classifiers or self.triggers)

    def problems(self) -> Iterator[Problem]:
        for place, window in enumerate(self.schedule):
            if window.follows_the_sun and not (self.station.position or self.clock.gps):
                yield (
                    ("schedule", place),
                    "the sun's times need the station's latitude and longitude.",
                )
        if self.power.halt and not (self.schedule or self.power.battery):
            yield ("power", "halt"), "'halt' needs a schedule or a battery, to know when to."
        for section in ("detectors", "classifiers"):
            if SCHEDULE in getattr(self, section):
                yield (section, SCHEDULE), f"'{SCHEDULE}' is reserved; choose another name."
        for name, classifier in self.classifiers.items():
            if name in self.detectors:
                yield ("classifiers", name), f"'{name}' names both a detector and a classifier."
            if classifier.gate is not None and classifier.gate not in self.detectors:
                advice = suggest(classifier.gate, self.detectors)
                yield (
                    ("classifiers", name, "gate"),
                    f"there is no detector '{classifier.gate}'; {advice}",
                )
        for place, rule in enumerate(self.triggers):
            for key, problem in self._condition_problems(rule.when):
                yield ("triggers", place, "when", key), problem

    def _condition_problems(self, when: Condition) -> Iterator[tuple[str, str]]:
        sources = [*self.detectors, *self.classifiers, SCHEDULE]
        if when.source == SCHEDULE and when != Condition(source=SCHEDULE):
            yield "source", f"'source: {SCHEDULE}' keeps everything, and takes no other condition."
        if when.source is not None and when.source not in sources:
            advice = suggest(when.source, sources)
            yield "source", f"there is no detector or classifier '{when.source}'; {advice}"
        if when.source in self.detectors and when.labels:
            yield "label", f"'{when.source}' is a detector, and only classifiers give labels."
        if when.min_score is None:
            return
        if when.min_score > 1 and (when.source in self.classifiers or when.labels):
            yield "min_score", "a classifier's 'min_score' lies between 0 and 1."
        if when.source is None and not when.labels and self.detectors and self.classifiers:
            yield "min_score", "'min_score' needs a 'source', since detectors score in dB."
