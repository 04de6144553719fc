"""What has to be done for one part, and how it is cut into tasks. How it is cut has no effect on the shards."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.hashing import digest
from robobake.schemas.manifest import Shard
from robobake.schemas.packing import unpack
from robobake.transforms.job import Job
from robobake.transforms.output.folder import Folder
from robobake.transforms.output.staged_parts import StagedPart
from robobake.transforms.render.episode import EpisodeSummary, StagedRange
from robobake.transforms.render.summary import estimate_bytes
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.columns import Integers

_FEWEST_OF_TEXT = 8192  # samples that are worth a task, since text is cheap
_FULL_ENOUGH = 0.75


class _Grain(Struct, frozen=True):
    """How finely a part is cut."""

    tasks: int  # if the limits below allow
    fewest_samples: int
    most_bytes: int


_ON_A_DISK = _Grain(tasks=128, fewest_samples=64, most_bytes=128_000_000)  # so that many cores finish together
_IN_A_STORE = _Grain(tasks=16, fewest_samples=512, most_bytes=256_000_000)  # each task costs every shard a request


class HeldAt(Struct, frozen=True, gc=False):
    """Somewhere to look for an episode's pictures."""

    holder: str  # its digest
    episode: int  # its number there
    is_same_source: bool


class PartWork(Struct, frozen=True):
    """A part that has to be written, or mended. It is staged, so that only the parts in hand are in memory."""

    layout: PartLayout
    episodes: list[EpisodeSummary]
    written: dict[int, Shard] = {}  # those that need no work, by their number in the part, with their present paths
    holders: str | None = None  # the staged list of `PictureHolder`s
    held_at: dict[int, tuple[HeldAt, ...]] = {}  # by episode
    replaces: list[StagedPart] = []  # staged work of other layouts that only this part draws on


class EpisodeSlice(Struct, frozen=True):
    """Consecutive samples of one episode."""

    episode: int
    staged: StagedRange
    first: int
    stop: int
    offset: int  # of the episode's first sample, in its part before the shuffle
    held_at: tuple[HeldAt, ...]


class EncodeTask(Struct, frozen=True):
    """Some of a part's samples, which one worker makes and stages as one file."""

    part: PartLayout
    slices: list[EpisodeSlice]
    written_shards: tuple[int, ...]  # their samples are passed over
    holders: str | None

    @property
    def name(self) -> str:
        """A digest of all that decides the staged file, within its part."""
        slices = [(piece.episode, piece.first, piece.stop, piece.held_at) for piece in self.slices]
        return digest([slices, self.part.blocks_per_shard, self.written_shards])

    @property
    def equivalents(self) -> list["EncodeTask"]:
        """The tasks whose staged file would serve this one: for shards that are written by now, or with no loans."""
        own_slices = [structs.replace(episode_slice, held_at=()) for episode_slice in self.slices]
        tasks = [
            structs.replace(self, slices=slices, written_shards=written_shards)
            for slices in (self.slices, own_slices)
            for written_shards in ((), self.written_shards)
        ]
        return list({task.name: task for task in tasks}.values())

    def wanted(self, episode_slice: EpisodeSlice) -> tuple[Integers, Integers]:
        """The slice's samples that are to be made, as their numbers in the episode and their positions."""
        samples = np.arange(episode_slice.first, episode_slice.stop)
        positions = self.part.positions(
            episode_slice.offset + episode_slice.first, episode_slice.offset + episode_slice.stop
        )
        if not self.written_shards:
            return samples, positions
        is_wanted = ~np.isin(self.part.shards_of(positions), self.written_shards)
        return samples[is_wanted], positions[is_wanted]

    @property
    def samples(self) -> int:
        """How many are to be made."""
        return sum(len(self.wanted(episode_slice)[0]) for episode_slice in self.slices)


def stage_work(folder: Folder, work: PartWork) -> None:
    """For `read_work`."""
    folder.write_record(folder.in_run(f"work-{work.layout.staged.name}"), work)


def read_work(folder: Folder, part: PartLayout) -> PartWork:
    """What the plan of this run says about a part."""
    return unpack(folder.store.read(folder.in_run(f"work-{part.staged.name}")), PartWork)


def tasks_of_part(job: Job, part: PartLayout, open_files: OpenFiles) -> list[EncodeTask]:
    """The step that turns a planned part into tasks."""
    return list(cut_into_tasks(job, read_work(job.folder, part)))


def cut_into_tasks(job: Job, work: PartWork) -> Iterator[EncodeTask]:
    """Tasks of similar cost: short episodes go together, and long ones are cut, at keyframes where that is known."""
    if len(work.written) == work.layout.shards:
        return
    task_samples, slice_samples = _task_sizes(job, work.episodes, work.layout.samples)
    written_shards = tuple(sorted(work.written))
    slices: list[EpisodeSlice] = []
    samples = 0
    for episode_slice in _slices(work, slice_samples):
        slices.append(episode_slice)
        samples += episode_slice.stop - episode_slice.first
        if samples >= _FULL_ENOUGH * task_samples:
            yield EncodeTask(work.layout, slices, written_shards, work.holders)
            slices = []
            samples = 0
    if slices:
        yield EncodeTask(work.layout, slices, written_shards, work.holders)


def _task_sizes(job: Job, episodes: Sequence[EpisodeSummary], samples: int) -> tuple[int, int]:
    """How many samples a task should have, and a slice of a long episode."""
    cameras = job.dataset.cameras.values()
    grain = _ON_A_DISK if job.is_local else _IN_A_STORE
    fewest = grain.fewest_samples if cameras else _FEWEST_OF_TEXT
    most = max(1, grain.most_bytes * samples // estimate_bytes(episodes, job.sample_size))
    task_samples = min(max(samples // grain.tasks, fewest), most)
    keyframe_gap = max((camera.keyframe_gap for camera in cameras), default=1)
    slice_samples = min(max(task_samples, keyframe_gap), most)
    if slice_samples >= keyframe_gap:
        slice_samples -= slice_samples % keyframe_gap
    return task_samples, slice_samples


def _slices(work: PartWork, length: int) -> Iterator[EpisodeSlice]:
    offset = 0
    for episode in work.episodes:
        assert episode.staged is not None
        if not episode.samples:
            continue
        cuts = range(length, episode.samples - length // 4, length)  # a short tail stays with the slice before it
        held_at = work.held_at.get(episode.index, ())
        for first, stop in pairwise([0, *cuts, episode.samples]):
            yield EpisodeSlice(episode.index, episode.staged, first, stop, offset, held_at)
        offset += episode.samples
