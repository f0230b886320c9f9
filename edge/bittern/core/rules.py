"""Trigger rules: which sounds fire them, and when."""

import math
from collections.abc import Sequence

from msgspec import Struct

from bittern.config import Rule
from bittern.events import Detection, Onset, Sound, Voice

_NS_PER_S = 1_000_000_000


class RuleMemory(Struct):
    """What a rule remembers of earlier calls. It can be carried from one stream to the next."""

    cooling_until_ns: float = -math.inf
    # When each voice's last few matching calls ended.
    call_ends_ns: dict[Voice, list[int]] = {}


class RuleClock(Struct, frozen=True):
    """Puts a stream on a time line that it shares with earlier ones."""

    origin_ns: int
    memories: Sequence[RuleMemory]  # one for each rule; changed in place

    @classmethod
    def fresh(cls, rules: Sequence[Rule], origin_ns: int = 0) -> "RuleClock":
        return cls(origin_ns, [RuleMemory() for _ in rules])


class RuleJudge:
    """Judges each call once, at the first of its events that meets the rule's condition."""

    def __init__(self, rule: Rule, rate_hz: int, origin_ns: int, memory: RuleMemory) -> None:
        self._source, self._labels = rule.when.source, frozenset(rule.when.labels)
        self._min_score = rule.when.min_score or -math.inf
        self._earlier_calls_needed = rule.when.count - 1
        self._within_ns = round((rule.when.within_s or 0) * _NS_PER_S)
        self._cooldown_ns = round(rule.cooldown_s * _NS_PER_S)
        self._rate_hz, self._origin_ns, self._memory = rate_hz, origin_ns, memory
        self._judged: set[Voice] = set()

    def matches(self, sound: Sound) -> bool:
        return (
            (self._source is None or sound.source == self._source)
            and (not self._labels or sound.label in self._labels)
            and sound.score >= self._min_score
        )

    def fires(self, sound: Sound) -> bool:
        """Takes every sound that matches, in order."""
        voice, memory = sound.voice, self._memory
        if isinstance(sound, Detection):
            self._judged.discard(voice)
            if self._earlier_calls_needed:
                ends_ns = memory.call_ends_ns.setdefault(voice, [])
                ends_ns.append(self._time_ns(sound.end))
                del ends_ns[: -self._earlier_calls_needed]
            return False
        if voice in self._judged:
            return False

        now_ns = self._time_ns(sound.start if isinstance(sound, Onset) else sound.end)
        earlier = sum(now_ns - end <= self._within_ns for end in memory.call_ends_ns.get(voice, ()))
        # An animal that calls without a break for the whole time is as sure as any count.
        unbroken = now_ns - self._time_ns(sound.start) >= self._within_ns
        if earlier < self._earlier_calls_needed and not unbroken:
            return False
        self._judged.add(voice)
        if now_ns < memory.cooling_until_ns:
            return False
        if self._cooldown_ns:
            memory.cooling_until_ns = now_ns + self._cooldown_ns
        return True

    def _time_ns(self, sample: int) -> int:
        return self._origin_ns + sample * _NS_PER_S // self._rate_hz


def judges(rules: Sequence[Rule], rate_hz: int, clock: RuleClock) -> list[RuleJudge]:
    return [
        RuleJudge(rule, rate_hz, clock.origin_ns, memory)
        for rule, memory in zip(rules, clock.memories, strict=True)
    ]
