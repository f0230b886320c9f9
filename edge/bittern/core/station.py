"""The core itself: inputs in, events out."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from bittern.core.clips import ClipCutter
from bittern.core.ring import Ring
from bittern.core.rules import RuleClock, judges
from bittern.events import (
    Audio,
    AudioFormat,
    ClockAnchor,
    End,
    Event,
    Gap,
    Input,
    Listened,
    Onset,
    Progress,
    Samples,
    Sound,
    Trigger,
)
from bittern.setup import Setup


class Ears(Protocol):
    """`bittern.native.Listener`, or a record of what one heard."""

    @property
    def lags(self) -> Mapping[str, int]: ...
    def feed(self, samples: Samples) -> Iterable[Sound]: ...
    def interrupt(self, resume_at: int) -> Iterable[Sound]: ...


class Station:
    """Listens to one stream of audio.

    Each sound is acted on at the sample at which it became known, and clips move on at each whole
    second. So the events, and their order, are the same however the audio is split into blocks.
    """

    def __init__(
        self,
        setup: Setup,
        audio: AudioFormat,
        clock: RuleClock | None = None,
        ears: Ears | None = None,
    ) -> None:
        rules = setup.settings.triggers
        self._ears = ears or setup.listener(audio)
        self._judges = judges(rules, audio.rate_hz, clock or RuleClock.fresh(rules))
        self._ring = Ring()
        self._cutters: dict[int, ClipCutter] = {}
        for number, rule in enumerate(rules, start=1):
            if rule.audio:
                lags = [
                    n for name, n in self._ears.lags.items() if rule.when.source in (None, name)
                ]
                lag = max(lags, default=0)
                self._cutters[number] = ClipCutter(number, rule.audio, audio, lag, self._ring)
        self._reach = max((cutter.reach for cutter in self._cutters.values()), default=0)
        self._tick_length = self._next_tick = audio.rate_hz
        self._listening_since = 0

    def feed(self, item: Input) -> list[Event]:
        events: list[Event] = []
        match item:
            case Audio(samples):
                self._ring.append(samples)
                for sound in self._ears.feed(samples):
                    if self._next_tick < sound.known_at:
                        self._tick_until(sound.known_at - 1, events)
                    self._act_on(sound, events)
                self._tick_until(self._ring.end, events)
            case Gap(length, cause):
                self._interrupt(length, cause, events)
            case End(cause):
                self._interrupt(0, cause, events)
            case ClockAnchor():
                events.append(item)
        return events

    def _act_on(self, sound: Sound, events: list[Event]) -> None:
        events.append(sound)
        for number, judge in enumerate(self._judges, start=1):
            if not judge.matches(sound):
                continue
            fired = judge.fires(sound)
            if fired:
                assert isinstance(sound, Onset | Progress)
                events.append(Trigger(number, sound))
            if cutter := self._cutters.get(number):
                cutter.observe(sound, fired)

    def _tick_until(self, position: int, events: list[Event]) -> None:
        while self._next_tick <= position:
            for cutter in self._cutters.values():
                cutter.advance(self._next_tick, events)
            self._ring.forget_before(self._next_tick - self._reach)
            self._next_tick += self._tick_length

    def _interrupt(self, lost: int, cause: str, events: list[Event]) -> None:
        now = self._ring.end
        resume_at = now + lost
        for sound in self._ears.interrupt(resume_at):
            self._act_on(sound, events)
        for cutter in self._cutters.values():
            cutter.interrupt(now, resume_at, cause, events)
        if now > self._listening_since:
            events.append(Listened(self._listening_since, now, cause))
        self._ring.restart(resume_at)
        self._listening_since = resume_at
        self._next_tick = resume_at + self._tick_length
