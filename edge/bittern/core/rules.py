"""Which sounds fire a rule: counts, cooldowns and daily caps, and the sounds that bear witness."""

import math
from collections import defaultdict

from msgspec import Struct, field

from bittern.config import Rule, Selector, Witness
from bittern.core.almanac import Almanac
from bittern.events import Detection, Sound, StageKey, Voice

NS_PER_S = 1_000_000_000
_DAYS_REMEMBERED = 4  # since a clock can be stepped back


class RuleMemory(Struct):
    """What a rule remembers of earlier calls. It can be carried from one stream to the next."""

    cooling_until_ns: float = -math.inf
    # When each voice's last few matching calls ended.
    call_ends_ns: dict[Voice, list[int]] = {}
    firings_by_day: dict[str, int] = {}


class RuleClock(Struct, frozen=True):
    """Puts a stream on a time line that it shares with earlier ones."""

    origin_ns: int = 0
    # Changed in place.
    memories: defaultdict[StageKey, RuleMemory] = field(
        default_factory=lambda: defaultdict(RuleMemory)
    )


class Matcher:
    def __init__(self, selector: Selector) -> None:
        self._labels = frozenset(selector.labels)
        self._min_score = selector.min_score or -math.inf

    def matches(self, sound: Sound) -> bool:
        """Takes sounds of the selector's sources."""
        return (not self._labels or sound.label in self._labels) and sound.score >= self._min_score


class Testimony(Matcher):
    """What has been heard of a sound that speaks for or against a rule's calls."""

    def __init__(self, witness: Witness, sources: dict[str, int], rate_hz: int) -> None:
        """`sources` has how late the sounds of each can be."""
        super().__init__(witness)
        self.sources, self.lag = sources, max(sources.values(), default=0)
        self.within = round(witness.within_s * rate_hz)
        # A bare source means its other sounds, since every call would otherwise be its own witness.
        self._is_specific = bool(witness.labels or witness.min_score)
        self._ongoing: dict[Voice, Sound] = {}
        self._last_ended: Sound | None = None

    def observe(self, sound: Sound) -> None:
        """Takes every sound that matches, in order."""
        if type(sound) is not Detection:
            self._ongoing[sound.voice] = sound
            return
        self._ongoing.pop(sound.voice, None)
        last = self._last_ended
        if last is None or (sound.end, sound.score) > (last.end, last.score):
            self._last_ended = sound

    def since(self, sample: int, about: Voice) -> Sound | None:
        """The best-scoring sound that has been heard since then."""
        last = self._last_ended
        heard = [*self._ongoing.values(), *([last] if last and last.end > sample else [])]
        others = (sound for sound in heard if self._is_specific or sound.voice != about)
        return max(others, key=lambda sound: sound.score, default=None)


class RuleJudge:
    """Judges each call once, at the first of its events that meets the rule's condition."""

    def __init__(self, rule: Rule, almanac: Almanac, origin_ns: int, memory: RuleMemory) -> None:
        self._earlier_calls_needed = rule.when.count - 1
        self._within_ns = round((rule.when.within_s or 0) * NS_PER_S)
        self._cooldown_ns = round(rule.cooldown_s * NS_PER_S)
        self._daily_cap = rule.daily_cap
        self._almanac, self._origin_ns, self._memory = almanac, origin_ns, memory
        self._judged: set[Voice] = set()

    def fires(self, sound: Sound) -> bool:
        """Takes each onset and progress that the rule accepts, in order."""
        voice, memory = sound.voice, self._memory
        if voice in self._judged:
            return False

        now_ns = self._time_ns(sound.moment)
        earlier = sum(now_ns - end <= self._within_ns for end in memory.call_ends_ns.get(voice, ()))
        # An animal that calls without a break for the whole time is as sure as any count.
        unbroken = now_ns - self._time_ns(sound.start) >= self._within_ns
        if earlier < self._earlier_calls_needed and not unbroken:
            return False
        self._judged.add(voice)
        if now_ns < memory.cooling_until_ns or not self._count_toward_cap(sound):
            return False
        if self._cooldown_ns:
            memory.cooling_until_ns = now_ns + self._cooldown_ns
        return True

    def end(self, call: Detection) -> None:
        self._judged.discard(call.voice)
        if self._earlier_calls_needed:
            ends_ns = self._memory.call_ends_ns.setdefault(call.voice, [])
            ends_ns.append(self._time_ns(call.end))
            del ends_ns[: -self._earlier_calls_needed]

    def _count_toward_cap(self, sound: Sound) -> bool:
        if self._daily_cap is None:
            return True
        firings, day = self._memory.firings_by_day, self._almanac.day(sound.moment)
        if firings.get(day, 0) >= self._daily_cap:
            return False
        firings[day] = firings.get(day, 0) + 1
        if len(firings) > _DAYS_REMEMBERED:
            del firings[next(iter(firings))]
        return True

    def _time_ns(self, sample: int) -> int:
        return self._origin_ns + sample * NS_PER_S // self._almanac.rate_hz
