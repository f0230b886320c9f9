"""A Dask cluster as a pool. Its workers share this machine's files, under the same paths."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import distributed
from distributed.comm import CommClosedError, resolve_address

from bittern import __version__
from bittern.errors import BitternError, first_line
from bittern_tools import console
from bittern_tools.pool import Pool, Work, attempt_each

_CONNECT_S = 10
_RECOUNT_S = 5


class _Context(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands a plugin to every worker, even one that joins late or is restarted."""

    def __init__(self, context: object) -> None:
        self._pickled = pickle.dumps(context)
        self._by_thread: dict[int, object] = {}

    def of_this_thread(self) -> object:
        """A model serves one thread at a time."""
        if (thread := threading.get_ident()) not in self._by_thread:
            self._by_thread[thread] = pickle.loads(self._pickled)
        return self._by_thread[thread]


def _run_task(
    plugin: str, version: str, shared: Path, work: Work[Any, Any], task: list[Any]
) -> list[Any]:
    worker = distributed.get_worker()
    if version != __version__:
        raise BitternError(f"The worker {worker.name} has Bittern {__version__}, not {version}.")
    if not shared.is_dir():
        raise BitternError(
            f"The worker {worker.name} cannot see {shared}; every worker needs the audio and the "
            "output folder under the same paths as this machine."
        )
    return attempt_each(work, worker.plugins[plugin].of_this_thread(), task)


class _Threads:
    """How many the cluster has now, since it may grow while it works."""

    def __init__(self, client: distributed.Client) -> None:
        self._client, self._count, self._due_s = client, -1, 0.0

    def __call__(self) -> int:
        if time.monotonic() >= self._due_s:
            before, self._count = self._count, sum(self._client.nthreads().values())
            self._due_s = time.monotonic() + _RECOUNT_S
            if before and not self._count:
                console.note("The cluster has no workers; waiting for one.")
        return max(1, self._count)


def _connect(address: str) -> distributed.Client:
    logging.disable()  # Dask remarks on every worker that it loses.
    try:
        resolve_address(address)  # A client that is given a bad one hangs when it is collected.
        return distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise BitternError(
            f"There is no Dask scheduler at '{address}': {first_line(error)}."
        ) from None


@contextmanager
def cluster_pool(
    address: str, context: object, shared: Path, while_waiting: Callable[[], None]
) -> Iterator[Pool]:
    """`shared` is a folder, made for this run, that every worker must see."""
    plugin, again = f"bittern-{uuid.uuid4()}", "run the same command to go on from here."
    with _connect(address) as client:
        try:
            client.register_plugin(_Context(context), name=plugin)
        except (ImportError, RuntimeError) as error:
            raise BitternError(
                f"The scheduler and every worker need Bittern installed: {first_line(error)}."
            ) from None
        executor, threads = client.get_executor(pure=False), _Threads(client)

        def watch() -> None:
            threads()
            while_waiting()

        try:
            yield Pool(
                lambda *task: executor.submit(_run_task, plugin, __version__, shared, *task),
                threads,
                watch,
            )
        except distributed.KilledWorker:
            raise BitternError(f"Workers keep dying; give them more memory, and {again}") from None
        except CancelledError, CommClosedError, distributed.client.ClosedClientError:
            raise BitternError(f"The cluster has gone; {again}") from None
        finally:
            with suppress(Exception):  # A cluster that has gone needs no tidying.
                executor.shutdown(wait=False)
                client.unregister_worker_plugin(plugin)
