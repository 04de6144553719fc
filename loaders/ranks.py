"""Which of how many ranks this process is."""

import os
from typing import Any

import torch

from robobake.schemas.errors import RobobakeError


class Ranks:
    """What the caller gave, or else the process group's numbers, or else those that `torchrun` sets.

    They are looked up at each use, since a script may make its group after its dataset.
    """

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank = rank
        self._world_size = world_size
        self._group_of_parent: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_group_of_parent": self._group()}  # a spawned worker is in no group

    @property
    def world_size(self) -> int:
        """The number of ranks."""
        if self._world_size is not None:
            return self._world_size
        group = self._group()
        if group:
            return group[1]
        if "WORLD_SIZE" not in os.environ and self._rank is None and _from_environment("RANK"):
            raise RobobakeError("RANK is set, but not WORLD_SIZE. Set both, or give `rank` and `world_size`.")
        return _from_environment("WORLD_SIZE") or 1

    @property
    def rank(self) -> int:
        """This one's number."""
        if self._rank is not None:
            return self._rank
        if self.world_size == 1:
            return 0
        group = self._group()
        rank = group[0] if group else _from_environment("RANK")
        if rank is None:
            raise RobobakeError(
                f"There are {self.world_size} ranks, and nothing says which this is. "
                "Give `rank`, set RANK, or make the process group before the loop."
            )
        return rank

    @property
    def process(self) -> int:
        """A number that differs between ranks, even where each is told that it is the only one."""
        group = self._group()
        return group[0] if group else _from_environment("RANK") or 0

    @property
    def is_launched(self) -> bool:
        """Whether `process` is final."""
        return self._group() is not None or "RANK" in os.environ

    def _group(self) -> tuple[int, int] | None:
        """The rank, and the world size."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._group_of_parent


def _from_environment(name: str) -> int | None:
    text = os.environ.get(name)
    if text is None:
        return None
    if not text.isdecimal():
        raise RobobakeError(f"{name} is {text!r}. Set it to a whole number, or give `rank` and `world_size`.")
    return int(text)
