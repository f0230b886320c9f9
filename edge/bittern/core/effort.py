"""Accounts for every sample of a stream, as listening or as a gap with its cause."""

from bittern.events import Effort, Event


class Ledger:
    def __init__(self) -> None:
        self._start = 0
        self._gap: str | None = None

    def mark(self, position: int, gap: str | None, events: list[Event]) -> None:
        """From here on, this holds. It may reach back as far as the last change."""
        if gap != self._gap:
            self.report(position, events)
            self._start, self._gap = max(self._start, position), gap

    def report(self, position: int, events: list[Event]) -> None:
        if position > self._start:
            events.append(Effort(self._start, position, self._gap))
