"""Which rows of the episode table a reader serves, and the numbers of their samples."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from robobake.schemas.errors import RobobakeError

logger = logging.getLogger(__name__)


def choose_rows(table: pa.Table, asked: Sequence[int] | None, main_split: str) -> list[int]:
    """The rows of the episodes that are asked for, by default those of the main split.

    Another split is served only by itself, since LeRobot asks for every episode that `exclude_episodes` leaves. And a
    repeat goes wherever its episode's first row does, so that no episode is on both sides of `eval_split`.
    """
    first_rows = table["repeat_of"].to_numpy()
    is_main = table["split"].to_numpy() == main_split
    has_samples = table["length"].to_numpy() > 0
    is_asked = is_main if asked is None else np.isin(first_rows, asked)
    is_chosen = is_asked & has_samples
    if (is_chosen & is_main).any():
        held_out = np.count_nonzero(is_chosen & ~is_main)
        if held_out:
            logger.warning("Leaving out %d episodes that are not in the split %r.", held_out, main_split)
        is_chosen &= is_main
    if not is_chosen.any():
        raise RobobakeError(
            "The build has no samples of the episodes that were asked for. Name others, or hold fewer out."
        )
    rows: list[int] = np.flatnonzero(is_chosen).tolist()
    return rows


class Positions(Mapping[int, int]):
    """From a sample's number in the whole table to its position among those of the chosen rows, and back.

    It holds two numbers for each row, where a `dict` would hold two for each sample.
    """

    def __init__(self, table: pa.Table, rows: Sequence[int]) -> None:
        self._first_numbers = table["dataset_from_index"].to_numpy()[rows]
        self._edges = np.concatenate([[0], np.cumsum(table["length"].to_numpy()[rows])])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def __iter__(self) -> Iterator[int]:
        for first, length in zip(self._first_numbers.tolist(), np.diff(self._edges).tolist()):
            yield from range(first, first + length)

    def __getitem__(self, number: int) -> int:
        chosen = int(self._first_numbers.searchsorted(number, side="right")) - 1
        position = self._edges[chosen] + number - self._first_numbers[chosen]
        if chosen < 0 or position >= self._edges[chosen + 1]:
            raise KeyError(number)
        return int(position)

    def locate(self, position: int) -> tuple[int, int, int]:
        """Which of the chosen rows has it, which of that row's samples it is, and its number in the whole table."""
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no sample {position} among {len(self)}.")
        position %= len(self)
        chosen = int(self._edges.searchsorted(position, side="right")) - 1
        sample = int(position - self._edges[chosen])
        return chosen, sample, int(self._first_numbers[chosen]) + sample
