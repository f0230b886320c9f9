"""What the rules remembered when the station last stopped, as far as its log tells."""

from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bittern.core.rules import NS_PER_S, RuleClock
from bittern.outputs.damage import FAULTS
from bittern.outputs.log import connect
from bittern.setup import Setup

_FIRINGS_BY_DAY = """
    SELECT rule, confirmed, substr(time, 1, 10) AS day, count(*), max(time) FROM triggers
    WHERE time >= :since AND stream IN (SELECT streams.id FROM streams JOIN runs ON run = runs.id
        WHERE boot IS NOT NULL AND setup = :setup)
    GROUP BY rule, confirmed, day ORDER BY day
"""


def remembered(folder: Path, setup: Setup, now_s: float) -> RuleClock:
    """Otherwise a station that halts between windows would start each with a fresh daily cap."""
    clock, rules = RuleClock(), setup.settings.triggers
    if not any(rule.daily_cap or rule.cooldown_s for rule in rules):
        return clock
    reach = timedelta(days=2, seconds=max(rule.cooldown_s for rule in rules))
    since = (datetime.fromtimestamp(now_s, UTC) - reach).date().isoformat()
    with suppress(*FAULTS), closing(connect(folder, "rw", timeout_s=0.5)) as log:
        found = log.execute(_FIRINGS_BY_DAY, {"since": since, "setup": setup.fingerprint})
        for rule, confirmed, day, firings, latest in found:
            memory = clock.memories[rule, bool(confirmed)]
            memory.firings_by_day[day] = firings
            # A clock that has gone back says nothing of how long ago that was.
            if (ago_s := now_s - datetime.fromisoformat(latest).timestamp()) >= 0:
                memory.cooling_until_ns = (rules[rule - 1].cooldown_s - ago_s) * NS_PER_S
    return clock
