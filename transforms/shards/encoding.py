"""The encoding step: a task's samples become one staged file, already in the order of the output."""

from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np
from msgspec import Struct, structs

from robobake.schemas.errors import EpisodeError, Problem, SourceChangedError
from robobake.transforms.job import Job
from robobake.transforms.output.blocks import Block
from robobake.transforms.output.encoded import read_sample_blocks, write_encoded
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.output.state import Damage
from robobake.transforms.render.episode import RenderedEpisode, read_staged_episodes
from robobake.transforms.render.identity import identify_pictures
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import is_finished, mark_spoilt
from robobake.transforms.shards.reuse import reusable_pictures
from robobake.transforms.shards.samples import Samples, make_samples
from robobake.transforms.shards.work import EncodeTask, EpisodeSlice
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.open_files import OpenFiles, Shelf

_Loaded = tuple[RenderedEpisode, ReusablePictures]
_EPISODES: Shelf[list[_Loaded]] = Shelf(1)  # a long episode is many tasks


class ShardSegment(Struct, frozen=True):
    """The blocks of one staged file that belong to one shard."""

    part: PartLayout
    shard: int  # in the part
    path: str
    blocks: list[Block]


class Encoded(Struct, frozen=True):
    """The result of a task."""

    segments: list[ShardSegment] = []
    counters: dict[str, int] = {}


def encode_task(job: Job, task: EncodeTask, open_files: OpenFiles) -> Encoded:
    """Make and stage a task's samples, unless an earlier run has. A bad episode spoils the part, but no picture."""
    folder = job.folder
    folder.check_claim()
    if not task.samples or is_finished(folder, task.part):
        return Encoded()
    resumed = _resume(job, task)
    if resumed:
        return resumed

    made: list[Samples] = []
    problems: list[Problem] = []
    try:
        for outcome in _make_slices(job, task, open_files):
            if isinstance(outcome, Samples):
                made.append(outcome)
                continue
            problems.append(outcome)
            if not job.settings.skip_bad_episodes:
                break
    except SourceChangedError:
        _salvage(job, task, made)
        raise
    counters = {
        "pictures_encoded": sum(samples.pictures_encoded for samples in made),
        "pictures_reused": sum(samples.pictures_reused for samples in made),
    }
    if problems:
        _salvage(job, task, made)
        mark_spoilt(folder, task.part)
        if job.settings.skip_bad_episodes:
            return Encoded(counters=counters)
        way_out = "--skip-bad-episodes builds from the other episodes."
        raise EpisodeError(f"{problems[0].message} {way_out}", problems[0].kind)

    path = task.part.staged.encoded_path(task.name, task.samples)
    blocks = _stage(job, task.part, made, path)
    counters |= {"samples_encoded": task.samples, "bytes_staged": blocks[-1].end}
    return Encoded(_segments(task, path, blocks), counters)


def find_damage(job: Job, task: EncodeTask, open_files: OpenFiles) -> None:
    """Do a task's work, and keep only the notes of what went wrong."""
    for _ in _make_slices(job, task, open_files):
        pass


def _resume(job: Job, task: EncodeTask) -> Encoded | None:
    """A run that was stopped while it wrote the shards has staged the task's samples for all of them."""
    whole = structs.replace(task, written_shards=())
    for earlier in [whole, task] if task.written_shards else [task]:
        path = task.part.staged.encoded_path(earlier.name, earlier.samples)
        blocks = read_sample_blocks(job.folder.store, path)
        if blocks:
            return Encoded(_segments(task, path, blocks), {"samples_resumed": task.samples})
    return None


def _make_slices(job: Job, task: EncodeTask, open_files: OpenFiles) -> Iterator[Samples | Problem]:
    loaded = _load_episodes(job, task, open_files)
    for episode_slice, (episode, reusable) in zip(task.slices, loaded):
        numbers, positions = task.wanted(episode_slice)
        if not len(numbers):
            continue
        try:
            samples = make_samples(job, episode, numbers, reusable, open_files)
        except EpisodeError as error:
            yield _note_damage(job, episode, episode_slice, error, open_files)
        else:
            samples.records["position"] = positions
            yield samples
    # Pictures from a file that has changed must never stand under the name of a part that was planned without them.
    check_unchanged(job.dataset.store, set().union(*(episode.pictures.files for episode, _ in loaded)))


def _load_episodes(job: Job, task: EncodeTask, open_files: OpenFiles) -> list[_Loaded]:
    """One for each slice."""
    ranges = tuple(episode_slice.staged for episode_slice in task.slices)

    def load() -> list[_Loaded]:
        episodes = read_staged_episodes(job.folder.store, ranges)
        return [
            (episode, reusable_pictures(job, task.holders, episode_slice.held_at, open_files))
            for episode, episode_slice in zip(episodes, task.slices)
        ]

    return open_files.on(_EPISODES).get((ranges, task.holders), load)


def _note_damage(
    job: Job, episode: RenderedEpisode, episode_slice: EpisodeSlice, error: EpisodeError, open_files: OpenFiles
) -> Problem:
    problem = Problem.of(error, episode.episode)
    identity = identify_pictures(job.dataset, job.members, episode, open_files)
    check_unchanged(job.dataset.store, episode.pictures.files)
    job.folder.note_damage(Damage(problem, identity.hash), episode_slice.first)
    return problem


def _salvage(job: Job, task: EncodeTask, made: list[Samples]) -> None:
    """Keep the pictures that were decoded, which the part's next layout will find by their keys."""
    if any(samples.pictures_encoded for samples in made):
        _stage(job, task.part, made, task.part.staged.salvaged_path(task.name))


def _stage(job: Job, part: PartLayout, made: list[Samples], path: str) -> list[Block]:
    records = np.concatenate([samples.records for samples in made])
    bodies = list(chain.from_iterable(samples.bodies for samples in made))
    order = np.argsort(records["position"])
    records = records.take(order)
    ordered_bodies = list(map(bodies.__getitem__, order.tolist()))
    return write_encoded(job.folder, path, job.members, records, ordered_bodies, part.blocks_of(records["position"]))


def _segments(task: EncodeTask, path: str, blocks: list[Block]) -> list[ShardSegment]:
    by_shard = groupby(blocks, key=lambda block: block.number // task.part.blocks_per_shard)
    return [
        ShardSegment(task.part, shard, path, list(shard_blocks))
        for shard, shard_blocks in by_shard
        if shard not in task.written_shards
    ]
