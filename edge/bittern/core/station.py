"""The core itself: inputs in, events out."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from bittern.config import SCHEDULE
from bittern.core.clips import ClipCutter
from bittern.core.effort import Ledger
from bittern.core.ring import Ring
from bittern.core.rules import RuleClock, judges
from bittern.core.schedule import Timetable
from bittern.events import (
    Audio,
    AudioFormat,
    ClockAnchor,
    Deafness,
    Detection,
    End,
    Event,
    Fact,
    Gap,
    Input,
    Onset,
    Position,
    Progress,
    Samples,
    Shedding,
    Sound,
    Tally,
    Trigger,
    Vitals,
)
from bittern.setup import Setup


class Ears(Protocol):
    """`bittern.native.Listener`, or a record of what one heard."""

    @property
    def lags(self) -> Mapping[str, int]: ...
    def feed(self, samples: Samples) -> Iterable[Sound]: ...
    def interrupt(self, resume_at: int) -> Iterable[Sound]: ...
    def shed(self, shedding: bool) -> None: ...
    def tallies(self) -> Iterable[Tally]: ...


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
        self._timetable = Timetable(setup.settings, audio.rate_hz)
        self._ledger, self._ring = Ledger(), Ring()
        self._cutters: dict[int, ClipCutter] = {}
        for number, rule in enumerate(rules, start=1):
            if rule.audio:
                heard = [
                    n for name, n in self._ears.lags.items() if rule.when.source in (None, name)
                ]
                lag = max(heard, default=0)
                self._cutters[number] = ClipCutter(number, rule.audio, audio, lag, self._ring)
        self._keeping_all = [
            cutter for n, cutter in self._cutters.items() if rules[n - 1].when.source == SCHEDULE
        ]
        self._reach = max((cutter.reach for cutter in self._cutters.values()), default=0)
        self._tick_length = self._next_tick = audio.rate_hz
        self._stretch_start = 0
        self._deafness: str | None = None

    def feed(self, item: Input) -> list[Event]:
        events: list[Event] = []
        match item:
            case Audio(samples):
                self._take(samples, events)
            case Gap(length, cause):
                self._skip(length, cause, events)
            case End(cause):
                self._interrupt(0, cause, events)
                self._report_totals(events)
            case Deafness(since, dead):
                # What a dead microphone delivers is still analysed, in case the verdict is wrong.
                self._deafness = "dead_microphone" if dead else None
                if self._ring.end > self._stretch_start:
                    self._ledger.mark(since, self._deafness, events)
            case Shedding(on):
                self._ears.shed(on)
            case _:
                self._learn(item, events)
        return events

    def _learn(self, fact: Fact, events: list[Event]) -> None:
        match fact:
            case ClockAnchor():
                self._timetable.set_clock(fact)
            case Position(latitude, longitude):
                self._timetable.set_position(latitude, longitude)
            case Vitals():
                self._report_totals(events)
        events.append(fact)

    def _report_totals(self, events: list[Event]) -> None:
        self._ledger.report(self._ring.end, events)
        events += self._ears.tallies()

    def _take(self, samples: Samples, events: list[Event]) -> None:
        while len(samples):
            listening, until = self._timetable.at(self._ring.end)
            length = int(min(len(samples), until - self._ring.end))
            if listening:
                self._hear(samples[:length], events)
            else:
                self._skip(length, SCHEDULE, events)
            samples = samples[length:]

    def _hear(self, samples: Samples, events: list[Event]) -> None:
        self._ledger.mark(self._ring.end, self._deafness, events)
        if self._ring.end == self._stretch_start:
            self._observe_stretch(Onset)
        self._ring.append(samples)
        for sound in self._ears.feed(samples):
            if self._next_tick < sound.known_at:
                self._tick_until(sound.known_at - 1, events)
            self._act_on(sound, events)
        self._tick_until(self._ring.end, events)

    def _observe_stretch(self, kind: type[Onset | Detection]) -> None:
        """To a rule that keeps everything, each stretch of unbroken audio is one long call."""
        now = self._ring.end
        stretch = kind(now, self._stretch_start, now, SCHEDULE, 1, "", 0, 0, 0)
        for cutter in self._keeping_all:
            cutter.observe(stretch, fired=kind is Onset)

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

    def _skip(self, lost: int, cause: str, events: list[Event]) -> None:
        now = self._ring.end
        self._interrupt(lost, cause, events)
        self._ledger.mark(now, cause, events)

    def _interrupt(self, lost: int, cause: str, events: list[Event]) -> None:
        now = self._ring.end
        resume_at = now + lost
        for sound in self._ears.interrupt(resume_at):
            self._act_on(sound, events)
        self._observe_stretch(Detection)
        for cutter in self._cutters.values():
            cutter.interrupt(now, resume_at, cause, events)
        self._ring.restart(resume_at)
        self._stretch_start = resume_at
        self._next_tick = resume_at + self._tick_length
