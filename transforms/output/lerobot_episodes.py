"""The episode table of `meta/`, which numbers the samples for LeRobot. An epoch of LeRobot's takes each number once.

So a mixture's shares become repeats: after one row for each episode, the table lists some of them again.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct

from robobake.schemas.lerobot import EPISODE_COLUMNS
from robobake.schemas.manifest import Manifest, Split
from robobake.schemas.mixture import MixtureManifest

_MOST_ROWS = 1_000_000  # that gaps or repeats may bring the table to
_LONGEST_EPOCH = 100_000_000  # that repeats may bring about; LeRobot's shuffle takes 8 bytes for each sample
# LeRobot holds out the last rows of each task. Under a task of their own, repeats do not count towards any other's.
_REPEAT_TASKS = ["(a repeat)"]


class _Row(Struct, gc=False):
    dataset: str
    split: str
    source_episode_index: int
    tasks: list[str]
    length: int
    repeat_of: int | None = None


def episodes_of_build(manifest: Manifest) -> pa.Table:
    """An episode keeps its number, so that LeRobot's options name the same episodes as they do in the source."""
    rows = _rows("", manifest)
    highest = rows[-1].source_episode_index
    if highest >= _MOST_ROWS:
        return _table(rows)
    numbered = [_Row("", "", episode, [], 0) for episode in range(highest + 1)]
    for row in rows:
        numbered[row.source_episode_index] = row
    return _table(numbered)


def episodes_of_mixture(manifest: MixtureManifest, builds: Mapping[str, Manifest]) -> pa.Table:
    """The datasets one after the other, and then the repeats that give each its share of the main split."""
    split = manifest.main_split
    drawn = [(builds[dataset.name].splits[split], dataset.share) for dataset in manifest.datasets if dataset.share]
    epoch = _epoch_length(drawn)
    rows: list[_Row] = []
    repeats = []
    for dataset in manifest.datasets:
        first_row = len(rows)
        rows += _rows(dataset.name, builds[dataset.name])
        weighted = [number for number in range(first_row, len(rows)) if rows[number].split == split]
        wanted = max(1, round(dataset.share * epoch)) if dataset.share else 0
        repeats += _weigh(rows, weighted, wanted)
    return _table(rows + repeats)


def _rows(dataset: str, manifest: Manifest) -> list[_Row]:
    """One for each episode that has samples, in the source's order."""
    splits = {episode: name for name, split in manifest.splits.items() for episode in split.episodes}
    rows = []
    for episode, samples in sorted(manifest.episode_samples.items()):
        task = manifest.episode_tasks.get(episode)
        tasks = [] if task is None else [manifest.tasks[task]]
        rows.append(_Row(dataset, splits[episode], episode, tasks, samples))
    return rows


def _epoch_length(drawn: Sequence[tuple[Split, float]]) -> float:
    """The shortest that has the shares and every sample, as far as the limits allow."""
    with_every_sample = max(split.samples / share for split, share in drawn)
    rows_per_sample = sum(share * len(split.episodes) / split.samples for split, share in drawn)
    limit = min(_LONGEST_EPOCH, _MOST_ROWS / rows_per_sample)
    all_samples = sum(split.samples for split, _ in drawn)
    return min(with_every_sample, max(limit, all_samples))


def _weigh(rows: list[_Row], numbers: Sequence[int], wanted: int) -> list[_Row]:
    """Go round the rows with these numbers for `wanted` samples, and return the rounds after the first.

    They are taken in a random order, so that a round that is cut short favours no task.
    """
    order: list[int] = np.random.default_rng(0).permutation(numbers).tolist()
    for number in order:
        rows[number].length = min(rows[number].length, wanted)
        wanted -= rows[number].length
    repeats: list[_Row] = []
    while wanted:
        number = order[len(repeats) % len(order)]
        row = rows[number]
        length = min(row.length, wanted)
        repeats.append(_Row(row.dataset, row.split, row.source_episode_index, _REPEAT_TASKS, length, number))
        wanted -= length
    return repeats


def _table(rows: Sequence[_Row]) -> pa.Table:
    lengths = np.array([row.length for row in rows])
    ends = np.cumsum(lengths)
    columns = {
        "episode_index": np.arange(len(rows)),
        "tasks": [row.tasks for row in rows],
        "length": lengths,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
        "dataset": [row.dataset for row in rows],
        "split": [row.split for row in rows],
        "source_episode_index": [row.source_episode_index for row in rows],
        "repeat_of": [number if row.repeat_of is None else row.repeat_of for number, row in enumerate(rows)],
    }
    return pa.table(columns, EPISODE_COLUMNS)
