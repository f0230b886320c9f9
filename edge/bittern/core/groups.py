"""Gathers a detector's calls into passes, trains or bouts, which rules hear as long sounds."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import astuple

from bittern.config import Group, Settings
from bittern.events import Detection, Grouped, Onset, Progress, Sound


class _Gatherer:
    """One group's work on one channel."""

    def __init__(self, name: str, group: Group, call_lag: int, rate_hz: int) -> None:
        self._name, self._min_calls = name, group.min_calls
        self._max_gap, self._call_lag = round(group.max_gap_s * rate_hz), call_lag
        self._sound: Onset | Progress | None = None
        self._calls = 0
        #: Once this sample has passed, no further call can join.
        self.due: int | None = None

    def hear(self, call: Sound) -> Iterator[Sound | Grouped]:
        is_new = type(call) is Onset
        if self._sound and is_new and call.start - self._sound.end > self._max_gap:
            yield from self.close(call.known_at)
        last = self._sound or call
        self._calls += is_new
        kind = Onset if is_new and self._calls == self._min_calls else Progress
        self._sound = kind(
            call.known_at,
            last.start,
            call.end,
            self._name,
            call.channel,
            "",
            max(last.score, call.score),
            min(last.low_hz, call.low_hz),
            max(last.high_hz, call.high_hz),
            is_hearsay=call.is_hearsay,
        )
        has_ended = type(call) is Detection
        self.due = call.end + self._max_gap + self._call_lag if has_ended else None
        if self._calls >= self._min_calls:
            yield self._sound
            if has_ended and not call.is_hearsay:
                yield Grouped(call.known_at, self._sound, self._calls)

    def close(self, now: int) -> Iterator[Sound]:
        if (last := self._sound) and self._calls >= self._min_calls:
            yield Detection(now, *astuple(last)[1:])
        self._sound, self._calls, self.due = None, 0, None


class Grouper:
    def __init__(self, settings: Settings, lags: Mapping[str, int], rate_hz: int) -> None:
        """`lags` has the detectors that are running."""
        self._groups = {name: group for name, group in settings.groups.items() if group.of in lags}
        self._call_lags, self._rate_hz = lags, rate_hz
        self._gatherers: dict[tuple[str, int, bool], list[_Gatherer]] = {}
        #: How far a group's events can trail it, unless its first calls outlast their own lag.
        self.lags = {
            name: group.min_calls * (round(group.max_gap_s * rate_hz) + lags[group.of] + 1)
            for name, group in self._groups.items()
        }

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add_to(self, sounds: Iterable[Sound], now: int) -> Iterator[Sound | Grouped]:
        """The sounds, and among them all that is known of their groups by `now`."""
        for sound in sounds:
            yield from self._close_before(sound.known_at)
            yield sound
            for gatherer in self._gatherers_of(sound):
                yield from gatherer.hear(sound)
        yield from self._close_before(now)

    def close(self, now: int) -> list[Sound]:
        return [end for each in self._every() for end in each.close(now)]

    def _every(self) -> Iterator[_Gatherer]:
        return (each for gatherers in self._gatherers.values() for each in gatherers)

    def _close_before(self, now: int) -> Iterator[Sound]:
        over = [(each.due, each) for each in self._every() if each.due and each.due < now]
        for due, gatherer in sorted(over, key=lambda pair: pair[0]):
            yield from gatherer.close(due + 1)

    def _gatherers_of(self, call: Sound) -> list[_Gatherer]:
        if (key := (call.source, call.channel, call.is_hearsay)) not in self._gatherers:
            self._gatherers[key] = [
                _Gatherer(name, group, self._call_lags[group.of], self._rate_hz)
                for name, group in self._groups.items()
                if group.of == call.source
            ]
        return self._gatherers[key]
