"""The step that sorts pictures that are borrowed from a bucket.

Unless the shuffle is the same as before, a new shard borrows a few pictures from all over each old one, and each would
cost a request. So each old shard is read once, in whole ranges, and staged in the order of the new shards.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from robobake.schemas.hashing import hash63
from robobake.schemas.table import Records
from robobake.storage import LocalStore, Write
from robobake.transforms.job import Job
from robobake.transforms.output.encoded import EncodedFile
from robobake.transforms.output.scattered import Lender, ScatteredRead
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import is_finished, is_spoilt
from robobake.transforms.shards.reuse import lenders_of
from robobake.transforms.shards.segments import GatheredPictures, ShardSegment
from robobake.transforms.shards.work import EncodeTask
from robobake.transforms.source.open_files import OpenFiles

_STRETCH_BYTES = 320_000_000  # of a lender, for one task; more than a usual shard has
_MOST_BYTES_READ_PER_BYTE = 2


class Loan(Struct, frozen=True):
    """What one staged file has borrowed from one stretch of one remote file."""

    part: PartLayout
    holders: str
    file: int
    stretch: int
    pictures: Records  # `BORROWED_PICTURE`s

    @property
    def key(self) -> str:
        """The loans with one key are one task."""
        return f"{self.part.staged.name}-{self.file}-{self.stretch}"


def remote_loans(job: Job, task: EncodeTask, file: EncodedFile, open_files: OpenFiles) -> Iterator[Loan]:
    """A disk needs no gathering, since a read there costs no request."""
    if task.holders is None or not len(file.borrowed):
        return
    lenders = lenders_of(job, task.holders, open_files)
    is_wanted = ~np.isin(file.borrowed["block"] // task.part.blocks_per_shard, task.written_shards)
    borrowed = file.borrowed[is_wanted]
    for number in np.unique(borrowed["file"]).tolist():
        if isinstance(lenders[number].store, LocalStore):
            continue
        of_lender = borrowed[borrowed["file"] == number]
        stretches = of_lender["offset"] // _STRETCH_BYTES
        for stretch in np.unique(stretches).tolist():
            yield Loan(task.part, task.holders, number, stretch, of_lender[stretches == stretch])


def gather_pictures(job: Job, loans: Sequence[Loan], open_files: OpenFiles) -> list[ShardSegment]:
    """Stage the pictures of loans with one key, unless they lie in order already."""
    folder = job.folder
    loan = loans[0]
    pictures = np.unique(np.concatenate([each.pictures for each in loans]))  # by block, and then by offset
    if _lie_in_order(pictures) or is_finished(folder, loan.part) or is_spoilt(folder, loan.part):
        return []
    path = loan.part.staged.gathered_path(f"{hash63(pictures.tobytes()):016x}")
    if folder.store.stat(path) is None:
        folder.check_claim()
        _copy(job, lenders_of(job, loan.holders, open_files)[loan.file], pictures, path)
    return list(_segments(loan, pictures, path))


def _lie_in_order(pictures: Records) -> bool:
    """Whether each block's pictures can be read with a request or two, and little else."""
    _, firsts, counts = np.unique(pictures["block"], return_index=True, return_counts=True)
    lasts = pictures[firsts + counts - 1]
    covered = lasts["offset"] + lasts["size"] - pictures["offset"][firsts]
    return bool(covered.sum() <= _MOST_BYTES_READ_PER_BYTE * pictures["size"].sum())


def _copy(job: Job, lender: Lender, pictures: Records, path: str) -> None:
    read = ScatteredRead([lender], np.zeros(len(pictures), np.int64), pictures["offset"], pictures["size"])
    buffer = np.empty(read.size, np.uint8).data
    read.fill(buffer)

    def fill(write: Write) -> None:
        for start, size in zip(read.starts.tolist(), pictures["size"].tolist()):
            write(buffer[start : start + size])

    job.folder.create_scratch(path, fill)


def _segments(loan: Loan, pictures: Records, path: str) -> Iterator[ShardSegment]:
    staged_offsets = np.cumsum(pictures["size"]) - pictures["size"]
    shards = pictures["block"] // loan.part.blocks_per_shard
    for shard in np.unique(shards).tolist():
        in_shard = shards == shard
        offsets, firsts = np.unique(pictures["offset"][in_shard], return_index=True)
        gathered = GatheredPictures(loan.file, offsets, staged_offsets[in_shard][firsts])
        yield ShardSegment(loan.part, shard, path, loan.holders, gathered=gathered)
