"""Decides which audio one rule keeps.

A recording runs from `before` ahead of the call that fired the rule until `after` past the last
matching call. It is cut into clips only at the maximum length and at gaps. Sounds are reported
up to `lag` samples late, so audio is let out only once it is sure to belong.
"""

from bittern.config import AudioAction
from bittern.core.ring import Ring
from bittern.events import (
    AudioFormat,
    ClipAudio,
    ClipEnd,
    ClipStart,
    Detection,
    Event,
    Onset,
    Rise,
)

# Keeps a WAV file under 2 GiB, past which some programs misread its sizes.
_MOST_SAMPLES_IN_A_CLIP = 500_000_000


class ClipCutter:
    def __init__(
        self, rule: int, action: AudioAction, audio: AudioFormat, lag: int, ring: Ring
    ) -> None:
        self._rule, self._lag, self._ring = rule, lag, ring
        self._before, self._after = audio.samples(action.before_s), audio.samples(action.after_s)
        self._max_length = min(
            audio.samples(action.max_length_s), _MOST_SAMPLES_IN_A_CLIP // audio.channels
        )
        #: No sound still to be reported can want audio from further back than this.
        self.reach = 2 * lag + self._before

        self._cause: Onset | Rise | None = None  # set while recording
        self._calls: dict[tuple[str, int, str], Onset | Rise] = {}  # matching, and not yet ended
        self._wanted_until = 0
        self._written_until = 0
        self._clip_start: int | None = None
        self._best_scores: dict[str, float] = {}

    def observe(self, sound: Onset | Rise, fired: bool, events: list[Event]) -> None:
        """A matching call prolongs a recording whether or not it fires the rule."""
        heard_at = (
            sound.start if isinstance(sound, Onset) else max(sound.start, sound.end - self._lag)
        )
        wanted_from = heard_at - self._before if fired else heard_at
        if self._cause is None or not (self._calls or wanted_from <= self._wanted_until):
            if not fired:
                return
            self._finish(events)
            self._written_until = max(self._written_until, wanted_from)
        if fired:
            self._cause = sound
        self._calls[sound.voice] = sound
        self._note(sound)

    def observe_end(self, sound: Detection) -> None:
        if self._calls.pop(sound.voice, None):
            self._wanted_until = max(self._wanted_until, sound.end + self._after)
            self._note(sound)

    def advance(self, now: int, events: list[Event]) -> None:
        """Every sound known by `now` has been observed."""
        if self._cause is None:
            return
        sure_until = self._wanted_until
        if self._calls:
            sure_until = max(sure_until, now - self._lag + self._after)
        self._write(min(now, sure_until), events)
        if not self._calls and now - self.reach > self._wanted_until:
            self._finish(events)

    def interrupt(self, now: int, resume_at: int, cause: str, events: list[Event]) -> None:
        """The audio stops, and every call has ended. What is still wanted goes on afterwards."""
        self._write(min(now, self._wanted_until), events)
        self._close(cause if self._wanted_until > now else "quiet", events)
        self._written_until = resume_at
        if self._wanted_until <= resume_at:
            self._finish(events)

    def _note(self, sound: Onset | Rise | Detection) -> None:
        if sound.label:
            self._best_scores[sound.label] = max(sound.score, self._best_scores.get(sound.label, 0))

    def _write(self, until: int, events: list[Event]) -> None:
        while self._cause is not None and self._written_until < until:
            start = self._written_until
            if self._clip_start is not None and start - self._clip_start == self._max_length:
                self._close("max_length", events)
            if self._clip_start is None:
                self._clip_start = start
                events.append(ClipStart(self._rule, start, self._cause))
            self._written_until = min(until, self._clip_start + self._max_length)
            events.append(ClipAudio(self._rule, self._ring.read(start, self._written_until)))

    def _close(self, reason: str, events: list[Event]) -> None:
        if self._clip_start is None:
            return
        labels = tuple(sorted(self._best_scores, key=self._best_scores.__getitem__, reverse=True))
        events.append(ClipEnd(self._rule, self._clip_start, self._written_until, reason, labels))
        self._clip_start = None
        self._best_scores = {}
        for call in self._calls.values():
            self._note(call)

    def _finish(self, events: list[Event]) -> None:
        self._write(self._wanted_until, events)
        self._close("quiet", events)
        self._cause = None
