"""Carries cooldowns, counts and caps from stretch to stretch, whatever the number of workers.

Workers first only listen. The rules then run over what they heard, in time order, and each stretch
is replayed from the memory that those before it left.
"""

import copy
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from bittern.core.almanac import Almanac
from bittern.core.rulebook import Rulebook
from bittern.core.rules import RuleClock
from bittern.events import ClockAnchor, Effort, Sound
from bittern.sources.folders import recorder_folder
from bittern_tools.replay.inventory import Job
from bittern_tools.replay.spool import read_spool
from bittern_tools.replay.stretches import comparable
from bittern_tools.replay.worker import Outcome, Unit

# Start times are often rounded to the second, so files that follow each other may seem to overlap.
_ROUNDING = timedelta(seconds=2)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Timeline:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._latest: dict[PurePath, tuple[datetime, RuleClock]] = {}

    def follow(self, unit: Unit, scouted: Outcome) -> RuleClock:
        """The clock that this stretch starts with. Stretches must be dated, and in time order."""
        stretch, setup = unit.stretch, self._job.setup
        first, (last, last_start) = stretch.files[0], stretch.pieces[stretch.own.stop - 1]
        assert first.start
        assert last.start
        rate_hz, start = first.audio.rate_hz, comparable(first.start)
        recorder = recorder_folder(self._job.place(first.path))
        last_end, before = self._latest.get(recorder, (start, RuleClock()))
        # A file that overlaps the last is another recorder's, and must not inherit its cooldowns.
        if start + _ROUNDING < last_end:
            before = RuleClock()
        origin = ClockAnchor(stretch.start, start).time_at(0, rate_hz)
        clock = RuleClock((origin - _EPOCH) // timedelta(microseconds=1) * 1000, before.memories)
        end = int(min(stretch.end, scouted.length))
        ends_at = ClockAnchor(last_start, comparable(last.start)).time_at(end, rate_hz)
        self._latest[recorder] = ends_at, clock
        at_start = copy.deepcopy(clock)

        almanac = Almanac(setup.settings, rate_hz)
        almanac.anchor = ClockAnchor(stretch.start, first.start, trusted=bool(first.start.tzinfo))
        rules = Rulebook(setup, almanac, scouted.lags, stretch.key, clock)
        for batch in read_spool(unit.sounds_spool(self._job)):
            match batch:
                case [*sounds, Effort(start=stopped_at)]:
                    rules.interrupt(sounds, stopped_at)
                case [*_, Sound(known_at=latest)]:
                    rules.hear(batch, latest)
        return at_start
