"""Local worker processes behind Beam's in-memory runner.

That runner deals work out only once, to threads. Its own multi-process mode listens on every interface, and hangs when
a worker dies. So it runs with one thread, which hands every task to a pool of processes.
"""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from robobake.jobs.runners import worker
from robobake.schemas.errors import EnvironmentalError, RobobakeError

T = TypeVar("T")

_CONTEXT = multiprocessing.get_context("forkserver")


def available_cores() -> int:
    """Those that this process may use, within a container's quota."""
    import loky  # only for this count, and `--workers` makes it needless

    return int(loky.cpu_count())


def warm_up() -> None:
    """Let the workers' imports run while this process is busy with its own."""
    _CONTEXT.set_forkserver_preload(["robobake.jobs.runners.preload"])
    multiprocessing.forkserver.ensure_running()


@contextlib.contextmanager
def local_pool(workers: int) -> Iterator["Pool"]:
    """A pool whose processes have all ended when the block has."""
    warm_up()
    pool = Pool(workers)
    try:
        yield pool
    except BaseException as error:
        pool.stop(error)
        raise
    finally:
        pool.close()


class _ByValue:
    """Arrives as the value itself. A job may hold the user's own function, which `pickle` could only name."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # not needed before the first task, by when the workers have started

        return pickle.loads, (cloudpickle.dumps(self._value),)


class Pool:
    """Processes that stop at the first failure, and when the driver dies."""

    def __init__(self, workers: int) -> None:
        watched, self._lifeline = _CONTEXT.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(workers, _CONTEXT, worker.start, (watched,))
        self._unfinished: set[Future[Any]] = set()
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def submit(self, step: Callable[..., T], job: Any, task: Any) -> Callable[[], T | None]:
        """Start a task of a build. Returns a function that waits for its result."""
        return self.call(worker.run_step, step, _ByValue(job), task)

    def call(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """The same for any function."""
        with self._raising_first_failure():
            if self._failure:
                raise RuntimeError("the pool has stopped")
            future = self._executor.submit(function, *arguments)
        self._unfinished.add(future)
        future.add_done_callback(self._on_done)

        def result() -> T:
            with self._raising_first_failure():
                return future.result()

        return result

    def stop(self, error: BaseException) -> None:
        """After one of robobake's own errors the running tasks may finish, since the next run can use their work."""
        is_orderly = isinstance(error, RobobakeError)
        if isinstance(error, BrokenProcessPool):
            error = EnvironmentalError(
                "A worker died, perhaps for lack of memory. Run the command again to resume, with fewer --workers."
            )
        with self._lock:
            self._failure = self._failure or error
            if not is_orderly:
                self._lifeline.close()
            if self._lifeline.closed:
                return  # the executor fails what is left, and prints a traceback for a task that is cancelled meanwhile
        for future in self._unfinished.copy():
            future.cancel()

    def close(self) -> None:
        """Wait for the processes to end."""
        try:
            self._executor.shutdown()
        finally:
            with self._lock:
                self._lifeline.close()

    def _on_done(self, future: Future[Any]) -> None:
        self._unfinished.discard(future)
        error = None if future.cancelled() else future.exception()
        if error:
            self.stop(error)

    @contextlib.contextmanager
    def _raising_first_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._failure is None:
                self.stop(error)
            if self._failure is error:
                raise
            raise self._failure or error from None
