"""When a recording began, by its own account. A zone is never guessed."""

import re
from contextlib import suppress
from datetime import datetime, timezone, tzinfo

from bittern.config import parse_zone

_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4}) \((UTC[-+:\d]*)\)")
_NAME = re.compile(
    r"(?<!\d)(?P<day>(?:19|20)\d{6})[-_$T ](?P<time>\d{6})(?!\d)"
    r"(?:_(?P<ms>\d{3})(?=\.|$))?"
    # A bare -0400 could be a counter, so a negative offset needs the separator that Swift writes.
    r"(?:[_(]?(?P<zone>(?<=\d)Z(?![^\W_])|\+\d{4}(?!\d)|(?<=[_(])-\d{4}(?!\d)))?"
)


def _from_timestamp(timestamp: str) -> datetime:
    if ":" not in timestamp:
        raise ValueError  # A date alone would be read as midnight.
    return datetime.fromisoformat(re.sub(r" ?([-+])(\d:\d\d)$", r"\g<1>0\2", timestamp))


def _from_comment(comment: str) -> datetime:
    """An AudioMoth's file name is in whatever zone it was set to. Its comment says which."""
    if not (match := _AUDIOMOTH.search(comment)):
        raise ValueError
    return datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y").replace(tzinfo=parse_zone(match[2]))


def _from_name(name: str) -> datetime:
    if not (match := _NAME.search(name)):
        raise ValueError
    zone = match["zone"] or ""
    return datetime.fromisoformat(f"{match['day']}T{match['time']}.{match['ms'] or 0}{zone}")


def start_time(name: str, timestamp: str, comment: str, zone: tzinfo | None) -> datetime | None:
    """From GUANO's timestamp, the comment or the name, in that order.

    The time has a fixed offset from UTC, or none if neither the file nor `zone` gives one.
    """
    readings = []
    for read, text in [
        (_from_timestamp, timestamp),
        (_from_comment, comment),
        (_from_name, name),
    ]:
        with suppress(ValueError):
            readings.append(read(text))
    # A date far outside these is a fault, and sums on it could leave the calendar.
    readings = [time for time in readings if 1900 <= time.year < 2200]
    if not readings:
        return None
    time = readings[0]
    if time.tzinfo is None:
        stated = (other.tzinfo for other in readings if other.tzinfo and _same_second(other, time))
        time = time.replace(tzinfo=next(stated, zone))
    offset = time.utcoffset()
    return time if offset is None else time.replace(tzinfo=timezone(offset))


def _same_second(zoned: datetime, local: datetime) -> bool:
    return zoned.replace(tzinfo=None, microsecond=0) == local.replace(microsecond=0)
