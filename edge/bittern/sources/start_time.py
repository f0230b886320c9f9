"""When a recording began, by its own account. A zone is never guessed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timezone, tzinfo

from bittern.config import parse_zone
from bittern.sources.riff import BEXT_TIMESTAMP, WAMD_TIMESTAMP

_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4})(?: \((UTC[-+:\d]*)\))?")
_DATED_NAME = re.compile(
    # Some Frontier Labs recorders write a space for the day's leading zero.
    r"(?<!\d)(?P<day>(?:19|20)\d\d(?P<dash>[-_]?)\d\d(?P=dash)[ \d]\d)(?:(?P<iso>T)|[-_$ ])"
    r"(?P<time>\d\d(?P<colon>[-_:.]?)\d\d(?P=colon)\d\d)(?!\d)"
    r"(?:_(?P<ms>\d{3})(?=T?\.|_SYNC|$))?"
    # Outside ISO 8601, a bare -0400 could be a counter, so it needs Swift's separator.
    r"(?:_?\(?(?P<zone>(?<=\d)Z(?![^\W_])|(?:\+|(?<=[_(])-|(?(iso)-|(?!)))\d\d:?\d\d(?!\d)))?"
)
_SOUNDTRAP_NAME = re.compile(r"(?<=\d\.)\d{12}(?=\.)")
# Unix time, from 2017 to 2021. With no letter in it, it could as well be a counter.
_EARLY_AUDIOMOTH_NAME = re.compile(r"(?i)^(?!\d{8})(?:5[89A-F]|6[01])[\dA-F]{6}(?=\.)")


def _from_timestamp(timestamp: str) -> datetime:
    if ":" not in timestamp:
        raise ValueError  # A date alone would be read as midnight.
    return datetime.fromisoformat(re.sub(r" ?([-+])(\d:\d\d)$", r"\g<1>0\2", timestamp))


def _from_comment(comment: str) -> datetime:
    """An AudioMoth's file name is in whatever zone it was set to. Its comment says which."""
    if not (match := _AUDIOMOTH.search(comment)):
        raise ValueError
    zone = parse_zone(match[2]) if match[2] else None
    return datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)


def _from_name(name: str) -> datetime:
    if match := _DATED_NAME.search(name):
        day, time = (re.sub(r"\D", "", match[part].replace(" ", "0")) for part in ("day", "time"))
        return datetime.fromisoformat(f"{day}T{time}.{match['ms'] or 0}{match['zone'] or ''}")
    if match := _SOUNDTRAP_NAME.search(name):
        return datetime.fromisoformat(f"20{match[0][:6]}T{match[0][6:]}")
    if match := _EARLY_AUDIOMOTH_NAME.search(name):
        return datetime.fromtimestamp(int(match[0], 16), UTC)
    raise ValueError


def without_time(name: str) -> str:
    """What the names of one recorder's files have in common."""
    for pattern in (_DATED_NAME, _SOUNDTRAP_NAME, _EARLY_AUDIOMOTH_NAME):
        if pattern.search(name):
            return pattern.sub("", name)
    return name.rpartition(".")[2]


def name_prefix(path: str) -> str:
    """The same, as people would say it: often the recorder's serial number."""
    return without_time(path.rpartition("/")[2]).rpartition(".")[0].strip("_- .")


def start_time(
    name: str, fields: Mapping[str, str], comment: str, zone: tzinfo | None
) -> datetime | None:
    """The time has a fixed offset from UTC, or none if neither the file nor `zone` gives one."""
    readings = []
    for read, text in [
        (_from_timestamp, fields.get("Timestamp", "")),
        (_from_timestamp, fields.get(WAMD_TIMESTAMP, "")),
        (_from_comment, comment),
        (_from_timestamp, fields.get(BEXT_TIMESTAMP, "")),
        (_from_name, name),
    ]:
        with suppress(ValueError):
            readings.append(read(text))
    # A date far outside these is a fault, and sums on it could leave the calendar.
    readings = [time for time in readings if 1900 <= time.year < 2200]
    if not readings:
        return None
    time = min(
        readings, key=lambda time: time.year == 1970
    )  # A clock that was never set says that.
    if time.tzinfo is None:
        stated = (other.tzinfo for other in readings if other.tzinfo and _same_second(other, time))
        time = time.replace(tzinfo=next(stated, zone))
    offset = time.utcoffset()
    return time if offset is None else time.replace(tzinfo=timezone(offset))


def _same_second(zoned: datetime, local: datetime) -> bool:
    return zoned.replace(tzinfo=None, microsecond=0) == local.replace(microsecond=0)
