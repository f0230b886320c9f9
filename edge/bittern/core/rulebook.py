"""Runs every rule over the sounds, in the order in which they become known.

A rule with `unless` or `confirm` cannot judge a call until the other source has had its say about
the same moment, so it hears its calls a fixed number of samples late. A rule with `confirm` is two
stages, each with its own cooldown and cap: false alarms can then use up only the first one's.
"""

import heapq
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Literal, NamedTuple

from msgspec.structs import replace

from bittern.config import Rule, Selector, Settings, Signal
from bittern.core.almanac import Almanac
from bittern.core.groups import Grouper
from bittern.core.ranges import RangeFilter
from bittern.core.rules import Matcher, RuleClock, RuleJudge, Testimony
from bittern.events import (
    Detection,
    Grouped,
    Onset,
    Progress,
    Sound,
    StageKey,
    Trigger,
    Voice,
    event_id,
)
from bittern.setup import Setup

# A selector's sources, with how late the sounds of each can be.
type _LagsOf = Callable[[Selector], dict[str, int]]
type _Awaited = Literal["unless", "confirm", "nothing"]


class Ruling(NamedTuple):
    """A stage takes a sound as its own: it fires, or can prolong what an earlier one began."""

    known_at: int
    stage: StageKey
    sound: Sound
    trigger: Trigger | None


type Heard = Sound | Grouped | Ruling


class _Stage(Matcher):
    def __init__(
        self, key: StageKey, rule: Rule, judge: RuleJudge, lags: _LagsOf, rate_hz: int
    ) -> None:
        super().__init__(rule.when)
        self.key, self.when, self.judge = key, rule.when, judge
        self.sources = lags(rule.when)
        self.taken: set[Voice] = set()
        self.against = self.support = None
        self.delay = self.veto_delay = 0
        lag = max(self.sources.values(), default=0)

        if unless := rule.when.unless:
            self.against = Testimony(unless, lags(unless), rate_hz)
            # One model judges all of its labels in the same window, so it need not wait for itself.
            if len(self.sources | self.against.sources) > 1:
                self.delay = self.veto_delay = self.against.lag
        if rule.confirm and key[1]:
            self.support = Testimony(rule.confirm, lags(rule.confirm), rate_hz)
            self.delay = max(self.delay, self.support.lag + self.support.within)
            lag = max(lag, self.support.lag)
        self.lag = lag + self.delay


class _Held(NamedTuple):
    due: int
    arrival: int
    stage: _Stage
    sound: Sound
    awaits: _Awaited  # A witness awaits only its place in line.


class Rulebook:
    def __init__(
        self,
        setup: Setup,
        almanac: Almanac,
        lags: Mapping[str, int],
        stream_key: str,
        clock: RuleClock,
        stages: Iterable[StageKey] | None = None,
    ) -> None:
        """`lags` has every detector and classifier. `stages` are those to run, if not all."""
        self._almanac, self._stream_key, settings = almanac, stream_key, setup.settings
        self._ranges = RangeFilter(setup, almanac)
        self._grouper = Grouper(settings, lags, almanac.rate_hz)
        lags = {**lags, **self._grouper.lags}
        self._stages: dict[str, list[_Stage]] = {source: [] for source in lags}
        self._testimonies: dict[str, list[tuple[_Stage, Testimony]]] = {name: [] for name in lags}
        self._waiting: list[_Held] = []
        self._arrivals = count()
        #: For each stage, the most samples by which its rulings trail what they describe.
        self.lags: dict[StageKey, int] = {}

        def lags_of(selector: Selector) -> dict[str, int]:
            return {name: lags[name] for name in settings.sources(selector) if name in lags}

        for key in all_stages(settings) if stages is None else stages:
            rule = settings.triggers[key[0] - 1]
            judge = RuleJudge(rule, almanac, clock.origin_ns, clock.memories[key])
            stage = _Stage(key, rule, judge, lags_of, almanac.rate_hz)
            self.lags[key] = stage.lag
            for source in stage.sources:
                self._stages[source].append(stage)
            for testimony in filter(None, [stage.against, stage.support]):
                for source in testimony.sources:
                    self._testimonies[source].append((stage, testimony))

    def hear(self, sounds: Iterable[Sound], now: int) -> list[Heard]:
        """The sounds, with every ruling that is due by `now` in its place among them."""
        kept = self._ranges.keep(sounds) if self._ranges else sounds
        return self._judge(self._grouper.add_to(kept, now) if self._grouper else kept, now)

    def _judge(self, sounds: Iterable[Sound | Grouped], now: int) -> list[Heard]:
        heard: list[Heard] = []
        waiting, groups = self._waiting, self._grouper.lags
        for sound in sounds:
            while waiting and waiting[0].due < sound.known_at:
                self._release(waiting[0].due, heard)
            if isinstance(sound, Grouped):
                heard.append(sound)
                continue
            # To all but the rules, a group is its calls.
            if not (sound.is_hearsay or sound.source in groups):
                heard.append(sound)
            for stage in () if sound.is_hearsay else self._stages[sound.source]:
                if not stage.matches(sound):
                    continue
                if stage.against or stage.support:
                    self._hold(stage, sound, "unless" if stage.against else "confirm")
                else:
                    self._rule_on(stage, sound, heard)
            for stage, testimony in self._testimonies[sound.source]:
                if testimony.matches(sound):
                    testimony.observe(sound)
                    if testimony is stage.support:  # It names the recording, and prolongs it.
                        self._hold(stage, sound, "nothing")
        while waiting and waiting[0].due <= now:
            self._release(waiting[0].due, heard)
        return heard

    def interrupt(self, sounds: Iterable[Sound], now: int) -> list[Heard]:
        """The audio stops with these sounds, so there is nothing more to wait for."""
        heard = self.hear(sounds, now) + self._judge(self._grouper.close(now), now)
        while self._waiting:
            self._release(now, heard)
        return heard

    def _hold(self, stage: _Stage, sound: Sound, awaits: _Awaited) -> None:
        due = sound.known_at + (stage.veto_delay if awaits == "unless" else stage.delay)
        heapq.heappush(self._waiting, _Held(due, next(self._arrivals), stage, sound, awaits))

    def _release(self, now: int, heard: list[Heard]) -> None:
        _, arrival, stage, sound, awaits = heapq.heappop(self._waiting)
        if awaits == "unless":
            assert stage.against
            since = sound.moment - stage.against.within
            if type(sound) is Detection or not stage.against.since(since, sound.voice):
                due = sound.known_at + stage.delay
                heapq.heappush(self._waiting, _Held(due, arrival, stage, sound, "confirm"))
        elif awaits == "confirm":
            self._rule_on(stage, replace(sound, known_at=now), heard)
        elif not (sound.source in stage.sources and stage.matches(sound)):
            heard.append(Ruling(now, stage.key, replace(sound, known_at=now), None))

    def _rule_on(self, stage: _Stage, sound: Sound, heard: list[Heard]) -> None:
        voice, trigger = sound.voice, None
        if isinstance(sound, Detection):
            if voice not in stage.taken:
                return
            stage.taken.remove(voice)
            stage.judge.end(sound)
        else:
            at, during = sound.moment, stage.when.during
            confirmation = stage.support.since(at, voice) if stage.support else None
            if (stage.support and not confirmation) or not self._almanac.is_during(during, at):
                return
            stage.taken.add(voice)
            if stage.judge.fires(sound):
                trigger = self._trigger(stage, sound, confirmation)
        heard.append(Ruling(sound.known_at, stage.key, sound, trigger))

    def _trigger(self, stage: _Stage, sound: Sound, confirmation: Sound | None) -> Trigger:
        assert isinstance(sound, Onset | Progress)
        assert isinstance(confirmation, Onset | Progress | Detection | None)
        time, anchor = self._almanac.local_time(sound.moment), self._almanac.anchor
        return Trigger(
            rule=stage.key[0],
            sound=sound,
            event=event_id(self._stream_key, sound.voice, sound.start),
            time=time.isoformat(timespec="milliseconds") if time else None,
            trusted=bool(anchor and anchor.trusted),
            confirmed_by=confirmation,
        )


def all_stages(settings: Settings) -> list[StageKey]:
    return [
        (number, confirmed)
        for number, rule in enumerate(settings.triggers, start=1)
        for confirmed in ([False, True] if rule.confirm else [False])
    ]


def reflex_stages(settings: Settings) -> list[StageKey]:
    """Those that act on the world, and need no classifier to know when."""
    return [
        (number, False)
        for number, rule in enumerate(settings.triggers, start=1)
        if any(isinstance(action, Signal) for action in rule.actions(confirmed=False).values())
        and all(
            source not in settings.classifiers
            for selector in filter(None, [rule.when, rule.when.unless])
            for source in settings.sources(selector)
        )
    ]
