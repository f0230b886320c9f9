"""Carries cooldowns, counts and caps from file to file, whatever the number of workers.

Workers first only listen. The rules then run over what they heard, in time order, and each file
is replayed from the memory that the files before it left.
"""

import copy
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from bittern.core.almanac import Almanac
from bittern.core.rulebook import Rulebook
from bittern.core.rules import RuleClock
from bittern.errors import AudioError
from bittern.events import Effort, Sound
from bittern.setup import Setup
from bittern.sources.file import AudioFile
from bittern_tools.replay.spool import read_spool
from bittern_tools.replay.worker import Outcome, Unit

# Start times are often rounded to the second, so files that follow each other may seem to overlap.
_ROUNDING = timedelta(seconds=2)
_DAY = re.compile(r"(19|20)\d\d[-_]?\d\d[-_]?\d\d")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _on_one_line(time: datetime) -> datetime:
    """Local times in an unknown zone can still be compared with each other."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def split_by_time(paths: Sequence[str], zone: tzinfo | None) -> tuple[list[str], list[str]]:
    """The files that say when they began, in that order, and then the others."""
    starts = {}
    for path in paths:
        try:
            with AudioFile(path, zone) as file:
                if file.start:
                    starts[path] = _on_one_line(file.start)
        except AudioError:
            continue  # It is reported when it is replayed.
    dated = sorted(starts, key=lambda path: (starts[path], path))
    return dated, [path for path in paths if path not in starts]


def _recorder(path: str) -> tuple[str, ...]:
    """Each folder is taken for one recorder's, apart from the folders by day within it."""
    return tuple(part for part in Path(path).absolute().parent.parts if not _DAY.fullmatch(part))


class Timeline:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._latest: dict[tuple[str, ...], tuple[datetime, RuleClock]] = {}

    def follow(self, unit: Unit, scouted: Outcome) -> RuleClock:
        """The clock that this file starts with. Files must come in time order."""
        start, recorder = _on_one_line(scouted.start or _EPOCH), _recorder(unit.path)
        last_end, last = self._latest.get(recorder, (start, RuleClock()))
        # A file that overlaps the last is another recorder's, and must not inherit its cooldowns.
        if start + _ROUNDING < last_end:
            last = RuleClock()
        clock = RuleClock((start - _EPOCH) // timedelta(microseconds=1) * 1000, last.memories)
        self._latest[recorder] = start + timedelta(seconds=scouted.length_s), clock
        at_start = copy.deepcopy(clock)

        almanac = Almanac(self._setup.settings, scouted.stream.audio.rate_hz)
        almanac.anchor = scouted.anchor
        rules = Rulebook(self._setup, almanac, scouted.lags, unit.key, clock)
        for batch in read_spool(unit.sounds_spool):
            match batch:
                case [*sounds, Effort(start=stopped_at)]:
                    rules.interrupt(sounds, stopped_at)
                case [*_, Sound(known_at=latest)]:
                    rules.hear(batch, latest)
        return at_start
