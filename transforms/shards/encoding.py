"""Encoding a unit of work into one staged file, with its samples already in the order of the output.

A staged file is a directory, then one block for each part of a shard that the unit has samples for:

    directory   n; n part numbers; n + 1 offsets of the blocks
    block       the number of samples; for each its position and its facts; then for each the bytes of its members

Numbers are little-endian int64. Tar headers are left for later, since they would triple a text sample.
"""

import functools
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

import numpy as np
from msgspec import Struct

from robobake.schemas.errors import (
    EpisodeError,
    Problem,
    RobobakeError,
)
from robobake.storage.store import Store, Write
from robobake.transforms.job import Job
from robobake.transforms.output import catalogue
from robobake.transforms.render.episode import RenderedEpisode, StagedEpisode
from robobake.transforms.shards.layout import EncodeTask, EpisodeSlice, SplitLayout, positions
from robobake.transforms.shards.samples import Samples, make_samples
from robobake.transforms.source.columns import Integers
from robobake.transforms.source.open_files import RecentlyUsed

_WRITE_BYTES = 2 << 20

Loaded = tuple[RenderedEpisode, dict[int, catalogue.PictureLocation]]
_scripts: RecentlyUsed[list[Loaded]] = RecentlyUsed(1)  # a long episode is many units


class ShardSegment(Struct, frozen=True):
    """The blocks of one staged file that belong to one shard."""

    split: SplitLayout
    shard: int
    path: str
    blocks: list[tuple[int, int, int]]  # part, start, end


class Encoded(Struct, frozen=True):
    runs: list[ShardSegment]
    counters: dict[str, int]


def encode_task(job: Job, unit: EncodeTask) -> Encoded:
    folder = job.folder
    path = f"{folder.work}/unit-{unit.number:06d}-{unit.samples}"
    if first := folder.store.stat(path) and folder.store.read(path, 0, 8):
        directory = np.frombuffer(folder.store.read(path, 0, 16 * (1 + int.from_bytes(first, "little"))), "<i8")
        return Encoded(_runs(unit, path, directory), {"samples_resumed": unit.samples})
    folder.check_claim()
    made = make_unit(job, unit, keep_going=job.settings.skip_bad_episodes)
    if damage := [it for it in made if isinstance(it, Problem)]:
        for problem in damage:
            folder.note_damage(problem)
        return Encoded([], {})
    parts = [it for it in made if isinstance(it, Samples)]
    directory = _stage(job, unit, parts, path)
    counters = {
        "samples_encoded": unit.samples,
        "pictures_encoded": sum(part.encoded for part in parts),
        "pictures_reused": sum(part.reused for part in parts),
        "bytes_staged": int(directory[-1]),
    }
    return Encoded(_runs(unit, path, directory), counters)


def find_damage(job: Job, unit: EncodeTask) -> list[Problem]:
    """Do a unit's work, and keep only what went wrong."""
    return [it for it in make_unit(job, unit, keep_going=True) if isinstance(it, Problem)]


def make_unit(job: Job, unit: EncodeTask, keep_going: bool) -> list[Samples | Problem]:
    made: list[Samples | Problem] = []
    for stretch, (script, known) in zip(unit.stretches, _staged_scripts(job, unit.stretches)):
        try:
            made.append(make_samples(job, script, slice(stretch.first, stretch.stop), known))
        except EpisodeError as error:
            if not keep_going:
                raise RobobakeError(
                    f"{error} --skip-bad-episodes builds from the other episodes.", error.kind
                ) from None
            made.append(Problem.of(error, script.episode))
    return made


def _staged_scripts(job: Job, stretches: list[EpisodeSlice]) -> Iterator[Loaded]:
    for _, own in groupby((stretch.script for stretch in stretches), key=lambda script: script.path):
        scripts = tuple(own)
        yield from _scripts.get(
            (job.folder.store, scripts), functools.partial(_read_scripts, job.folder.store, scripts)
        )


def _read_scripts(store: Store, staged: tuple[StagedEpisode, ...]) -> list[Loaded]:
    first = staged[0].start
    data = store.read(staged[0].path, first, staged[-1].end)
    scripts = [RenderedEpisode.loads(data[it.start - first : it.end - first]) for it in staged]
    return [(script, catalogue.places(script.known)) for script in scripts]


def _stage(job: Job, unit: EncodeTask, parts: list[Samples], path: str) -> Integers:
    places = np.concatenate([positions(job, unit.group, stretch) for stretch in unit.stretches])
    order = np.argsort(places)
    table = np.column_stack([places, np.concatenate([part.facts for part in parts])])[order].astype("<i8")
    bodies = list(chain.from_iterable(part.bodies for part in parts))
    numbers, starts = np.unique(unit.group.split.parts_of(table[:, 0]), return_index=True)
    sizes = 8 + np.add.reduceat(table[:, 3 : 3 + len(job.members)].sum(1) + table[0].nbytes, starts)
    directory = np.concatenate([[len(numbers)], numbers, np.cumsum([16 * (1 + len(numbers)), *sizes])]).astype("<i8")

    def fill(write: Write) -> None:
        pending, size = [directory.tobytes()], 0
        for (start, stop), block_size in zip(pairwise([*starts.tolist(), len(order)]), sizes.tolist()):
            pending += [(stop - start).to_bytes(8, "little"), table[start:stop].tobytes()]
            pending += chain.from_iterable(map(bodies.__getitem__, order[start:stop].tolist()))
            if (size := size + block_size) >= _WRITE_BYTES or stop == len(order):
                write(b"".join(pending))
                pending, size = [], 0

    job.folder.create(path, fill)
    return directory


def _runs(unit: EncodeTask, path: str, directory: Integers) -> list[ShardSegment]:
    count, *numbers = directory.tolist()
    split, blocks = unit.group.split, zip(numbers[:count], numbers[count:], numbers[count + 1 :])
    by_shard = groupby(blocks, key=lambda block: block[0] // split.parts_per_shard)
    return [ShardSegment(split, shard, path, list(own)) for shard, own in by_shard]
