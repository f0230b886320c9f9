"""Events on their way from a worker to the log, in a file so that memory does not grow."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import msgspec

from bittern.core.station import Ears
from bittern.events import Effort, Event, Onset, Progress, Samples, Sound, Tally
from bittern.outputs.rows import TABLES, Logged

# A stretch is logged whole, so its calls need no rows while they are under way.
_SPOOLED = TABLES.keys() - {Onset, Progress}
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Logged]).decode


@contextmanager
def write_spool(path: Path) -> Iterator[BinaryIO]:
    """A cluster that loses a worker may do a task again while its first spool is being read."""
    partial = path.with_name(uuid4().hex)
    with partial.open("wb") as file:
        yield file
    partial.replace(path)


def read_spool(path: Path) -> Iterator[list[Any]]:
    """The batches, as they were written."""
    with path.open("rb") as file:
        yield from map(_decode, file)


class LogSpool:
    """An output that stands in for the log."""

    def __init__(self, file: BinaryIO, start: int, end: float) -> None:
        """Outside these samples, effort is a neighbouring stretch's."""
        self._file, self._start, self._end = file, start, end

    def handle(self, events: Sequence[Event]) -> Iterable[Event]:
        if logged := list(self._logged(events)):
            self._file.write(_encode(logged) + b"\n")
        return ()

    def _logged(self, events: Sequence[Event]) -> Iterator[Event]:
        for event in events:
            if type(event) is Effort:
                start, end = max(event.start, self._start), int(min(event.end, self._end))
                if start < end:
                    yield Effort(start, end, event.gap)
            elif type(event) in _SPOOLED:
                yield event


class SpoolingEars:
    """Listens, and writes down what each input brought."""

    def __init__(self, ears: Ears, file: BinaryIO) -> None:
        self._ears, self._file, self.lags = ears, file, ears.lags
        self._position = 0

    def feed(self, samples: Samples) -> Iterable[Sound]:
        self._position += len(samples)
        return self._spool(self._ears.feed(samples))

    def interrupt(self, resume_at: int) -> Iterable[Sound]:
        """Its batch ends with the gap."""
        gap, self._position = Effort(self._position, resume_at, "interrupted"), resume_at
        return self._spool([*self._ears.interrupt(resume_at), gap])

    def shed(self, shedding: bool) -> None:
        self._ears.shed(shedding)

    def tallies(self) -> Iterable[Tally]:
        return self._spool(self._ears.tallies())

    def _spool(self, heard: Iterable[Sound | Tally | Effort]) -> tuple[()]:
        self._file.write(_encode(list(heard)) + b"\n")
        return ()


class SpooledEars:
    """Given the same inputs again, repeats what `SpoolingEars` wrote down."""

    def __init__(self, ears: Ears, batches: Iterator[list[Any]]) -> None:
        self._batches, self.lags = batches, ears.lags

    def feed(self, samples: Samples) -> Iterable[Sound]:
        return next(self._batches)

    def interrupt(self, resume_at: int) -> Iterable[Sound]:
        return next(self._batches)[:-1]

    def shed(self, shedding: bool) -> None:
        """What was shed was never written down."""

    def tallies(self) -> Iterable[Tally]:
        return next(self._batches)
