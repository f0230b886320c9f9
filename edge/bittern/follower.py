"""Runs the whole station behind its reflexes, so that a detector's action never waits for a model.

Both get the same inputs, and the core is a function of those, so both fire at the same samples.
"""

import queue
import threading
import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from bittern.core.load import LoadWatch
from bittern.core.station import Station
from bittern.events import Audio, Gap, Input, Shedding, Vitals
from bittern.runner import Output, run

_MOST_WAITING_INPUTS = 400  # about 20 s, which shedding keeps it far from


class Follower:
    def __init__(self, station: Station, outputs: Sequence[Output]) -> None:
        self._queue: queue.Queue[tuple[Input, float] | None] = queue.Queue(_MOST_WAITING_INPUTS)
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(station, outputs), daemon=True)
        self._thread.start()

    def behind(self, source: Iterable[Input]) -> Iterator[Input]:
        """The source's inputs. The follower gets each once the caller has dealt with it."""
        for item in source:
            yield item
            if self._failure:
                raise self._failure
            self._queue.put((item, time.monotonic()))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self, station: Station, outputs: Sequence[Output]) -> None:
        waiting = iter(self._queue.get, None)
        try:
            run(self._inputs(waiting), station, outputs)
        except BaseException as error:  # noqa: BLE001 (raised again in the leading thread)
            self._failure = error
            for _ in waiting:
                pass

    @staticmethod
    def _inputs(waiting: Iterable[tuple[Input, float]]) -> Iterator[Input]:
        load, position = LoadWatch(), 0
        for item, queued_s in waiting:
            lag_s = time.monotonic() - queued_s
            match item:
                case Audio(samples):
                    yield from load.update(lag_s, position)
                    position += len(samples)
                case Gap(length):
                    position += length
                case Vitals():
                    item = replace(item, lag_s=round(item.lag_s + lag_s, 2))
                case Shedding():
                    continue  # The source cannot see the queue, and would overrule the watch on it.
            yield item
