"""`bittern status`: how a station is, judged by the samples that it has received."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from bittern.config import SCHEDULE, parse_zone
from bittern.core.battery import LOW_BATTERY
from bittern.errors import BitternError
from bittern.events import NOT_TRIGGERED, NOT_TRIGGERED_IDLE, Tally
from bittern.outputs.health import Health, read_health
from bittern.outputs.log import read_log
from bittern.sources.live import HALT
from bittern.sources.microphone import STALL_S
from bittern.system.clock import SystemClock
from bittern_tools.console import count, duration, say, size, write_table
from bittern_tools.results.times import UNTRUSTED, Moment, StreamClock

_SILENT_FOR_TOO_LONG_S = 15
_NOTICES_SHOWN = 5
_BETWEEN_RUNS = {
    "end": "stopped",
    HALT: "halted",
    LOW_BATTERY: LOW_BATTERY,
    None: "crash_or_power_cut",
}
_SHOWN = "JOIN streams ON stream = id WHERE id IN (SELECT stream FROM parts WHERE NOT superseded)"
_KEPT = """
    SELECT medium, count(*) FROM parts AS p CROSS JOIN clips AS c USING (stream)
    WHERE NOT superseded AND NOT deleted AND path != ''
        AND c.end_sample > p.start_sample AND c.end_sample <= p.end_sample GROUP BY medium
"""
_LIVE_RUNS = """
    SELECT streams.id, timezone, ended_by,
        (SELECT max(end_sample) FROM effort WHERE stream = streams.id)
    FROM streams JOIN runs ON run = runs.id JOIN setups ON setup = fingerprint
    WHERE boot IS NOT NULL ORDER BY streams.id
"""
_SPANS = """
    SELECT gap, count(*), sum(end_s - start_s) FROM shown_effort
    WHERE NOT (stream = ? AND start_s = ?) GROUP BY gap
"""


class Status(msgspec.Struct, kw_only=True):
    state: str = "stopped"
    listened_s: float = 0
    gaps: int = 0  # not counting rests, halts and stops that were asked for
    detections: int = 0
    clips: int = 0
    videos: int = 0
    photos: int = 0
    unsent: int | None = None  # messages
    gap_s: dict[str, float] = {}  # by cause
    untrusted_runs: int = 0  # whose times still need `bittern clock correct`
    free_bytes: int = 0
    clock: str | None = None
    last_sample_age_s: float | None = None
    lag_s: float | None = None
    level_db: float | None = None
    battery_v: float | None = None
    gps_bad_lines: int | None = None
    windows: dict[str, dict[str, int]] = {}  # by classifier
    problems: list[str] = []
    notices: list[dict[str, str]] = []


def read_status(folder: Path, clock: SystemClock) -> Status:
    status = read_totals(folder)
    add_the_present(status, folder, read_health(folder), clock)
    return status


def read_totals(folder: Path) -> Status:
    status, health = Status(), read_health(folder)
    try:
        with read_log(folder) as log:
            _add_totals(status, log, health)
            _add_time_between_runs(status, log)
    except BitternError as error:
        if not health:
            raise
        status.problems.append(str(error))
    return status


def add_the_present(
    status: Status, folder: Path, health: Health | None, clock: SystemClock
) -> None:
    status.free_bytes = shutil.disk_usage(folder).free
    if health and Path(f"/proc/{health.pid}/exe").is_symlink() and not _is_zombie(health.pid):
        _add_vitals(status, health, clock.uptime_s())


def _is_zombie(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"


def _add_vitals(status: Status, health: Health, now_s: float) -> None:
    vitals = health.vitals
    if vitals.last_sample_uptime_s is not None:
        status.last_sample_age_s = round(now_s - vitals.last_sample_uptime_s, 1)
    silent = vitals.state == "listening" and (status.last_sample_age_s or 0) > STALL_S + 1
    if silent or now_s - vitals.uptime_s > _SILENT_FOR_TOO_LONG_S:
        status.state = "not_responding"
    else:
        status.state = vitals.public_state
    status.clock, status.lag_s, status.level_db = vitals.clock, vitals.lag_s, vitals.level_db
    status.battery_v, status.gps_bad_lines = vitals.battery_v, vitals.gps_bad_lines
    status.unsent = vitals.unsent
    status.problems += vitals.problems


def _add_totals(status: Status, log: sqlite3.Connection, health: Health | None) -> None:
    """What the running station has not yet written takes the place of the log's older rows."""

    def rows(table: str, columns: str, rest: str = "", *values: object) -> list[Any]:
        return log.execute(f"SELECT {columns} FROM {table} {_SHOWN} {rest}", values).fetchall()

    (status.detections,) = log.execute("SELECT count(*) FROM shown_detections").fetchone()
    kept = Counter(dict(log.execute(_KEPT)))
    status.clips, status.videos, status.photos = kept["audio"], kept["video"], kept["photo"]

    key = health.stream_key if health else ""
    running = log.execute("SELECT id, sample_rate_hz FROM streams WHERE key = ?", [key]).fetchone()
    if health and running and (latest := health.effort):
        spans = log.execute(_SPANS, (running[0], latest.start / running[1])).fetchall()
        spans.append((latest.gap, 1, (latest.end - latest.start) / running[1]))
    else:
        spans = log.execute(_SPANS, (0, 0)).fetchall()
    for gap, number, length_s in spans:
        if gap is None:
            status.listened_s = round(status.listened_s + length_s, 3)
        else:
            status.gap_s[gap] = round(status.gap_s.get(gap, 0) + length_s, 3)
            status.gaps += number * (gap not in (SCHEDULE, NOT_TRIGGERED, NOT_TRIGGERED_IDLE))

    names = Tally.__struct_fields__
    tallies = [Tally(*row) for row in rows("windows", ", ".join(names), "AND key != ?", key)]
    for tally in [*tallies, *(health.tallies if health and running else ())]:
        totals = status.windows.setdefault(tally.source, dict.fromkeys(names[1:], 0))
        for name in totals:
            totals[name] += getattr(tally, name)

    newest = f"ORDER BY stream DESC, sample DESC LIMIT {_NOTICES_SHOWN}"
    for stream, sample, topic, text in reversed(
        rows("notices", "stream, sample, topic, text", newest)
    ):
        time_utc = StreamClock(log, stream)(sample).utc
        status.notices.append({"time_utc": time_utc, "topic": topic, "text": text})


def _live_runs(log: sqlite3.Connection) -> Iterator[tuple[Moment, Moment, str | None]]:
    """When each began and ended, and why it ended."""
    for stream, timezone, ended_by, length in log.execute(_LIVE_RUNS):
        clock = StreamClock(log, stream, parse_zone(timezone) if timezone else None)
        if (start := clock(0)).time:
            yield start, clock(length or 0), ended_by


def times_off(log: sqlite3.Connection) -> Iterator[tuple[datetime, float, str]]:
    """Between live runs: since when, for how many seconds, and why."""
    for (_, end, ended_by), (start, _, _) in pairwise(_live_runs(log)):
        assert start.time
        assert end.time
        yield (
            end.time,
            max(0, start.time.timestamp() - end.time.timestamp()),
            _BETWEEN_RUNS[ended_by],
        )


def _add_time_between_runs(status: Status, log: sqlite3.Connection) -> None:
    status.untrusted_runs = sum(start.clock == UNTRUSTED for start, _, _ in _live_runs(log))
    for _, off_s, cause in times_off(log):
        status.gap_s[cause] = round(status.gap_s.get(cause, 0) + off_s, 3)
        status.gaps += cause == _BETWEEN_RUNS[None]


def show_status(status: Status) -> None:
    gaps = ", ".join(
        f"{cause.replace('_', ' ')} {duration(s)}" for cause, s in status.gap_s.items()
    )
    found = [count(status.detections, "detection"), count(status.clips, "clip")]
    found += [
        count(n, noun) for n, noun in [(status.videos, "video"), (status.photos, "photo")] if n
    ]
    rows = [
        ("State", status.state.replace("_", " ")),
        *(("Problem", problem) for problem in status.problems),
        ("Listened", f"{duration(status.listened_s)}, with {count(status.gaps, 'gap')}"),
        ("Not listening", gaps),
        ("Found", ", ".join(found)),
        ("Unsent", status.unsent and count(status.unsent, "message")),
        ("Card", f"{size(status.free_bytes)} free"),
        ("Clock", status.clock),
        (
            "Times",
            status.untrusted_runs
            and f"untrusted in {count(status.untrusted_runs, 'run')}; see `bittern clock correct`",
        ),
        ("Level", status.level_db is not None and f"{status.level_db:.0f} dBFS"),
        ("Behind by", status.lag_s and duration(status.lag_s)),
        ("Battery", status.battery_v and f"{status.battery_v:.2f} V"),
        ("GPS", status.gps_bad_lines and f"{count(status.gps_bad_lines, 'line')} of garbage"),
    ]
    for source, windows in status.windows.items():
        text = f"{count(windows['classified'], 'window')} classified, {windows['shed']:,} shed"
        if windows["gated"]:
            text += ", {gated:,} gated ({missed:,} of {audited:,} sampled held a label)".format(
                **windows
            )
        rows.append((source, text))
    write_table([row for row in rows if row[1]])
    for notice in status.notices:
        say(f"  {notice['time_utc'][:19]}Z  {notice['text']}")
