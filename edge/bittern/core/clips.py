"""Decides which audio one rule keeps, as a clip or as the sound of a video.

A recording runs from `before` ahead of the call that fired the rule until `after` past the last
matching call. It is cut into clips only at the maximum length and at gaps. Sounds are reported up
to `lag` samples late, and from several voices out of order, so audio is let out only once no later
report can change what becomes of it.
"""

from collections import deque
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from bittern.config import AudioAction, VideoAction
from bittern.core.ring import Ring
from bittern.events import (
    AudioFormat,
    ClipAudio,
    ClipEnd,
    ClipStart,
    Detection,
    Event,
    Sound,
    Track,
    Voice,
)

# Keeps a WAV file under 2 GiB, past which some programs misread its sizes.
_MOST_SAMPLES_IN_A_CLIP = 500_000_000


class _Recording(Struct):
    start: int
    until: int  # for the calls that have ended
    cause: Sound
    event: str
    ongoing: dict[Voice, Sound] = {}
    ended: list[Sound] = []

    def absorb(self, later: _Recording) -> None:
        self.start, self.until = min(self.start, later.start), max(self.until, later.until)
        self.ongoing |= later.ongoing
        self.ended += later.ended

    def calls_since(self, position: int) -> list[Sound]:
        self.ended = [call for call in self.ended if call.end > position]
        return [*self.ended, *self.ongoing.values()]


class ClipCutter:
    def __init__(
        self,
        track: Track,
        action: AudioAction | VideoAction,
        audio: AudioFormat,
        lag: int,
        ring: Ring,
    ) -> None:
        self._track, self._lag, self._ring = track, lag, ring
        self._before, self._after = audio.samples(action.before_s), audio.samples(action.after_s)
        self._max_length = min(
            audio.samples(action.max_length_s), _MOST_SAMPLES_IN_A_CLIP // audio.channels
        )
        #: No sound still to be reported can want audio from further back than this.
        self.reach = lag + self._before

        # In order. Only the first is being written, and only the last can have ongoing calls.
        self._recordings: deque[_Recording] = deque()
        self._written_until = 0
        self._clip_start: int | None = None

    @property
    def is_recording(self) -> bool:
        return bool(self._recordings)

    def observe(self, sound: Sound, event: str | None, confirmed_by: Sound | None = None) -> None:
        """Takes every sound that matches. With no event it did not fire, and can only prolong."""
        recordings, fired = self._recordings, event is not None
        if isinstance(sound, Detection):
            if recordings and sound.voice in recordings[-1].ongoing:
                del recordings[-1].ongoing[sound.voice]
                recordings[-1].until = max(recordings[-1].until, sound.end + self._after)
                recordings[-1].ended.append(sound)
            return

        # A long call may meet the rule only when its start has left the ring.
        start = max(sound.start, sound.known_at - self._lag) - (self._before if fired else 0)
        joined = _Recording(start, sound.end, sound, event or "", {sound.voice: sound})
        if confirmed_by:
            # It may have ended before this call, and must name the recording all the same.
            joined.ended.append(replace(confirmed_by, start=sound.start, end=sound.end))
        wanted = fired
        while recordings and (recordings[-1].ongoing or recordings[-1].until >= start):
            recordings[-1].absorb(joined)
            joined, wanted = recordings.pop(), True
        if wanted:
            recordings.append(joined)

    def advance(self, now: int, events: list[Event]) -> None:
        """Every sound known by `now` has been observed."""
        settled = now - self.reach
        while self._recordings and (recording := self._recordings[0]).start <= settled:
            # An ongoing call would have been reported as over if it had ended before this.
            ongoing_until = now - self._lag + self._after if recording.ongoing else 0
            self._write(recording, min(now, max(recording.until, ongoing_until)), events)
            if recording.ongoing or recording.until >= settled:
                return
            self._close(self._recordings.popleft(), "quiet", events)

    def interrupt(self, now: int, resume_at: int, cause: str, events: list[Event]) -> None:
        """The audio stops, and every call has ended. What is still wanted goes on afterwards."""
        for recording in self._recordings:
            self._write(recording, min(now, recording.until), events)
            self._close(recording, cause if recording.until > now else "quiet", events)
        self._recordings = deque(each for each in self._recordings if each.until > resume_at)
        self._written_until = resume_at

    def _write(self, recording: _Recording, until: int, events: list[Event]) -> None:
        while (start := max(self._written_until, recording.start)) < until:
            if self._clip_start is not None and start - self._clip_start == self._max_length:
                self._close(recording, "max_length", events)
            if self._clip_start is None:
                self._clip_start = start
                calls = recording.calls_since(start)
                named = [call for call in calls if call.label]
                cause = min(named or calls, key=attrgetter("start"), default=recording.cause)
                events.append(ClipStart(self._track, start, cause, recording.event))
            self._written_until = min(until, self._clip_start + self._max_length)
            events.append(ClipAudio(self._track, self._ring.read(start, self._written_until)))

    def _close(self, recording: _Recording, reason: str, events: list[Event]) -> None:
        if self._clip_start is None:
            return
        start, end, self._clip_start = self._clip_start, self._written_until, None
        calls = [call for call in recording.calls_since(start) if call.start < end]
        calls.sort(key=lambda call: (bool(call.label), call.score), reverse=True)
        labels = tuple(dict.fromkeys(call.label for call in calls if call.label))
        events.append(
            ClipEnd(self._track, start, end, reason, labels, calls[0].score if calls else 0)
        )
