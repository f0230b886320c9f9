"""Single values as people type them. A parser raises ValueError with the end of a sentence."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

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
SHARE = {"": 1, "%": 0.01}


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
            raise ValueError("is not a number.")
        value *= scale
        if not self.low <= value <= self.high:
            unit = "s" if self.units is SECONDS else ""
            raise ValueError(f"is not between {self.low:g}{unit} and {self.high:g}{unit}.")
        if self.whole and not value.is_integer():
            raise ValueError("is not a whole number.")
        return int(value) if self.whole else value


def band_top(text: str) -> float:
    hertz = Number(0, 1e6, HERTZ)(text)
    if hertz <= 20 and not text.casefold().endswith("hz"):
        raise ValueError(f"could be in hertz or kilohertz; write {text}Hz or {text}kHz.")
    return hertz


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
    except (KeyError, ValueError, OSError):
        names = sorted(available_timezones())
    for name in names:
        if name.casefold() == text.casefold().replace(" ", "_"):
            return ZoneInfo(name)
    raise ValueError(f"is not a time zone such as Europe/Paris or UTC+1; {suggest(text, names)}")


def zone_name(text: str) -> str:
    parse_zone(text)
    return text
