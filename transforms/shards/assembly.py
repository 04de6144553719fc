"""Assembling one shard from runs of the staged files."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import Checksum, Shard
from robobake.schemas.shard import BLOCK, END
from robobake.storage.store import Write
from robobake.transforms.job import Job
from robobake.transforms.output import catalogue, tar
from robobake.transforms.shards.encoding import ShardSegment
from robobake.transforms.source.columns import Integers

_BYTES_AT_ONCE = 2 << 20  # small enough to stay in the processor's cache from joining to writing


class Receipt(Struct, frozen=True):
    """Proof that this build wrote the shard that now has this name."""

    shard: Shard
    file: File | None


def assemble_shard(job: Job, runs: list[ShardSegment]) -> Receipt:
    folder, split, number = job.folder, runs[0].split, runs[0].shard
    path, receipt_path = split.path(number), f"{folder.work}/receipt-{split.name}-{number:06d}"
    job.check_no_new_damage()
    if earlier := folder.store.read_if_present(receipt_path):
        receipt = msgspec.json.decode(earlier, type=Receipt)
        if receipt.file == folder.store.stat(path):
            return receipt
    expected = np.arange(split.first_position(number), split.first_position(number + 1))

    def fill(write: Write) -> tuple[str, Integers]:
        checksum, tables = Checksum(), []
        for table, data in _tar_chunks(job, runs):
            tables.append(table)
            checksum.update(data)
            write(data)
        checksum.update(END)
        write(END)
        if not np.array_equal((whole := np.concatenate(tables))[:, 0], expected):
            raise RobobakeError(f"The staged samples of {path} are not those planned. Build into a new folder.")
        folder.check_claim()
        return checksum.hexdigest(), whole

    checksum, table = folder.create(path, fill)
    sizes = table[:, 3 : 3 + len(job.members)]
    ends = np.cumsum(tar.member_bytes(sizes)).reshape(sizes.shape)
    shard = Shard(path, len(table), int(ends[-1, -1]) + len(END), checksum)
    file = folder.store.stat(path)
    folder.confirm_write(path)
    folder.write(shard.index_path, np.append(0, ends[:, -1]).astype("<u8").tobytes())
    if job.dataset.cameras:
        folder.write(catalogue.catalogue_path(path), catalogue.dump_entries(_pictures(job, table, sizes, ends)))
    folder.write(receipt_path, msgspec.json.encode(receipt := Receipt(shard, file)))
    return receipt


def _tar_chunks(job: Job, runs: list[ShardSegment]) -> Iterator[tuple[Integers, memoryview]]:
    """A shard's bytes from start to end, each chunk with the rows of its samples."""
    count, suffixes = len(job.members), [b"." + member.suffix.encode() for member in job.members]
    key = f"{job.settings.name}_%d_%d".encode()
    # A request costs more than memory does, while on a disk it is fresh memory that costs more.
    for parts in _spans(runs, 32_000_000 if job.is_local else 300_000_000):
        table, values, firsts = _load(job, runs, parts)
        order = np.argsort(table[:, 0])
        table, firsts = table[order], firsts[order]
        sizes = table[:, 3 : 3 + count]
        chunk_of = np.cumsum(tar.member_bytes(sizes).sum(1)) // _BYTES_AT_ONCE
        for start, stop in pairwise([*np.unique(chunk_of, return_index=True)[1].tolist(), len(table)]):
            keys = list(map(key.__mod__, zip(*table[start:stop, 1:3].T.tolist())))
            bodies = values.take((firsts[start:stop, None] + np.arange(count)).ravel())
            yield table[start:stop], tar.members(keys, suffixes, bodies, sizes[start:stop].ravel())
        del values  # before the next span is read


def _spans(runs: list[ShardSegment], limit: int) -> Iterator[range]:
    """As many parts at a time as fit in `limit` bytes."""
    sizes: Counter[int] = Counter()
    for run in runs:
        for part, start, end in run.blocks:
            sizes[part] += end - start
    first, total = min(sizes), 0
    for part in sorted(sizes):
        if total and total + sizes[part] > limit:
            yield range(first, part)
            first, total = part, 0
        total += sizes[part]
    yield range(first, max(sizes) + 1)


def _load(job: Job, runs: list[ShardSegment], parts: range) -> tuple[Integers, pa.Array, Integers]:
    """Read one range of each staged file. Returns the samples' rows, all members, and each sample's first member."""
    wanted = [(run.path, blocks) for run in runs if (blocks := [it for it in run.blocks if it[0] in parts])]
    lengths = [blocks[-1][2] - blocks[0][1] for _, blocks in wanted]
    buffer = np.empty(sum(lengths), np.uint8).data
    edges = pairwise(np.cumsum([0, *lengths]).tolist())
    job.folder.store.read_into([(path, blocks[0][1], buffer[a:b]) for (path, blocks), (a, b) in zip(wanted, edges)])

    count = len(job.members)
    width = 3 + count + 2 * sum(member.is_picture for member in job.members)
    tables, offset = [], 0
    for _, blocks in wanted:
        for _, start, end in blocks:
            samples = int.from_bytes(buffer[offset : offset + 8], "little")
            tables.append(np.frombuffer(buffer, "<i8", samples * width, offset + 8).reshape(samples, width))
            offset += end - start
    # Seen as byte strings, the buffer is each block's table and then its samples' members.
    table, samples_in = np.concatenate(tables), np.array([len(it) for it in tables])
    sizes = np.insert(
        table[:, 3 : 3 + count].ravel(), (np.cumsum(samples_in) - samples_in) * count, 8 + 8 * width * samples_in
    )
    firsts = np.arange(len(table)) * count + np.repeat(np.arange(1, len(tables) + 1), samples_in)
    return table, tar.binaries(buffer, sizes), firsts


def _pictures(job: Job, table: Integers, sizes: Integers, ends: Integers) -> NDArray[np.void]:
    columns = [number for number, member in enumerate(job.members) if member.is_picture]
    entries = np.empty((len(table), len(columns)), catalogue.ENTRY)
    entries["episode"] = table[:, 1:2]
    entries["source"], entries["checksum"] = (table[:, 3 + len(job.members) + it :: 2] for it in (0, 1))
    entries["offset"] = (ends - tar.member_bytes(sizes) + BLOCK)[:, columns]
    entries["size"] = sizes[:, columns]
    return entries.ravel()
