"""Making several requests at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_this_thread = threading.local()


class RequestThreads(ThreadPoolExecutor):
    """A pool whose requests stop waiting for a store when it is cancelled, or left by an error or Ctrl-C.

    A plain pool would hold its caller until the outage has ended.
    """

    def __init__(self, at_once: int) -> None:
        self._abandoned = threading.Event()
        super().__init__(at_once, initializer=setattr, initargs=(_this_thread, "abandoned", self._abandoned))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancelling also ends the waits of the requests that have begun."""
        if cancel_futures:
            self._abandoned.set()
        super().shutdown(wait, cancel_futures=cancel_futures)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is not None)


def abandonment() -> threading.Event:
    """What is set when nobody wants this thread's results any more."""
    return getattr(_this_thread, "abandoned", None) or threading.Event()


def in_threads(action: Callable[[T], R], items: Sequence[T], at_once: int) -> list[R]:
    """The results, in order. The first error to happen is raised."""
    if len(items) == 1:
        return [action(items[0])]
    with RequestThreads(at_once) as threads:
        futures = [threads.submit(action, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
