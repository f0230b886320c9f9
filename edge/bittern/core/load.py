"""Decides when a station is so far behind that its classifiers must skip windows."""

from collections.abc import Iterator

from bittern.events import Notice, Shedding

_SHED_ABOVE_S, _SHED_UNTIL_S = 5, 1


class LoadWatch:
    def __init__(self) -> None:
        self._shedding = False

    def update(self, lag_s: float, sample: int) -> Iterator[Shedding | Notice]:
        if self._shedding != (lag_s > (_SHED_UNTIL_S if self._shedding else _SHED_ABOVE_S)):
            self._shedding = not self._shedding
            yield Shedding(self._shedding)
            news = "is behind, so classifiers skip windows" if self._shedding else "has caught up"
            yield Notice(sample, "load", f"The station {news}.")
