"""Joins files that follow each other, and cuts each chain of them into stretches to share out.

A stretch is heard from a little before its first file until a little after its last, on the same
grid of frames as its neighbours. So both sides of a seam hear the calls near it alike.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import xxhash
from msgspec import Struct

from bittern.config import AudioAction, VideoAction
from bittern.errors import AudioError
from bittern.events import AudioFormat
from bittern.setup import Setup
from bittern.sources.folders import recorder_folder
from bittern.sources.start_time import without_time
from bittern_tools.replay.inventory import Entry

STRETCH_S = 900
_LEAD_IN_S = 20  # for the noise floor to settle
_RUN_OUT_S = 15  # for calls and passes to end
_LONGEST_AFTER_S = 120
_COARSEST_GRID_S = 40
# Most recorders give times in whole seconds, so only a whole second is surely a gap.
_ROUNDING_S, _FINE_ROUNDING_S, _DRIFT = 0.999, 0.02, 1e-4


class Piece(NamedTuple):
    """A file's place in a stretch. The first starts before sample 0 if only its end is heard."""

    entry: Entry
    start: int


class Stretch(Struct):
    pieces: list[Piece]
    own: slice  # of the pieces. The others are its lead-in and its run-out.
    is_logged: bool = False  # perhaps as part of a longer chain
    run_out: int = 0  # how far any stretch of its chain is heard past its own files
    look_ahead: int = 0  # the last of that, which is only to confirm earlier calls

    @property
    def files(self) -> list[Entry]:
        return [piece.entry for piece in self.pieces[self.own]]

    @property
    def start(self) -> int:
        return self.pieces[self.own][0].start

    @property
    def end(self) -> float:
        return self.pieces[self.own.stop].start if self.pieces[self.own.stop :] else math.inf

    @property
    def size_bytes(self) -> int:
        return sum(entry.size_bytes for entry in self.files)

    @property
    def key(self) -> str:
        """Names its calls and clips, and so stays the same when later files are added."""
        key = self.pieces[self.own][0].entry.key
        return f"{key}+{self.start}" if self.start else key

    @property
    def digest(self) -> str:
        """Of all that it hears."""
        heard = [self.key, *(e.key for e in self.files), *(p.entry.likeness for p in self.pieces)]
        return xxhash.xxh3_128_hexdigest(" ".join(heard).encode())


def comparable(time: datetime) -> datetime:
    """Local times in an unknown zone can still be compared with each other."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def plan_stretches(
    entries: Iterable[Entry], setup: Setup, is_logged: Callable[[list[Entry]], bool]
) -> list[Stretch]:
    """Those that say when they began, in that order, and then the others."""
    series: defaultdict[object, list[tuple[datetime, Entry]]] = defaultdict(list)
    undated = []
    for entry in entries:
        if not entry.start:
            undated.append(Stretch([Piece(entry, 0)], slice(0, 1), is_logged([entry])))
            continue
        recorder = (
            recorder_folder(entry.path),
            without_time(entry.path.rpartition("/")[2]).casefold(),
        )
        kind = entry.audio, entry.time_expansion, bool(entry.start.tzinfo)
        series[recorder, kind].append((comparable(entry.start), entry))

    margins = cache(lambda audio: _margins(setup, audio))
    dated = []
    for files in series.values():
        files.sort(key=lambda each: (each[0], each[1].path))
        for chain in _chains(files):
            if len(chain) == 1:
                dated.append(Stretch([Piece(chain[0], 0)], slice(0, 1), is_logged(chain)))
            else:
                dated += _cut(chain, margins(chain[0].audio), is_logged(chain))

    def order(stretch: Stretch) -> tuple[datetime, str]:
        first = stretch.files[0]
        assert first.start
        return comparable(first.start), first.path

    return sorted(dated, key=order) + undated


def _chains(files: Sequence[tuple[datetime, Entry]]) -> Iterator[list[Entry]]:
    """Files that start together are different recorders', and are joined to nothing."""
    times = [start for start, _ in files]
    lengths_s = [(entry.frames or 0) / entry.audio.rate_hz for _, entry in files]
    chain = [files[0][1]]
    for place, (start, entry) in enumerate(files[1:], start=1):
        last_start, last_s = times[place - 1], lengths_s[place - 1]
        is_fine = start.microsecond and last_start.microsecond
        slack_s = min(_ROUNDING_S, _FINE_ROUNDING_S + _DRIFT * last_s if is_fine else math.inf)
        follows = abs((start - last_start) / timedelta(seconds=1) - last_s) < slack_s
        has_rival = start in times[place + 1 : place + 2] or start == last_start
        has_rival |= place > 1 and last_start == times[place - 2]
        if not (follows and last_s and entry.frames) or has_rival:
            yield chain
            chain = []
        chain.append(entry)
    yield chain


class _Margins(NamedTuple):
    lead_in: int
    run_out: int
    look_ahead: int
    grid: int


def _margins(setup: Setup, audio: AudioFormat) -> _Margins:
    try:
        listener = setup.listener(audio)
    except AudioError:
        return _Margins(0, 0, 0, 1)  # It is reported when it is replayed.
    if not listener.lags:
        return _Margins(0, 0, 0, 1)
    grid = 1
    for stride in sorted(listener.strides, reverse=True):
        common = math.lcm(grid, Fraction(stride).limit_denominator(1000).numerator)
        grid = common if common <= audio.samples(_COARSEST_GRID_S) else grid
    actions = [action for rule in setup.settings.triggers for action in rule.do]
    kept = [action for action in actions if isinstance(action, AudioAction | VideoAction)]
    before_s = max((action.before_s for action in kept), default=0)
    after_s = min(_LONGEST_AFTER_S, max((action.after_s for action in kept), default=0))
    rules = setup.settings.triggers
    before_s += max((rule.when.unless.within_s for rule in rules if rule.when.unless), default=0)
    lag = max(listener.lags.values())
    waits = (audio.samples(rule.confirm.within_s) + lag for rule in rules if rule.confirm)
    look_ahead = max(waits, default=0)
    lead_in, run_out = audio.samples(_LEAD_IN_S + before_s), audio.samples(_RUN_OUT_S + after_s)
    return _Margins(lead_in + lag, run_out + lag + look_ahead, look_ahead, grid)


def _cut(chain: list[Entry], margins: _Margins, is_logged: bool) -> Iterator[Stretch]:
    starts = [0, *accumulate(entry.frames or 0 for entry in chain)]
    length, first = max(chain[0].audio.samples(STRETCH_S), 2 * margins.run_out), 0
    while first < len(chain):
        end = min(len(chain), bisect_left(starts, starts[first] + length))
        origin = max(0, starts[first] - margins.lead_in) // margins.grid * margins.grid
        heard = range(
            bisect_right(starts, origin) - 1,
            min(len(chain), bisect_left(starts, starts[end] + margins.run_out)),
        )
        pieces = [Piece(chain[place], starts[place] - origin) for place in heard]
        own = slice(first - heard.start, end - heard.start)
        yield Stretch(pieces, own, is_logged, margins.run_out, margins.look_ahead)
        first = end
