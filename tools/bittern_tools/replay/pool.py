"""Workers whose results come back in order, with a bounded number of files in hand."""

import ctypes
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from pathlib import Path

from bittern.errors import AudioError, BitternError
from bittern.setup import Setup
from bittern_tools.replay.worker import Outcome, Shared, Unit, start_worker

# Enough that a long file does not idle the other workers, and few enough that a file is still in
# the page cache between being hashed and being analysed.
_UNITS_AHEAD_PER_WORKER = 4
_PROGRESS_INTERVAL_S = 0.1


class Pool:
    def __init__(
        self, workers: int, setup: Setup, folder: Path, show_bytes_done: Callable[[float], None]
    ) -> None:
        # Forking a process that has threads and an open database is not safe.
        context = multiprocessing.get_context("spawn")
        self._shared = Shared(
            setup, folder, context.RawValue(ctypes.c_double), context.RawValue(ctypes.c_bool)
        )
        self._show_bytes_done = show_bytes_done
        self._ahead = _UNITS_AHEAD_PER_WORKER * workers
        self._executor: Executor
        if workers == 1:
            self._executor = ThreadPoolExecutor(1, "replay", start_worker, (self._shared,))
        else:
            self._executor = ProcessPoolExecutor(workers, context, start_worker, (self._shared,))

    def close(self) -> None:
        self._shared.stopping.value = True
        self._executor.shutdown(cancel_futures=True)

    def map(
        self, work: Callable[[Unit], Outcome], units: Iterable[Unit]
    ) -> Iterator[tuple[Unit, Outcome | AudioError]]:
        in_hand: deque[tuple[Unit, Future[Outcome]]] = deque()
        try:
            for unit in units:
                in_hand.append((unit, self._executor.submit(work, unit)))
                if len(in_hand) >= self._ahead:
                    yield self._await(*in_hand.popleft())
            while in_hand:
                yield self._await(*in_hand.popleft())
        except BrokenExecutor:
            raise BitternError(
                "A worker was killed, perhaps for lack of memory; "
                "run the same command with fewer --jobs to go on from here."
            ) from None

    def _await(self, unit: Unit, future: Future[Outcome]) -> tuple[Unit, Outcome | AudioError]:
        done = False
        while not done:
            done = bool(wait([future], _PROGRESS_INTERVAL_S).done)
            self._show_bytes_done(self._shared.bytes_done.value)
        try:
            return unit, future.result()
        except AudioError as error:
            return unit, error
