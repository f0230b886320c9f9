"""Workers whose results come back in order, with a bounded amount of work in hand."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import partial
from typing import Any

from bittern.errors import AudioError, BitternError
from bittern.events import Input
from bittern.sources.file import AudioFile
from bittern.sources.folders import size_bytes as file_bytes
from bittern_tools import console

#: Takes what every worker was given, and one item.
type Work[Item, Result] = Callable[[Any, Item], Result]

# A worker takes about as long to start as to analyse this much.
_BYTES_WORTH_A_WORKER = 40e6
# Handing over a task costs as much as analysing a few seconds, so short files go together.
_BYTES_WORTH_A_TASK = 4e6
_MOST_ITEMS_IN_A_TASK = 64
# Enough that a long file does not idle the other workers, and few enough that a file is still in
# the page cache between being hashed and being analysed.
_TASKS_AHEAD_PER_WORKER = 3
_PROGRESS_INTERVAL_S = 0.1

_worker = threading.local()


class StoppedError(Exception):
    """The batch has been given up."""


def advance(done_bytes: float) -> None:
    """For long work to call as it goes. On a cluster it does nothing."""
    if hasattr(_worker, "stopping"):
        if _worker.stopping.value:
            raise StoppedError
        # Only a progress bar reads this, so it has no lock: a lost update does no harm.
        _worker.done_bytes.value += done_bytes


def advancing(file: AudioFile) -> Iterator[Input]:
    """A file's inputs, for work that is as large as the file."""
    frame_bytes, done = file_bytes(file.path) / max(1, file.frames), 0
    for item in file:
        yield item
        advance((file.position - done) * frame_bytes)
        done = file.position


def attempt_each[Item, Result](
    work: Work[Item, Result], context: object, items: list[Item]
) -> list[Result | AudioError]:
    results: list[Result | AudioError] = []
    for item in items:
        try:
            results.append(work(context, item))
        except AudioError as error:
            results.append(error)
    return results


class Pool:
    def __init__(
        self,
        submit: Callable[[Work[Any, Any], list[Any]], Future[list[Any]]],
        workers: Callable[[], int],
        while_waiting: Callable[[], None],
    ) -> None:
        self._submit, self._workers, self._while_waiting = submit, workers, while_waiting

    def map[Item, Result](
        self, work: Work[Item, Result], items: Iterable[Item], size_bytes: Callable[[Item], int]
    ) -> Iterator[tuple[Item, Result | AudioError]]:
        in_hand: deque[tuple[list[Item], Future[list[Any]]]] = deque()
        for task in _tasks(items, size_bytes):
            in_hand.append((task, self._submit(work, task)))
            if len(in_hand) >= _TASKS_AHEAD_PER_WORKER * self._workers():
                yield from self._await(*in_hand.popleft())
        while in_hand:
            yield from self._await(*in_hand.popleft())

    def _await[Item](
        self, task: list[Item], future: Future[list[Any]]
    ) -> Iterator[tuple[Item, Any]]:
        done = False
        while not done:
            done = bool(wait([future], _PROGRESS_INTERVAL_S).done)
            self._while_waiting()
        return zip(task, future.result(), strict=True)


def _tasks[Item](items: Iterable[Item], size_bytes: Callable[[Item], int]) -> Iterator[list[Item]]:
    task, total_bytes = list[Item](), 0
    for item in items:
        task.append(item)
        total_bytes += size_bytes(item)
        if total_bytes >= _BYTES_WORTH_A_TASK or len(task) == _MOST_ITEMS_IN_A_TASK:
            yield task
            task, total_bytes = [], 0
    if task:
        yield task


def usual_jobs(total_bytes: float) -> int:
    return min(os.process_cpu_count() or 1, 1 + int(total_bytes / _BYTES_WORTH_A_WORKER))


@contextmanager
def local_pool(
    jobs: int, context: object, show_done_bytes: Callable[[float], None]
) -> Iterator[Pool]:
    # Forking a process that has threads and an open database is not safe.
    spawn = multiprocessing.get_context("spawn")
    done_bytes, stopping = spawn.RawValue(ctypes.c_double), spawn.RawValue(ctypes.c_bool)
    given = context, done_bytes, stopping
    executor: Executor
    if jobs == 1:
        executor = ThreadPoolExecutor(1, "worker", _start_worker, given)
    else:
        executor = ProcessPoolExecutor(jobs, spawn, _start_worker, given)
    try:
        yield Pool(
            partial(_submit, executor), lambda: jobs, lambda: show_done_bytes(done_bytes.value)
        )
    except BrokenExecutor:
        raise BitternError(
            "A worker was killed, perhaps for lack of memory; "
            "run the same command with fewer --jobs."
        ) from None
    finally:
        stopping.value = True
        executor.shutdown(cancel_futures=True)


@contextmanager
def in_parallel[Item, Result](
    title: str,
    work: Work[Item, Result],
    context: object,
    items: Sequence[Item],
    size_bytes: Callable[[Item], int],
    jobs: int | None = None,
    beside_results: bool = False,
) -> Iterator[Iterator[tuple[Item, Result | AudioError]]]:
    """Each item with its result, on as many cores as the work is worth, under a progress bar.
    Work that is not a file's gives as its size that of a file which would take as long to replay.
    """
    total_bytes = max(1, sum(map(size_bytes, items)))
    jobs = max(1, min(jobs or usual_jobs(total_bytes), len(items)))
    with (
        console.progress(title, beside_results) as show_share,
        local_pool(jobs, context, lambda done: show_share(min(1, done / total_bytes))) as pool,
    ):
        yield pool.map(work, items, size_bytes)


def _submit(executor: Executor, work: Work[Any, Any], task: list[Any]) -> Future[list[Any]]:
    """A worker that this starts inherits a deafness to Ctrl-C. The parent says when to stop."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return executor.submit(_run_task, work, task)
    except BrokenPipeError as error:
        raise BrokenExecutor from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(context: object, done_bytes: ctypes.c_double, stopping: ctypes.c_bool) -> None:
    _worker.context, _worker.done_bytes, _worker.stopping = context, done_bytes, stopping
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_die_with, args=[parent], daemon=True).start()


def _run_task[Item, Result](
    work: Work[Item, Result], task: list[Item]
) -> list[Result | AudioError]:
    return attempt_each(work, _worker.context, task)


def _die_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A killed parent would otherwise leave its workers waiting for ever."""
    parent.join()
    os._exit(1)
