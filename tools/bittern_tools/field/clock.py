"""`bittern clock`: setting the time on site, and correcting a log afterwards."""

from datetime import UTC, datetime
from pathlib import Path

from bittern.errors import BitternError
from bittern.outputs.log import read_log, require_log, write_log
from bittern.system.clock import EARLIEST_S, SystemClock
from bittern.utc import utc_text
from bittern_tools.console import say, write_table
from bittern_tools.results.times import StreamClock


def parse_time(text: str) -> float:
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        time = None
    if not (time and time.tzinfo and time.timestamp() > EARLIEST_S and time.year < 2100):
        raise BitternError(
            f"'{text}' is not a recent time with its zone, such as 2027-04-01T06:30:00+02:00."
        )
    return time.timestamp()


def show_clock(clock: SystemClock) -> None:
    now = utc_text(datetime.fromtimestamp(clock.time_s(), UTC), "seconds")
    voucher = clock.voucher()
    say(f"{now}, {f'vouched for by: {voucher}' if voucher else 'not trusted'}")


def set_clock(clock: SystemClock, text: str) -> None:
    time_s = parse_time(text)
    try:
        clock.set_by_hand(time_s)
        if clock.has_rtc:
            clock.set_rtc()
    except PermissionError:
        raise BitternError("Setting the clock needs root; run this with sudo.") from None
    show_clock(clock)
    if not clock.has_rtc:
        say("This board has no RTC, so the time lasts only until it is switched off.")


def list_runs(folder: Path) -> None:
    with read_log(folder) as log:
        live = log.execute("SELECT run, id FROM streams WHERE boot IS NOT NULL").fetchall()
        starts = [(run, StreamClock(log, stream)(0)) for run, stream in live]
    write_table([("run", "started", "clock"), *((run, at.utc, at.clock) for run, at in starts)])


def correct_run(folder: Path, run: int, started: str) -> None:
    """Dates the run's boot, and so every time of that boot. No row is rewritten."""
    started_s = parse_time(started)
    require_log(folder)
    with write_log(folder) as log, log:
        start = log.execute(
            "SELECT boot, uptime_s - 1.0 * sample / sample_rate_hz FROM streams "
            "JOIN clock_anchors ON stream = id WHERE run = ? AND boot IS NOT NULL ORDER BY sample",
            [run],
        ).fetchone()
        if not start:
            raise BitternError(f"There is no live run {run}; leave out the options to list them.")
        boot, uptime_s = start
        log.execute(
            "INSERT INTO boots VALUES (:id, :booted, :ever, :booted) ON CONFLICT (id) "
            "DO UPDATE SET booted_unix_s = :booted, since_uptime_s = :ever",
            {"id": boot, "booted": started_s - uptime_s, "ever": 1e18},
        )
    list_runs(folder)
