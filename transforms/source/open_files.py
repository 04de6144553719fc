"""Files that stay open from one task to the next, since the next is usually further on in the same file."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class RecentlyUsed(threading.local, Generic[T]):
    """The most recently used few, kept apart for each thread because a decoder cannot be shared."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, open_new: Callable[[], T]) -> T:
        """The one with this key, which is opened if it is not kept."""
        if key not in self._open:
            if len(self._open) == self._limit:
                self._open.popitem(last=False)
            self._open[key] = open_new()
        self._open.move_to_end(key)
        return self._open[key]

    def forget(self, key: Hashable) -> None:
        """Drop one whose state can no longer be trusted."""
        self._open.pop(key, None)


class Shelf(Generic[T]):
    """One kind of thing that a step keeps open, and how many of them. It holds nothing itself."""

    def __init__(self, limit: int) -> None:
        self.limit = limit


class OpenFiles:
    """All that one step keeps open. The step makes it when it is set up, and closes it when it is torn down."""

    def __init__(self) -> None:
        self._shelves: dict[Shelf[Any], RecentlyUsed[Any]] = {}

    def on(self, shelf: Shelf[T]) -> RecentlyUsed[T]:
        """What this step has open of one kind."""
        if shelf not in self._shelves:
            self._shelves[shelf] = RecentlyUsed(shelf.limit)
        return self._shelves[shelf]

    def close(self) -> None:
        """Let go of everything. Files are opened again when they are next wanted."""
        self._shelves.clear()
