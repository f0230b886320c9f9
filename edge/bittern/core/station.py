"""The core itself: inputs in, events out."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from bittern.config import SCHEDULE, AudioAction, GpioAction, VideoAction
from bittern.core.almanac import Almanac
from bittern.core.battery import LOW_BATTERY
from bittern.core.clips import ClipCutter
from bittern.core.effort import Ledger
from bittern.core.levels import LevelLog
from bittern.core.ring import Ring
from bittern.core.rulebook import Heard, Rulebook, Ruling, reflex_stages
from bittern.core.rules import RuleClock
from bittern.core.schedule import Timetable
from bittern.events import (
    NOT_TRIGGERED,
    NOT_TRIGGERED_IDLE,
    Audio,
    AudioFormat,
    Calling,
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
    Samples,
    Shedding,
    Sound,
    StageKey,
    Tally,
    Track,
    Vitals,
    Voice,
    Watching,
)
from bittern.setup import Setup

OUT_OF_BAND = "out_of_band"
_CAMERA_START_S = 10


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
        stream_key: str = "",
        clock: RuleClock | None = None,
        ears: Ears | None = None,
        reflexes_only: bool = False,
    ) -> None:
        """With `reflexes_only`, it runs no model and keeps nothing, and fires the rules that need
        only a detector just as a whole station would."""
        settings = self._settings = setup.settings
        self._ears = ears or setup.listener(audio, with_models=not reflexes_only)
        self._almanac = Almanac(settings, audio.rate_hz)
        stages = reflex_stages(settings) if reflexes_only else None
        self._rules = Rulebook(
            setup, self._almanac, self._ears.lags, stream_key, clock or RuleClock(), stages
        )
        self._timetable = Timetable(settings, audio.rate_hz)
        self._ledger, self._ring = Ledger(), Ring()
        self._levels = None
        if settings.levels and not reflexes_only:
            self._levels = LevelLog(audio, settings.audio.analyse_channel, settings.levels.every_s)
        self._cutters: dict[Track, ClipCutter] = {}
        self._cutters_of: dict[StageKey, list[ClipCutter]] = {key: [] for key in self._rules.lags}
        self._callers: dict[StageKey, set[Voice]] = {}  # for each stage that holds a pin
        for stage, lag in self._rules.lags.items():
            for action in settings.triggers[stage[0] - 1].actions(confirmed=stage[1]).values():
                if isinstance(action, GpioAction) and action.hold_s:
                    self._callers[stage] = set()
                elif isinstance(action, AudioAction | VideoAction) and not reflexes_only:
                    track: Track = stage[0], "audio" if type(action) is AudioAction else "video"
                    self._cutters[track] = ClipCutter(track, action, audio, lag, self._ring)
                    self._cutters_of[stage].append(self._cutters[track])
        self._keeping_all = [
            cutter
            for (number, _), cutter in self._cutters.items()
            if settings.triggers[number - 1].when.source == SCHEDULE
        ]
        self._reach = max((cutter.reach for cutter in self._cutters.values()), default=0)
        self._tick_length = self._next_tick = audio.rate_hz
        self._stretch_start = 0
        # With no source able to listen, finding nothing must not pass for there being nothing.
        self._out_of_band = OUT_OF_BAND if setup.hears_nothing_at(audio.rate_hz) else None
        self._deafness = self._out_of_band

    @property
    def hindsight_s(self) -> float:
        """How far into the past a picture can still be asked for."""
        filming = [
            cutter.reach for (_, medium), cutter in self._cutters.items() if medium == "video"
        ]
        return max([*filming, *self._rules.lags.values()], default=0) / self._tick_length

    def feed(self, item: Input) -> list[Event]:
        events: list[Event] = []
        match item:
            case Audio(samples):
                self._take(samples, events)
            case Gap(length, cause) if cause == NOT_TRIGGERED:
                self._pass_silence(length, events)
            case Gap(length, cause):
                self._skip(length, cause, events)
            case End(cause):
                self._interrupt(0, cause, events)
                self._report_totals(events)
            case Deafness(since, dead):
                # What a dead microphone delivers is still analysed, in case the verdict is wrong.
                self._deafness = "dead_microphone" if dead else self._out_of_band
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
                self._almanac.anchor = fact
            case Position(latitude, longitude):
                self._timetable.set_position(latitude, longitude)
                self._almanac.set_position(latitude, longitude)
            case Vitals():
                self._report_totals(events)
                if self._settings.uses_camera:
                    events.append(Watching(self._wants_camera(fact)))
        events.append(fact)

    def _wants_camera(self, vitals: Vitals) -> bool:
        if vitals.state in (SCHEDULE, LOW_BATTERY):
            return False
        now, lead = self._ring.end, self._tick_length * round(self.hindsight_s + _CAMERA_START_S)
        return any(
            cutter.is_recording
            for (_, medium), cutter in self._cutters.items()
            if medium == "video"
        ) or any(
            self._almanac.is_during(rule.when.during, sample)
            for rule in self._settings.triggers
            if rule.uses_camera
            for sample in (now - lead, now, now + lead)
        )

    def _report_totals(self, events: list[Event]) -> None:
        self._ledger.report(self._ring.end, events)
        events += self._ears.tallies()

    def _take(self, samples: Samples, events: list[Event]) -> None:
        while len(samples):
            listening, until = self._timetable.at(self._ring.end)
            if listening and self._levels:  # Its report then has one place among the events.
                until = min(until, self._levels.due)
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
        for heard in self._rules.hear(self._ears.feed(samples), self._ring.end):
            if self._next_tick < heard.known_at:
                self._tick_until(heard.known_at - 1, events)
            self._act_on(heard, events)
        self._tick_until(self._ring.end, events)
        if self._levels:
            self._levels.feed(samples, events)

    def _observe_stretch(self, kind: type[Onset | Detection]) -> None:
        """To a rule that keeps everything, each stretch of unbroken audio is one long call."""
        now = self._ring.end
        stretch = kind(now, self._stretch_start, now, SCHEDULE, 1, "", 0, 0, 0)
        for cutter in self._keeping_all:
            cutter.observe(stretch, "" if kind is Onset else None)

    def _act_on(self, heard: Heard, events: list[Event]) -> None:
        if not isinstance(heard, Ruling):
            events.append(heard)
            return
        _, stage, sound, trigger = heard
        if (callers := self._callers.get(stage)) is not None:
            were_calling = bool(callers)
            (callers.discard if type(sound) is Detection else callers.add)(sound.voice)
            if bool(callers) != were_calling:
                events.append(Calling(stage, bool(callers)))
        if trigger:
            events.append(trigger)
        for cutter in self._cutters_of[stage]:
            if trigger:
                cutter.observe(sound, trigger.event, trigger.confirmed_by)
            else:
                cutter.observe(sound, None)

    def _tick_until(self, position: int, events: list[Event]) -> None:
        while self._next_tick <= position:
            for cutter in self._cutters.values():
                cutter.advance(self._next_tick, events)
            self._ring.forget_before(self._next_tick - self._reach)
            self._next_tick += self._tick_length

    def _pass_silence(self, length: int, events: list[Event]) -> None:
        """Later on, it counts as listening only if a call in it could have been heard."""
        end = self._ring.end + length
        while self._ring.end < end:
            listening, until = self._timetable.at(self._ring.end)
            cause = NOT_TRIGGERED if listening and not self._deafness else NOT_TRIGGERED_IDLE
            self._skip(int(min(end, until)) - self._ring.end, cause, events)

    def _skip(self, lost: int, cause: str, events: list[Event]) -> None:
        now = self._ring.end
        self._interrupt(lost, cause, events)
        self._ledger.mark(now, cause, events)

    def _interrupt(self, lost: int, cause: str, events: list[Event]) -> None:
        now = self._ring.end
        resume_at = now + lost
        for heard in self._rules.interrupt(self._ears.interrupt(resume_at), now):
            self._act_on(heard, events)
        self._observe_stretch(Detection)
        for cutter in self._cutters.values():
            cutter.interrupt(now, resume_at, cause, events)
        if self._levels:
            self._levels.interrupt(resume_at, events)
        self._ring.restart(resume_at)
        self._stretch_start = resume_at
        self._next_tick = resume_at + self._tick_length
