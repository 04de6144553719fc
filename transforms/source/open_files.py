"""Files that stay open from one unit of work to the next, since the next is usually further on in the same file."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class RecentlyUsed(threading.local, Generic[T]):
    """The most recently used few, kept apart for each thread because a decoder cannot be shared."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, open_new: Callable[[], T]) -> T:
        if key not in self._open:
            if len(self._open) == self._limit:
                self._open.popitem(last=False)
            self._open[key] = open_new()
        self._open.move_to_end(key)
        return self._open[key]

    def forget(self, key: Hashable) -> None:
        self._open.pop(key, None)
