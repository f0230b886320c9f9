"""Of what a stretch hears, the part that is its own to report.

Calls come in runs: the pieces of one long sound, or calls that a group would gather. A run belongs
to the stretch in which it begins, as far as that one's run-out goes. The next takes over the rest.
What is a neighbour's goes on as hearsay, so that `unless` and `confirm` look across a seam.
"""

from collections.abc import Iterable, Iterator
from operator import sub

from msgspec.structs import astuple, replace

from bittern.config import Settings
from bittern.core.station import Ears
from bittern.events import Detection, Onset, Samples, Sound, Tally, Voice
from bittern_tools.replay.stretches import Stretch


class OwnShare:
    def __init__(self, ears: Ears, stretch: Stretch, settings: Settings) -> None:
        self._ears, self.lags = ears, ears.lags
        self._start, self._end = stretch.start, stretch.end
        reach = stretch.run_out - stretch.look_ahead
        self._takeover, self._handover = stretch.start + reach, stretch.end + reach
        self._longest_pause = dict.fromkeys(ears.lags, 0)
        for group in sorted(settings.groups.values(), key=lambda group: group.max_gap_s):
            self._longest_pause[group.of] = stretch.files[0].audio.samples(group.max_gap_s)
        self._runs: dict[Voice, tuple[int, int]] = {}  # the start and end of each one's latest
        self._taken_over: set[Voice] = set()
        self._handed_over: set[Voice] = set()
        self._position = 0
        self._tallies_at: dict[float, list[Tally]] = {}

    def feed(self, samples: Samples) -> Iterable[Sound]:
        self._move_to(self._position + len(samples))
        return list(self._keep(self._ears.feed(samples)))

    def interrupt(self, resume_at: int) -> Iterable[Sound]:
        self._move_to(resume_at)
        return list(self._keep(self._ears.interrupt(resume_at)))

    def shed(self, shedding: bool) -> None:
        self._ears.shed(shedding)

    def tallies(self) -> Iterable[Tally]:
        """Of the windows that fell due within its own files."""
        now = list(self._ears.tallies())
        at_start, at_end = (self._tallies_at.get(edge, now) for edge in (self._start, self._end))
        return [
            Tally(first.source, *map(sub, astuple(last)[1:], astuple(first)[1:], strict=True))
            for first, last in zip(at_start, at_end, strict=True)
        ]

    def _move_to(self, position: int) -> None:
        for edge in (self._start, self._end):
            if self._position <= edge < position:
                self._tallies_at[edge] = list(self._ears.tallies())
        self._position = position

    def _keep(self, sounds: Iterable[Sound]) -> Iterator[Sound]:
        for sound in sounds:
            voice = sound.voice
            since, last_end = self._runs.get(voice, (sound.start, sound.end))
            if type(sound) is Onset and sound.start - last_end > self._longest_pause[sound.source]:
                since = sound.start
            self._runs[voice] = since, sound.end
            is_own = since < self._end and (since >= self._start or sound.start >= self._takeover)
            if is_own and sound.start < self._handover and voice not in self._handed_over:
                if sound.end <= self._handover:
                    yield sound
                    continue
                yield from self._hand_over(sound)
            yield replace(sound, is_hearsay=True)
            is_late = sound.end > self._takeover or voice in self._taken_over
            if since < self._start and sound.start < self._takeover and is_late:
                yield from self._take_over(sound)

    def _hand_over(self, sound: Sound) -> Iterator[Sound]:
        self._handed_over.add(sound.voice)
        part = replace(sound, end=int(self._handover))
        if type(sound) is Onset:
            yield part
        yield Detection(*astuple(part))

    def _take_over(self, sound: Sound) -> Iterator[Sound]:
        rest = replace(sound, start=self._takeover, end=max(sound.end, self._takeover + 1))
        if sound.voice not in self._taken_over:
            self._taken_over.add(sound.voice)
            yield Onset(*astuple(rest))
        if type(sound) is not Onset:
            yield rest
        if type(sound) is Detection:
            self._taken_over.remove(sound.voice)
