"""Single values as people type them. A parser raises ValueError with the end of a sentence."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from bittern.errors import suggest

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(\D*)")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([-+])(\d\d?)(?::?([0-5]\d))?|utc|gmt|z", re.IGNORECASE)

SECONDS = {
    name: seconds
    for names, seconds in [
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    ]
    for name in names.split()
}
HERTZ = {"": 1, "hz": 1, "k": 1000, "khz": 1000}
DECIBELS = {"": 1, "db": 1}
BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
SHARE = {"": 1, "%": 0.01}

BAND_TOP_HZ = 1e6  # stands for as high as the audio goes


@dataclass(frozen=True, eq=False)
class Number:
    low: float
    high: float
    units: Mapping[str, float] = field(default_factory=lambda: {"": 1})
    whole: bool = False

    def __call__(self, text: str) -> float:
        match = _NUMBER.fullmatch(text.casefold())
        if match and _MAYBE_THOUSANDS.fullmatch(match[1]):
            raise ValueError(
                "has a comma that could mark decimals or thousands; use a dot or none."
            )
        value = float(match[1].replace(",", ".")) if match else None
        # Zero is zero in any unit.
        scale = (
            self.units.get(match[2], 1 if value == 0 and not match[2] else None) if match else None
        )
        if value is None or scale is None:
            if self.units is SECONDS:
                raise ValueError("is not a time with a unit, such as 200ms, 5s, 10min or 1h.")
            if self.units is BYTES:
                raise ValueError("is not a size with a unit, such as 500MB or 2GB.")
            if "" not in self.units:
                raise ValueError(f"is not a number with {' or '.join(self.units)} after it.")
            raise ValueError("is not a number.")
        value *= scale
        if not self.low <= value <= self.high:
            unit = "s" if self.units is SECONDS else ""
            raise ValueError(f"is not between {self.low:g}{unit} and {self.high:g}{unit}.")
        if self.whole and not value.is_integer():
            raise ValueError("is not a whole number.")
        return int(value) if self.whole else value


length_of_time = Number(0.001, 1e9, SECONDS)
length_of_window = Number(0.001, 60, SECONDS)
length_of_occasion = Number(1, 3660 * 86400, SECONDS)
length_of_interval = Number(1, 3600, SECONDS)
frequency = Number(0, 1e6, HERTZ)
formant_ceiling = Number(200, 250_000, HERTZ)
calibration = Number(0, 300, DECIBELS)
score = Number(-1000, 1000, SHARE | DECIBELS)
sample_rate = Number(1000, 500_000, HERTZ, whole=True)


def band_top(text: str) -> float:
    if text.casefold() == "top":
        return BAND_TOP_HZ
    hertz = frequency(text)
    if hertz <= 20 and not text.casefold().endswith("hz"):
        raise ValueError(f"could be in hertz or kilohertz; write {text}Hz or {text}kHz.")
    return hertz


def check_band_units(low: str, high: str) -> None:
    """In "2 to 8 kHz", people mean the unit for both."""
    has_unit, is_in_khz = low[-1:].isalpha(), "k" in high.casefold()
    if not has_unit and is_in_khz and 0 < 1000 * frequency(low) < frequency(high):
        raise ValueError(f"could start in hertz or kilohertz; write {low}Hz or {low}kHz.")


@cache
def parse_zone(text: str) -> tzinfo:
    """A zone's name, such as Europe/Paris, or a fixed offset, such as UTC+1 or -05:30."""
    if match := _OFFSET.fullmatch(text):
        sign, hours, minutes = match.groups("0")
        if int(hours) > 14:
            raise ValueError("is more than 14 hours from UTC.")
        offset = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-offset if sign == "-" else offset)
    try:
        return ZoneInfo(text)
    except KeyError, ValueError, OSError:
        names = sorted(available_timezones())
    for name in names:
        if name.casefold() == text.casefold().replace(" ", "_"):
            return ZoneInfo(name)
    raise ValueError(f"is not a time zone such as Europe/Paris or UTC+1; {suggest(text, names)}")


def zone_name(text: str) -> str:
    parse_zone(text)
    return text


def yes_or_no(text: str) -> bool:
    if text.casefold() not in ("yes", "no", "true", "false", "on", "off"):
        raise ValueError("is not yes or no.")
    return text.casefold() in ("yes", "true", "on")


def calendar_date(text: str) -> date:
    match = re.fullmatch(r"(20\d\d)[-/.](\d\d?)[-/.](\d\d?)", text)
    try:
        return date(*map(int, match.groups() if match else (0, 0, 0)))
    except ValueError:
        raise ValueError("is not a date with the year first, such as 2027-03-31.") from None


SUN_EVENTS = ("dawn", "sunrise", "sunset", "dusk")


class TimeOfDay(Struct, frozen=True):
    event: str  # one of SUN_EVENTS, or "midnight" for a time by the clock
    offset_s: float


def time_of_day(text: str) -> TimeOfDay:
    typed = (
        text.casefold().replace(" ", "").replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    )
    typed = {"midnight": "0:00", "noon": "12:00"}.get(typed, typed)
    if match := re.fullmatch(r"(\d\d?)(?:[:h]([0-5]\d)(?::([0-5]\d))?|(?=[ap]m))([ap]m)?", typed):
        hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
        if match[4] and 1 <= hours <= 12:
            hours = hours % 12 + 12 * (match[4] == "pm")
        if (offset_s := 3600 * hours + 60 * minutes + seconds) <= 86400:
            return TimeOfDay("midnight", offset_s)
    elif match := re.fullmatch(rf"({'|'.join(SUN_EVENTS)})(?:([-+])((?:[\d.,]+[a-z]+)+))?", typed):
        parts = re.findall(r"[\d.,]+[a-z]+", match[3] or "")
        offset = sum(map(Number(0, 12 * 3600, SECONDS), parts))
        return TimeOfDay(match[1], -offset if match[2] == "-" else offset)
    raise ValueError("is not a time such as 05:30, sunrise, sunset-30min or dusk+1h30min.")


def device_name(text: str) -> str:
    if re.fullmatch(r"(?:(?:plug)?hw:(?:CARD=)?)?\d+(?:,.*)?", text):
        raise ValueError(
            "is a card's number, which can change at any boot; "
            "write hw:CARD= and the name that `arecord -l` gives."
        )
    return text
