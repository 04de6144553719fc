"""Where each sample goes, and how the work is cut up. All of it follows from the episodes' sample counts."""

import functools
import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from robobake.transforms.job import Job
from robobake.transforms.render.episode import StagedEpisode, main_split
from robobake.transforms.source.columns import Integers

SHARD_BYTES = 256_000_000
SHUFFLE_GROUP = 250_000  # the fewest samples that are shuffled together, if the split has as many
_PART_BYTES = 32_000_000
_UNIT_BYTES = 128_000_000
_UNITS = 128  # enough for many cores to finish at nearly the same time


class SplitLayout(Struct, frozen=True):
    """Positions 0 to `samples`, cut evenly into shards, and each shard into parts that surely fit in memory."""

    name: str
    samples: int
    shards: int
    parts_per_shard: int

    def path(self, shard: int) -> str:
        return f"{self.name}/shard-{shard:06d}.tar"

    def first_position(self, shard: int) -> int:
        return shard * self.samples // self.shards

    def parts_of(self, positions: Integers) -> Integers:
        return ((positions + 1) * (self.shards * self.parts_per_shard) - 1) // self.samples


class Group(Struct, frozen=True):
    """Episodes whose samples are shuffled together, onto the positions from `start`."""

    split: SplitLayout
    start: int
    samples: int


class EpisodeSlice(Struct, frozen=True):
    """Consecutive samples of one episode."""

    script: StagedEpisode
    first: int
    stop: int
    offset: int  # of the episode's first sample, in its group before the shuffle


class EncodeTask(Struct, frozen=True):
    """One task of the encoding step. How the work is cut has no effect on the shards."""

    number: int
    group: Group
    stretches: list[EpisodeSlice]

    @property
    def samples(self) -> int:
        return sum(stretch.stop - stretch.first for stretch in self.stretches)


def positions(job: Job, group: Group, stretch: EpisodeSlice) -> Integers:
    first, stop = stretch.offset + stretch.first, stretch.offset + stretch.stop
    if not job.settings.shuffle:
        return group.start + np.arange(first, stop)
    return group.start + _permutation(job.settings.seed, group.start, group.samples)[first:stop]


@functools.lru_cache(maxsize=2)
def _permutation(seed: int, salt: int, size: int) -> Integers:
    return np.random.default_rng([seed, salt, size]).permutation(size)


def lay_out(job: Job, scripts: list[StagedEpisode]) -> list[EncodeTask]:
    sample_bytes, total = sum(job.sample_bytes()), sum(script.samples for script in scripts)
    main, units = main_split(scripts), list[EncodeTask]()
    for name in sorted({script.split for script in scripts}):
        own = [script for script in scripts if script.split == name]
        samples = sum(script.samples for script in own)
        shards = min((name == main and job.settings.shards) or _default_shards(samples, sample_bytes), samples)
        parts = min(math.ceil(samples * sample_bytes / shards / _PART_BYTES), samples // shards)
        split, start = SplitLayout(name, samples, shards, parts), 0
        for members in _groups(job, own, samples):
            group = Group(split, start, sum(script.samples for script in members))
            for stretches in _cut(job, members, total):
                units.append(EncodeTask(len(units), group, stretches))
            start += group.samples
    return units


def _default_shards(samples: int, sample_bytes: int) -> int:
    """A multiple of 8, so that ranks divide the shards evenly, unless that would leave them nearly empty."""
    shards = math.ceil(samples * sample_bytes / SHARD_BYTES)
    eights = math.ceil(shards / 8) * 8
    return eights if samples >= 8 * eights else shards


def _groups(job: Job, scripts: list[StagedEpisode], samples: int) -> Iterator[list[StagedEpisode]]:
    """Shuffling only within groups keeps the runs that a shard reads from each staged file long."""
    order = (
        _permutation(job.settings.seed, samples, len(scripts)).tolist() if job.settings.shuffle else range(len(scripts))
    )
    members, size = [], 0
    for number in order:
        members.append(number)
        size += scripts[number].samples
        if size == samples or (size >= SHUFFLE_GROUP and samples - size >= SHUFFLE_GROUP):
            yield [scripts[member] for member in sorted(members)]
            members, size, samples = [], 0, samples - size


def _cut(job: Job, scripts: list[StagedEpisode], total: int) -> Iterator[list[EpisodeSlice]]:
    """Units of similar cost: short episodes go together, and long ones are cut, at keyframes where that is known."""
    cameras = job.dataset.cameras.values()
    most = max(1, _UNIT_BYTES // sum(job.sample_bytes()))
    least = 8192 if not cameras else 64 if job.is_local else 512  # a request costs more than a seek
    wanted = min(max(total // _UNITS, least), most)
    gap = max((camera.keyframe_gap for camera in cameras), default=1)
    stretch = min(max(wanted, gap), most)
    if stretch >= gap:
        stretch -= stretch % gap
    unit: list[EpisodeSlice] = []
    size = offset = 0
    for script in scripts:
        cuts = [0, *range(stretch, script.samples - stretch // 4, stretch), script.samples]
        for first, stop in pairwise(cuts):
            unit.append(EpisodeSlice(script, first, stop, offset))
            if (size := size + stop - first) >= 0.75 * wanted:
                yield unit
                unit, size = [], 0
        offset += script.samples
    if unit:
        yield unit
