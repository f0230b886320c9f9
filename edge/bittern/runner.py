"""The one loop, for a microphone and for files alike: source -> core -> outputs."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from bittern.core.station import Station
from bittern.events import Event, Input


class Output(Protocol):
    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        """Acts on the events that concern it, and says what it did, for the outputs after it."""
        ...


def run(source: Iterable[Input], station: Station, outputs: Sequence[Output]) -> None:
    for item in source:
        events = station.feed(item)
        for output in outputs:
            events += output.handle(events)
