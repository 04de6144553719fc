"""Local worker processes behind Beam's in-memory runner.

That runner deals work out only once, to threads. Its own multi-process mode listens on every interface, and hangs when
a worker dies. So it runs with one thread, which hands every task to a pool of processes.
"""

import contextlib
import gc
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from robobake.schemas.errors import (
    EnvironmentalError,
)

T = TypeVar("T")

_CONTEXT = multiprocessing.get_context("forkserver")
_pools: dict[str | None, "Pool"] = {}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def warm_up() -> None:
    """Let the workers' imports run while this process is busy with its own."""
    _CONTEXT.set_forkserver_preload(["robobake.transforms.preload"])
    multiprocessing.forkserver.ensure_running()


def find_pool(name: str | None) -> "Pool | None":
    """None on a cluster's worker, which does its work itself."""
    return _pools.get(name)


@contextlib.contextmanager
def local_pool(workers: int) -> Iterator["Pool"]:
    warm_up()
    pool = Pool(workers)
    _pools[pool.name] = pool
    try:
        yield pool
    except BaseException as error:
        pool.stop(error)  # and stays listed, so that no straggling task takes this for a cluster's worker
        raise
    else:
        del _pools[pool.name]
    finally:
        pool.close()


class Pool:
    """Processes that all stop at the first failure, and when the driver dies."""

    def __init__(self, workers: int) -> None:
        self.name = uuid.uuid4().hex
        watched, self._lifeline = _CONTEXT.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(workers, _CONTEXT, _start_worker, (watched,))
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Start a call. Returns a function that waits for its result."""
        with self._first_failure():
            future = self._executor.submit(_run_task, function, *arguments)
        future.add_done_callback(self._stop_on_failure)

        def result() -> T:
            with self._first_failure():
                return future.result()

        return result

    def stop(self, error: BaseException) -> None:
        if isinstance(error, BrokenProcessPool):
            message = (
                "A worker died, perhaps for lack of memory. Run the command again to resume, with fewer --workers."
            )
            error = EnvironmentalError(message)
        with self._lock:
            self._failure = self._failure or error
            self._lifeline.close()

    def close(self) -> None:
        self._executor.shutdown()

    def _stop_on_failure(self, future: Future[Any]) -> None:
        if error := future.exception():
            self.stop(error)

    @contextlib.contextmanager
    def _first_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.stop(error)
            if self._failure is error:
                raise
            raise self._failure or error from None


def _start_worker(watched: Connection) -> None:
    def exit_with_driver() -> None:
        watched.poll(None)  # the pipe closes when the driver stops the pool, or is killed
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_driver, daemon=True).start()
    gc.set_threshold(100_000)  # samples are many small objects, with no cycles among them


def _run_task(function: Callable[..., T], *arguments: Any) -> T:
    result = function(*arguments)
    gc.collect()  # a parquet footer is one cycle of a few objects, which holds many megabytes
    return result
