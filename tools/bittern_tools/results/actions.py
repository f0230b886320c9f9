"""Every action that a station's rules fired, or in a replay would have, from its log."""

import shlex
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bittern.config.rules import waits_for_confirmation
from bittern.outputs.log import read_log
from bittern_tools.console import cell, duration, say, write_csv, write_table
from bittern_tools.results.logged import IN_PART, logged_parts

_RECORDINGS = ("audio", "video", "photo")
_ROWS_SHOWN = 40


class Row(NamedTuple):
    time_utc: str
    file: str
    start_s: str
    event: str
    rule: int
    action: str
    target: str
    source: str
    label: str
    score: str
    outcome: str
    detail: str
    clip: str
    clip_s: str  # the length of the recording that this firing began
    day: str


class Total(NamedTuple):
    day: str
    rule: int
    action: str
    target: str
    fired: int
    recorded_s: str


_FIRINGS = f"""
    SELECT moment_sample, event, rule, confirmed, source, named, score, time FROM triggers AS d
    WHERE {IN_PART} ORDER BY moment_sample, rule, confirmed, source, label, channel
"""
_CLIP = """
    SELECT path, deleted FROM clips WHERE stream = :stream AND rule = :rule AND medium = :medium
    AND end_sample BETWEEN :at AND :at + :longest AND start_sample <= :at
    ORDER BY end_sample LIMIT 1
"""
_LENGTHS = """
    SELECT event, rule, medium, sum(end_sample - start_sample) FROM clips WHERE stream = ?
    GROUP BY 1, 2, 3
"""
_OUTCOME = "SELECT outcome, detail FROM actions WHERE (event, rule, place) = (?, ?, ?)"


def target(action: dict[str, Any]) -> str:
    if action["action"] == "gpio":
        return f"pin {action['pin']}"
    return shlex.join(action["run"]) if "run" in action else str(action.get("to", ""))


@cache
def _actions(settings: str, number: int, confirmed: bool) -> list[tuple[int, str, str, float]]:
    """The place, name and target of each, and how long after the call it is aimed."""
    rule = msgspec.json.decode(settings)["triggers"][number - 1]
    return [
        (place, name, cell(target(action)), action["after"] if name == "photo" else 0)
        for place, action in enumerate(rule["do"], start=1)
        for name in [action["action"]]
        if confirmed == waits_for_confirmation(bool(rule["confirm"]), action.get("confirmed"))
    ]


def read_actions(log: sqlite3.Connection, setup: str | None = None) -> Iterator[Row]:
    settings_of = dict(log.execute("SELECT fingerprint, settings FROM setups"))
    for part in logged_parts(log):
        if setup not in (None, part.setup.fingerprint):
            continue
        settings, where = settings_of[part.setup.fingerprint], part.where
        rate_hz, is_live = part.rate_hz, not part.file
        lengths = {tuple(key): length for *key, length in log.execute(_LENGTHS, [part.stream])}
        for at, event, rule, confirmed, source, label, score, time in log.execute(_FIRINGS, where):
            moment = part.clock(at)
            day = (moment.local if moment.clock == "corrected" else time or "undated")[:10]
            for place, name, aim, later_s in _actions(settings, rule, bool(confirmed)):
                outcome, detail, clip = "would", "", ""
                if name in _RECORDINGS and (is_live or name == "audio"):
                    # A clip's end is the sample after its last, and a photo's is its own.
                    sample = at + (round(later_s * rate_hz) if name == "photo" else 1)
                    wanted = where | {"rule": rule, "medium": name, "at": sample}
                    clip, deleted = log.execute(_CLIP, wanted).fetchone() or ("", False)
                    outcome = "deleted" if deleted else "kept" if clip else "not kept"
                elif is_live:
                    found = log.execute(_OUTCOME, (event, rule, place)).fetchone()
                    outcome, detail = found or ("unknown", "")
                length = lengths.get((event, rule, name))
                yield Row(
                    time_utc=moment.utc,
                    file=cell(part.file),
                    start_s=part.seconds(at - part.start),
                    event=event,
                    rule=rule,
                    action=name,
                    target=aim,
                    source=cell(source),
                    label=cell(label),
                    score=f"{score:.4f}" if label else f"{score:.2f}",
                    outcome=outcome,
                    detail=cell(detail),
                    clip=clip,
                    clip_s=f"{length / rate_hz:.3f}" if length else "",
                    day=day,
                )


def totals_by_day(rows: Iterable[Row]) -> list[Total]:
    fired: Counter[tuple[str, int, str, str]] = Counter()
    recorded_s: defaultdict[object, float] = defaultdict(float)
    for row in rows:
        key = row.day, row.rule, row.action, row.target
        fired[key] += 1
        recorded_s[key] += float(row.clip_s or 0)
    return [
        Total(*key, fired[key], f"{recorded_s[key]:.1f}" if recorded_s[key] else "")
        for key in sorted(fired)
    ]


def write_actions(folder: Path, by_day: bool) -> None:
    with read_log(folder) as log:
        if by_day:
            write_csv(Total._fields, totals_by_day(read_actions(log)))
        else:
            write_csv(Row._fields, read_actions(log))


def show_rehearsal(folder: Path, setup: str) -> None:
    """The first of a replay's actions, and of its totals."""
    first: list[Row] = []

    def noting_the_first(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            first.extend([row] * (len(first) < _ROWS_SHOWN))
            yield row

    with read_log(folder) as log:
        totals = totals_by_day(noting_the_first(read_actions(log, setup)))
    if not totals:
        say("No action would have fired.")
        return
    command = f"bittern actions {shlex.quote(str(folder))}"
    say("These actions would have fired:")
    write_table(
        [
            (
                row.time_utc or f"{row.file} at {float(row.start_s):.1f} s",
                f"trigger {row.rule}",
                row.label or row.source,
                f"{row.action} {row.target}",
            )
            for row in first
        ]
    )
    if more := sum(total.fired for total in totals) - len(first):
        say(f"  and {more:,} more: {command}")
    say("By day:")
    write_table(
        [
            (
                total.day,
                f"trigger {total.rule}",
                f"{total.action} {total.target}",
                f"{total.fired:>7,}",
                total.recorded_s and duration(float(total.recorded_s)),
            )
            for total in totals[:_ROWS_SHOWN]
        ]
    )
    if totals[_ROWS_SHOWN:]:
        say(f"  and {len(totals) - _ROWS_SHOWN:,} more: {command} --by-day")
