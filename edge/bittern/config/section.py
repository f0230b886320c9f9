"""What every section of the settings is made of.

A field's `Annotated` metadata parses its text. A field named for its unit is typed without the
suffix where the user writes the unit: `before_s` is `before: 3s`. The reader inspects these
types as it runs, so their aliases are plain assignments and not `type` statements.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar

from msgspec import Struct

from bittern.config.values import DECIBELS, HERTZ, SECONDS, SHARE, Number, yes_or_no

# The keys that lead from a section to a mistake, and a sentence about it.
type Problem = tuple[tuple[str | int, ...], str]

Frequency = Annotated[float, Number(0, 1e6, HERTZ)]
Decibels = Annotated[float, Number(0, 200, DECIBELS)]
Share = Annotated[float, Number(0, 1, SHARE)]
Channel = Annotated[int, Number(1, 32, whole=True)]
Baud = Annotated[int, Number(300, 1e6, whole=True)]
Switch = Annotated[bool, yes_or_no]
Wait = Annotated[float, Number(0, 60, SECONDS)]
Period = Annotated[float, Number(0, 366 * 86400, SECONDS)]


class Section(Struct, frozen=True, kw_only=True):
    #: The key that a bare value stands for: `send: base` is `send: {to: base}`.
    shorthand: ClassVar[str | None] = None

    def problems(self) -> Iterator[Problem]:
        """Mistakes that no single value shows."""
        return iter(())
