"""Which row of the log each event becomes. A later row replaces one with the same key, so writing
an event twice is harmless, and a call or a span can be logged while it is still growing."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from bittern.events import (
    Acted,
    ClipSaved,
    ClockAnchor,
    Detection,
    Effort,
    Grouped,
    Levels,
    Notice,
    Onset,
    Progress,
    Tally,
    Trigger,
)

type Logged = (
    Onset
    | Progress
    | Detection
    | Grouped
    | Trigger
    | Acted
    | ClipSaved
    | Effort
    | Tally
    | Levels
    | ClockAnchor
    | Notice
)


class Table(NamedTuple):
    insert: str  # with the stream's id to be formatted in
    values: Callable[[Any], tuple[Any, ...]]


def _table(name: str, verb: str = "REPLACE", **attributes: str) -> Table:
    """`attributes` gives the event's attribute for each column."""
    marks = ", ?" * len(attributes)
    insert = f"{verb} INTO {name} (stream, {', '.join(attributes)}) VALUES ({{:d}}{marks})"
    return Table(insert, attrgetter(*attributes.values()))


def _alike(*names: str, prefix: str = "") -> dict[str, str]:
    return {name: prefix + name for name in names}


_DETECTIONS = _table(
    "detections",
    start_sample="start",
    end_sample="end",
    **_alike("source", "label", "channel", "score", "low_hz", "high_hz"),
    **_alike("start_hz", "end_hz", "peak_hz"),
)

TABLES: dict[type, Table] = {
    Onset: _DETECTIONS,
    Progress: _DETECTIONS,
    Detection: _DETECTIONS,
    Grouped: _table(
        "groups",
        calls="calls",
        start_sample="sound.start",
        end_sample="sound.end",
        **_alike("source", "channel", "score", "low_hz", "high_hz", prefix="sound."),
    ),
    Trigger: _table(
        "triggers",
        **_alike("rule", "confirmed", "event", "time"),
        named="named.label",
        score="named.score",
        moment_sample="sound.moment",
        fired_sample="sound.known_at",
        start_sample="sound.start",
        **_alike("source", "label", "channel", prefix="sound."),
    ),
    Acted: _table("actions", **_alike("event", "rule", "place", "outcome", "detail")),
    # A clip that is found again after a crash must not replace what was logged of it.
    ClipSaved: _table(
        "clips",
        "INSERT OR IGNORE",
        start_sample="clip.start",
        end_sample="clip.end",
        ended_by="clip.reason",
        **_alike("rule", "medium", "score", prefix="clip."),
        **_alike("path", "size_bytes", "event"),
    ),
    Effort: _table("effort", start_sample="start", end_sample="end", gap="gap"),
    Tally: _table(
        "windows", **_alike("source", "classified", "shed", "gated", "audited", "missed")
    ),
    Levels: _table(
        "levels",
        start_sample="start",
        end_sample="end",
        levels_db="levels_json",
        **_alike("channel", "first_band"),
    ),
    ClockAnchor: _table(
        "clock_anchors", time="iso_time", **_alike("sample", "trusted", "cause", "uptime_s")
    ),
    Notice: _table("notices", **_alike("sample", "topic", "text")),
}
