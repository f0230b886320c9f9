"""A labelled audio file."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

#: The label of calls that were timed but not named.
UNNAMED = "call"
#: Labels, in any case, of sound that belongs to no class.
BACKGROUND = frozenset({"background", "noise", "other", "silence"})


class Call(NamedTuple):
    start_s: float
    end_s: float
    label: str
    band_hz: tuple[float, float] | None = None
    channel: int | None = None


class Recording(Struct, frozen=True):
    path: str
    labels: tuple[str, ...] = ()  # the classes that it holds
    # A class with no calls here is somewhere in the file. A call need not be of any class.
    calls: tuple[Call, ...] = ()

    @classmethod
    def of(cls, path: str, labels: Iterable[str], calls: Iterable[Call] = ()) -> Recording:
        in_order = sorted(set(calls), key=lambda call: call[:3])
        return cls(path, tuple(sorted(set(labels))), tuple(in_order))

    def calls_of(self, label: str) -> list[Call]:
        return [call for call in self.calls if call.label == label]
