"""Local worker processes behind Beam's in-memory runner.

That runner deals work out once, to threads. Its own multi-process mode listens on every interface and hangs when a
worker dies. So its threads hand each call to a pool of processes, which also evens out the load.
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
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from robobake.schemas.errors import RobobakeError

T = TypeVar("T")

_CONTEXT = multiprocessing.get_context("forkserver")
_pools: dict[str | None, "_Pool"] = {}


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def warm_up() -> None:
    """Let the workers' imports run while this process is busy with its own."""
    _CONTEXT.set_forkserver_preload(["robobake.transforms.publishing"])
    multiprocessing.forkserver.ensure_running()


def call(pool: str | None, function: Callable[..., T], *arguments: Any) -> T:
    """Run a function in the named pool; on a cluster's worker, where there is none, run it here."""
    return _pools[pool].call(function, *arguments) if pool in _pools else function(*arguments)


@contextlib.contextmanager
def local_pool(workers: int) -> Iterator[str]:
    """Start a pool, and yield its name."""
    warm_up()
    pool = _pools[name := uuid.uuid4().hex] = _Pool(workers)
    try:
        yield name
    except BaseException as error:
        pool.fail(error)  # stays in place, so that Beam's other threads find it stopped
        raise
    else:
        del _pools[name]
    finally:
        pool.close()


class _Pool:
    def __init__(self, workers: int) -> None:
        watched, self._lifeline = _CONTEXT.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(workers, _CONTEXT, _start_worker, (watched,))
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            if self._failure is None:
                return self._executor.submit(function, *arguments).result()
        except BrokenProcessPool:
            message = (
                "A worker died, perhaps for lack of memory. Run the command again to resume, with fewer --workers."
            )
            self.fail(RobobakeError(message, "storage"))
        except Exception as error:
            self.fail(error)
        assert self._failure is not None
        raise self._failure

    def fail(self, error: BaseException) -> None:
        with self._lock:
            self._failure = self._failure or error
            self._lifeline.close()

    def close(self) -> None:
        self._executor.shutdown()


def _start_worker(watched: Connection) -> None:
    def exit_with_driver() -> None:
        watched.poll(None)  # the pipe closes when the driver stops the pool, or is killed
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_driver, daemon=True).start()
    gc.freeze()
    gc.set_threshold(100_000)  # samples are many small objects, with no cycles among them
