"""Assembling one shard from its segments of the staged files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from robobake.schemas.errors import EnvironmentalError, EpisodeError, Problem
from robobake.schemas.hashing import Checksum, hash63
from robobake.schemas.manifest import Shard, table_path
from robobake.schemas.sample import Member
from robobake.schemas.shard import BLOCK, END
from robobake.schemas.table import Records, dump_table, table_dtype
from robobake.storage import Write
from robobake.transforms.job import Job
from robobake.transforms.output import tar
from robobake.transforms.output.encoded import load_samples, picture_columns
from robobake.transforms.shards.borrowed import BorrowedPictures
from robobake.transforms.shards.damage import spoil_part
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import is_spoilt
from robobake.transforms.shards.segments import ShardSegment
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.columns import Integers

_BYTES_AT_ONCE = 2 << 20  # small enough to stay in the processor's cache from joining to writing
# How much is read at a time. A request costs more than memory does, while on a disk it is fresh memory that costs more.
_SPAN_BYTES_ON_A_DISK = 32_000_000
_SPAN_BYTES_IN_A_STORE = 300_000_000


class Receipt(Struct, frozen=True):
    """Says that one of a part's shards is whole, in the staging folder."""

    part: PartLayout
    shard: Shard
    counters: dict[str, int]


class _Tar(Struct, frozen=True):
    """What writing a tar leaves behind."""

    checksum: str
    records: Records  # its samples', as they were staged
    sample_checksums: list[int]


def assemble_shard(job: Job, segments: Sequence[ShardSegment], open_files: OpenFiles) -> Receipt | None:
    """Write a shard with its index and table, unless a twin of this task has. None if its part is spoilt."""
    part = segments[0].part
    number = segments[0].shard
    job.folder.check_claim()
    if is_spoilt(job.folder, part):
        return None
    borrowed = BorrowedPictures(job, segments, open_files)
    try:
        shard = _written_before(job, part, number) or _write_shard(job, segments, borrowed)
    except EpisodeError as error:
        spoil_part(job, part, Problem.of(error))
        return None
    except FileNotFoundError:  # a twin may have finished the part meanwhile, and removed the staged samples
        shard_of_twin = _written_before(job, part, number)
        if shard_of_twin is None:
            raise
        shard = shard_of_twin
    return Receipt(part, shard, {"shards": 1, "bytes_written": shard.size, **borrowed.counters})


def _written_before(job: Job, part: PartLayout, number: int) -> Shard | None:
    store = job.folder.store
    if store.stat(part.staged.receipt_path(number)) is None:
        return None
    return part.staged.written_shard(store, number, store.list(part.staged.folder))


def _write_shard(job: Job, segments: Sequence[ShardSegment], borrowed: BorrowedPictures) -> Shard:
    folder = job.folder
    part = segments[0].part
    number = segments[0].shard
    path = part.staged.shard_path(number)
    written = folder.create(path, lambda write: _write_tar(job, segments, borrowed, write))
    table = _table(job.members, written)
    end = int(table["offset"][-1] + table["size"][-1])
    index_file = folder.write(f"{path}.idx", np.append(table["offset"], end).astype("<u8").tobytes())
    table_file = folder.write(table_path(path), dump_table(table))
    shard = Shard(
        path=path,
        samples=len(table),
        size=end + len(END),
        checksum=written.checksum,
        index_checksum=index_file.checksum,
        table_size=table_file.size,
        table_checksum=table_file.checksum,
    )
    folder.write_record(part.staged.receipt_path(number), shard)
    return shard


def _write_tar(job: Job, segments: Sequence[ShardSegment], borrowed: BorrowedPictures, write: Write) -> _Tar:
    checksum = Checksum()
    chunks = []
    sample_checksums: list[int] = []
    for records, data in _tar_chunks(job, segments, borrowed):
        chunks.append(records)
        checksum.update(data)
        edges = [0, *np.cumsum(_sample_sizes(records)).tolist()]
        sample_checksums += [hash63(data[start:end]) for start, end in pairwise(edges)]
        write(data)
    checksum.update(END)
    write(END)

    records = np.concatenate(chunks)
    part = segments[0].part
    planned = np.arange(part.first_position(segments[0].shard), part.first_position(segments[0].shard + 1))
    if not np.array_equal(records["position"], planned):
        staged = job.folder.store.show(part.staged.folder)
        raise EnvironmentalError(
            f"The samples in {staged} are not those planned. Delete it, and run the command again."
        )
    return _Tar(checksum.hexdigest(), records, sample_checksums)


def _sample_sizes(records: Records) -> Integers:
    """With the members' headers and padding."""
    sizes: Integers = tar.member_bytes(records["sizes"]).sum(axis=1)
    return sizes


def _tar_chunks(
    job: Job, segments: Sequence[ShardSegment], borrowed: BorrowedPictures
) -> Iterator[tuple[Records, memoryview]]:
    """A shard's bytes from start to end, each chunk with the records of its samples."""
    suffixes = [f".{member.suffix}".encode() for member in job.members]
    key_format = f"{job.settings.name}_%d_%d".encode()
    for span in _spans(segments, _SPAN_BYTES_ON_A_DISK if job.is_local else _SPAN_BYTES_IN_A_STORE):
        by_file = {segment.path: [block for block in segment.blocks if block.number in span] for segment in segments}
        wanted = {path: blocks for path, blocks in by_file.items() if blocks}
        loaded = borrowed.complete(load_samples(job.folder.store.for_scratch(), job.members, wanted))
        all_bodies = tar.pieces_of(loaded.buffer, loaded.edges)
        order = np.argsort(loaded.records["position"])
        records = loaded.records.take(order)
        pieces = loaded.pieces[order]
        _, chunk_starts = np.unique(np.cumsum(_sample_sizes(records)) // _BYTES_AT_ONCE, return_index=True)
        for start, stop in pairwise([*chunk_starts.tolist(), len(records)]):
            chunk = records[start:stop]
            keys = list(map(key_format.__mod__, zip(chunk["episode"].tolist(), chunk["frame"].tolist())))
            bodies = all_bodies.take(pieces[start:stop].ravel())
            yield chunk, tar.members(keys, suffixes, bodies, chunk["sizes"].ravel())
        del loaded, all_bodies  # before the next span is read


def _spans(segments: Sequence[ShardSegment], limit: int) -> Iterator[range]:
    """As many block numbers at a time as fit in `limit` bytes."""
    sizes: Counter[int] = Counter()
    for segment in segments:
        for block, size in zip(segment.blocks, segment.loaded_sizes):
            sizes[block.number] += size
    first = min(sizes)
    total = 0
    for number in sorted(sizes):
        if total and total + sizes[number] > limit:
            yield range(first, number)
            first = number
            total = 0
        total += sizes[number]
    yield range(first, max(sizes) + 1)


def _table(members: Sequence[Member], written: _Tar) -> Records:
    records = written.records
    pictures = picture_columns(members)
    member_sizes = tar.member_bytes(records["sizes"])
    headers = np.cumsum(member_sizes).reshape(member_sizes.shape) - member_sizes
    table = np.zeros(len(records), table_dtype(len(pictures)))
    table["offset"] = headers[:, 0]
    table["size"] = member_sizes.sum(axis=1)
    table["episode"] = records["episode"]
    table["frame"] = records["frame"]
    table["checksum"] = written.sample_checksums
    for name in ("row", "key", "checksum"):
        table["pictures"][name] = records["pictures"][name]
    table["pictures"]["offset"] = headers[:, pictures] + BLOCK
    table["pictures"]["size"] = records["sizes"][:, pictures]
    return table
