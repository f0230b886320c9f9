"""Detection histories for occupancy models: by site and occasion, what was heard and for how long.

An occasion on which nobody listened for a label is NA, and never 0.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from msgspec.structs import replace

from bittern.errors import BitternError
from bittern.events import NOT_TRIGGERED
from bittern.outputs.log import read_log
from bittern_tools.console import duration, warn
from bittern_tools.results.choice import UNREVIEWED, Choice
from bittern_tools.results.detections import chosen_in
from bittern_tools.results.logged import LoggedPart, LoggedSetup, logged_parts
from bittern_tools.results.sites import Place, Sites
from bittern_tools.results.times import UNTRUSTED, Moment
from bittern_tools.results.verdicts import read_verdicts
from bittern_tools.results.writing import write_table

MOST_OCCASIONS = 100_000
_NA = "NA"
_LONG = "site label occasion start effort_s detections detected"


class Occasions:
    """Equal steps of the local clock, or of UTC's if they start from a time with a zone."""

    def __init__(self, origin: datetime, length: timedelta, end: datetime | None) -> None:
        if end and bool(end.tzinfo) != bool(origin.tzinfo):
            raise BitternError("Give both --from and --to with a zone, or neither.")
        self._origin, self._length, self._end = origin, length, end

    def start(self, number: int) -> datetime:
        return self._origin + number * self._length

    def number(self, time: datetime) -> int:
        alike = time if self._origin.tzinfo else time.replace(tzinfo=None)
        return (alike - self._origin) // self._length

    def count(self, last_heard: int) -> int:
        number = -((self._origin - self._end) // self._length) if self._end else last_heard + 1
        if number > MOST_OCCASIONS:
            raise BitternError(
                f"That is over {MOST_OCCASIONS:,} occasions; give --from and --to, or longer ones."
            )
        return number

    def split(self, time: datetime, length_s: float) -> Iterator[tuple[int, float]]:
        """Real seconds, so the day on which the clocks go back has 25 hours."""
        start_s, number = _instant_s(time, None), max(0, self.number(time))
        end_s = start_s + length_s
        if self._end:
            end_s = min(end_s, _instant_s(self._end, time.tzinfo))
        while (since_s := max(start_s, _instant_s(self.start(number), time.tzinfo))) < end_s:
            self.count(number)
            until_s = min(end_s, _instant_s(self.start(number + 1), time.tzinfo))
            yield number, max(0, until_s - since_s)
            number += 1


def _instant_s(time: datetime, zone: tzinfo | None) -> float:
    return time.replace(tzinfo=time.tzinfo or zone or UTC).timestamp()


def _names_heard(setup: LoggedSetup, choice: Choice) -> set[str]:
    """A detector counts only if it is asked for, or there is nothing else."""
    voices = [*setup.labels, *((name, name) for name in setup.detectors)]
    if not choice.sources:
        return {name for _, name in setup.labels or voices}
    return {name for source, name in voices if source in choice.sources}


class _Tally:
    def __init__(self, occasions: Occasions, choice: Choice) -> None:
        self._occasions, self._choice = occasions, choice
        self.effort_s: defaultdict[Place, defaultdict[LoggedSetup, Counter[int]]]
        self.effort_s = defaultdict(lambda: defaultdict(Counter))
        self.detections: defaultdict[tuple[Place, str], Counter[int]] = defaultdict(Counter)
        self.sites, self.undated_s = Sites(), 0.0

    def add(self, folder: Path) -> None:
        verdicts = read_verdicts(folder)
        with read_log(folder) as log:
            for part in logged_parts(log):
                place = Place.of(folder, part)
                # A triggered recorder was listening all the while, and found nothing loud.
                for span in part.effort(log):
                    if span.gap in (None, NOT_TRIGGERED):
                        self._add_effort(place, part, span.start, span.end)
                takes_detectors = self._choice.sources or not part.setup.labels
                for found in chosen_in(log, part, self._choice, verdicts):
                    time = self._time(found.moment)
                    if time and (takes_detectors or found.label or found.true_label):
                        self.detections[place, found.name][self._occasions.number(time)] += 1

    def _add_effort(self, place: Place, part: LoggedPart, start: int, end: int) -> None:
        for first, last in part.clock.steady_spans(start, end):
            length_s = (last - first) / part.rate_hz
            if time := self._time(part.clock(first)):
                self.sites.listened(place, _instant_s(time, None), length_s)
                self.effort_s[place][part.setup].update(dict(self._occasions.split(time, length_s)))
            else:
                self.undated_s += length_s

    def _time(self, moment: Moment) -> datetime | None:
        is_sure = moment.clock != UNTRUSTED and self._choice.can_place(moment.time)
        return moment.time if is_sure else None


def _first_midnight(folders: list[Path], zone: tzinfo | None) -> datetime:
    """In this zone, or else by the local clock."""
    days = set()
    for folder in folders:
        with read_log(folder) as log:
            for part in logged_parts(log):
                for start, _ in part.clock.steady_spans(part.start, part.end):
                    time, clock = part.clock(start)
                    time = time.astimezone(zone) if zone and time and time.tzinfo else time
                    days |= {time.date()} if time and clock != UNTRUSTED else set()
    if not days:
        raise BitternError(
            "Nothing was recorded at a known time; for live runs, see `bittern clock correct`."
        )
    return datetime.combine(min(days), datetime.min.time(), zone)


def _histories(
    tally: _Tally, folders: list[Path], choice: Choice
) -> Iterator[tuple[str, str, Counter[int], Counter[int]]]:
    """Each site and label, with its effort and its detections."""
    sites = tally.sites.names(folders)
    setups = {setup for by_setup in tally.effort_s.values() for setup in by_setup}
    heard = {setup: _names_heard(setup, choice) for setup in setups}
    detectors = {name for setup in setups for name in setup.detectors if name in choice.sources}
    names = sorted(choice.labels or {name for _, name in tally.detections} | detectors)
    for site in sorted(set(sites.values())):
        places = [place for place in sites if sites[place] == site]
        for name in names:
            # A label that only reviewers give could have turned up anywhere.
            able = {setup for setup in setups if name in heard[setup]} or setups
            effort_s, detections = Counter[int](), Counter[int]()
            for place in places:
                detections.update(tally.detections.get((place, name), ()))
                for setup in able.intersection(tally.effort_s.get(place, ())):
                    effort_s.update(tally.effort_s[place][setup])
            yield site, name, effort_s, detections


def write_histories(folders: list[Path], choice: Choice, occasion_s: float, form: str) -> None:
    choice = replace(
        choice, verdicts=choice.verdicts or frozenset({UNREVIEWED, "right", "relabelled"})
    )
    origin = choice.start or _first_midnight(folders, choice.end.tzinfo if choice.end else None)
    occasions = Occasions(origin, timedelta(seconds=occasion_s), choice.end)
    occasions.count(0)
    tally = _Tally(occasions, choice)
    for folder in folders:
        tally.add(folder)
    if tally.undated_s:
        warn(f"Left out {duration(tally.undated_s)} whose time is not known, or not trusted.")
    spans = (each for by_setup in tally.effort_s.values() for each in by_setup.values())
    numbers = range(occasions.count(max((max(each, default=-1) for each in spans), default=-1)))

    if not (numbers and (choice.labels or tally.detections)):
        warn("Nothing was found in that time; name a --label to have its history all the same.")

    def rows() -> Iterator[list[object]]:
        for site, name, effort_s, detections in _histories(tally, folders, choice):
            efforts = [f"{effort_s[number]:.1f}" for number in numbers]
            states = [1 if detections[n] else 0 if effort_s[n] else _NA for n in numbers]
            if form == "wide":
                yield [site, name, *states, *efforts]
                continue
            for n, effort, state in zip(numbers, efforts, states, strict=True):
                start = occasions.start(n).isoformat(timespec="seconds")
                yield [
                    site,
                    name,
                    n + 1,
                    start,
                    effort,
                    _NA if state == _NA else detections[n],
                    state,
                ]

    wide = ["site", "label", *(f"{kind}.{n + 1}" for kind in ("y", "effort_s") for n in numbers)]
    write_table("csv", wide if form == "wide" else _LONG.split(), rows())
