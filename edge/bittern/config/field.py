"""The settings of a station in the field. docs/recorder.md explains them."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Literal

from msgspec import field

from bittern.config.section import Baud, Channel, Problem, Section, Switch
from bittern.config.values import (
    BYTES,
    SECONDS,
    SUN_EVENTS,
    Number,
    TimeOfDay,
    calendar_date,
    device_name,
    length_of_interval,
    sample_rate,
    time_of_day,
)

Date = Annotated[date, calendar_date]
Size = Annotated[float, Number(0, 1e15, BYTES)]
UpToADay = Annotated[float, Number(1, 86400, SECONDS)]
Volts = Annotated[float, Number(0, 100, {"": 1, "v": 1})]
Watts = Annotated[float, Number(0, 100, {"": 1, "w": 1, "mw": 0.001})]


class AudioInput(Section, frozen=True, kw_only=True):
    device: Annotated[str, device_name] | None = None
    sample_rate_hz: Annotated[int, sample_rate] = 48_000
    channels: Channel = 1
    bits: Literal[16, 24, 32] | None = None
    gain_percent: Annotated[float, Number(0, 100, {"": 1, "%": 1})] | None = None
    analyse_channel: Channel | None = None
    time_expansion: Annotated[int, Number(1, 500, whole=True)] = 1


#: Windows that can be written as one word.
NAMED_WINDOWS = {"daylight": ("dawn", "dusk"), "night": ("dusk", "dawn")}


class Window(Section, frozen=True, kw_only=True):
    start: Annotated[TimeOfDay, time_of_day] | None = field(default=None, name="from")
    end: Annotated[TimeOfDay, time_of_day] | None = field(default=None, name="to")
    listen_s: UpToADay | None = field(default=None, name="listen")
    every_s: UpToADay | None = field(default=None, name="every")
    dates: tuple[Date, Date] | None = None

    @property
    def follows_the_sun(self) -> bool:
        return any(time and time.event in SUN_EVENTS for time in (self.start, self.end))

    @property
    def follows_the_clock(self) -> bool:
        return any(time and time.event not in SUN_EVENTS for time in (self.start, self.end))

    @staticmethod
    def _is_backwards(start: TimeOfDay, end: TimeOfDay) -> bool:
        reversed_events = (start.event, end.event) in [("sunrise", "dawn"), ("dusk", "sunset")]
        return reversed_events and end.offset_s <= start.offset_s

    def problems(self) -> Iterator[Problem]:
        if (self.start is None) != (self.end is None):
            yield (), "give both 'from' and 'to', or neither for the whole day."
        if (self.listen_s is None) != (self.every_s is None):
            yield (), "give both 'listen' and 'every', or neither."
        if (self.listen_s or 0) > (self.every_s or 0):
            yield ("listen",), "'listen' is longer than 'every'."
        if self.start and self.end and self._is_backwards(self.start, self.end):
            yield (
                ("to",),
                f"'{self.end.event}' comes before '{self.start.event}', so this never opens.",
            )
        if self.dates and self.dates[0] > self.dates[1]:
            yield ("dates",), "'dates' must go from an earlier day to a later one."


class LevelLogging(Section, frozen=True, kw_only=True):
    shorthand = "every"

    every_s: Annotated[float, length_of_interval] = field(default=60, name="every")


class Clock(Section, frozen=True, kw_only=True):
    gps: str | None = None
    gps_baud: Baud = 9600
    trust: Literal["auto", "always"] = "auto"


class Storage(Section, frozen=True, kw_only=True):
    reserve_bytes: Size | None = field(default=None, name="reserve")
    daily_budget_bytes: Size | None = field(default=None, name="daily_budget")
    folders: Literal["day", "night"] = "day"
    when_full: Literal["stop", "delete_oldest", "delete_lowest_score"] = "stop"


class Battery(Section, frozen=True, kw_only=True):
    low_v: Volts
    resume_v: Volts | None = None
    file: str | None = None
    command: tuple[str, ...] = ()
    scale: Annotated[float, Number(1e-9, 1000)] = 1

    def problems(self) -> Iterator[Problem]:
        if bool(self.file) == bool(self.command):
            yield (), "'battery' needs either a 'file' or a 'command' that gives its voltage."
        if self.resume_v is not None and self.resume_v < self.low_v:
            yield ("resume_v",), "'resume_v' is below 'low_v'."


class Power(Section, frozen=True, kw_only=True):
    halt: Switch = False
    grace_s: Annotated[float, Number(60, 86400, SECONDS)] = field(default=300, name="grace")
    wake_early_s: UpToADay = field(default=90, name="wake_early")
    shortest_halt_s: Annotated[float, Number(120, 43200, SECONDS)] = field(
        default=300, name="shortest_halt"
    )
    wake_command: tuple[str, ...] = ()
    battery: Battery | None = None
    listening_w: Watts = 1.0
    idle_w: Watts = 0.7
    halted_w: Watts = 0.02
