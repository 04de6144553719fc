"""Dealing a build's samples, or one epoch of a mixture's, into files."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from robobake.loaders.contents import contents_of
from robobake.loaders.numbering import Numbering
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.manifest import Shard
from robobake.transforms.export.job import ExportJob, digest_of_samples

FILE_BYTES = 128 << 20  # of the shards, which also hold arrays and samples that give no row
_FINGERPRINT_IN_NAMES = 12

Run = tuple[Shard, range]  # consecutive samples


class FileTask(Struct, frozen=True):
    """One parquet file to write. It has its share of every dataset."""

    path: str  # inside DEST
    number: int  # in its split
    runs: dict[str, list[Run]]  # by the dataset's folder

    @property
    def samples(self) -> int:
        """How many it reads."""
        return sum(map(_count_samples, self.runs.values()))


def plan_files(job: ExportJob) -> list[FileTask]:
    """Those of every split. They do not depend on the runner, so any run can go on with another's files."""
    manifest = BuildReader(job.source).any_manifest()
    if digest_of_samples(manifest) != job.source_digest:
        raise EnvironmentalError(f"{job.source} has changed since the export began. Run the command again.")
    tasks = []
    for split in manifest.splits:
        contents = contents_of(manifest, split, weights=None)
        runs_by_dataset: dict[str, list[Run]] = {dataset.folder: [] for dataset in contents.datasets}
        for taken in Numbering.of_epoch(contents).shard_runs():
            runs_by_dataset[contents.datasets[taken.dataset].folder] += [(taken.shard, run) for run in taken.runs]
        files = math.ceil(sum(map(count_bytes, runs_by_dataset.values())) / FILE_BYTES)
        shares = {folder: _cut(runs, files) for folder, runs in runs_by_dataset.items()}
        for number in range(files):
            # No two exports share a name, so a late task of one cannot replace a file of the other.
            path = f"{split}/rows-{number:06d}-{job.fingerprint[:_FINGERPRINT_IN_NAMES]}.parquet"
            tasks.append(FileTask(path, number, {folder: next(share) for folder, share in shares.items()}))
    return tasks


def count_bytes(runs: Sequence[Run]) -> float:
    """About how much of the shards they are."""
    return sum(shard.size * len(numbers) / shard.samples for shard, numbers in runs)


def _count_samples(runs: Sequence[Run]) -> int:
    return sum(len(numbers) for _, numbers in runs)


def _cut(runs: Sequence[Run], shares: int) -> Iterator[list[Run]]:
    """The same samples in the same order, in shares of one length, give or take a sample."""
    total = _count_samples(runs)
    edges = [total * number // shares for number in range(shares + 1)]
    remaining = list(reversed(runs))
    for start, stop in pairwise(edges):
        share = []
        wanted = stop - start
        while wanted:
            shard, numbers = remaining.pop()
            if len(numbers) > wanted:
                remaining.append((shard, numbers[wanted:]))
                numbers = numbers[:wanted]
            share.append((shard, numbers))
            wanted -= len(numbers)
        yield share
