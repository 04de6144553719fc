"""The encoding step: a task's samples become one staged file, already in the order of the output."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec import Struct

from robobake.schemas.errors import EpisodeError, Problem, SourceChangedError
from robobake.transforms.job import Job
from robobake.transforms.output.encoded import EncodedFile, read_encoded_file, write_encoded
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.render.episode import RenderedEpisode, read_staged_episodes
from robobake.transforms.shards.damage import note_damage, spoil_part
from robobake.transforms.shards.gathering import Loan, remote_loans
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.marks import is_finished
from robobake.transforms.shards.reuse import reusable_pictures
from robobake.transforms.shards.samples import Samples, make_samples
from robobake.transforms.shards.segments import ShardSegment, segments_of
from robobake.transforms.shards.work import EncodeTask
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.open_files import OpenFiles, Shelf

_Loaded = tuple[RenderedEpisode, ReusablePictures]
_EPISODES: Shelf[list[_Loaded]] = Shelf(1)  # a long episode is many tasks


class Encoded(Struct, frozen=True):
    """The result of a task."""

    segments: list[ShardSegment] = []
    loans: list[Loan] = []
    counters: dict[str, int] = {}


def encode_task(job: Job, task: EncodeTask, open_files: OpenFiles) -> Encoded:
    """Make and stage a task's samples, unless an earlier run has. A bad episode spoils the part, but no picture."""
    folder = job.folder
    folder.check_claim()
    if not task.samples or is_finished(folder, task.part):
        return Encoded()
    file = _staged_before(job, task)
    if file:
        return _result(job, task, file, {"samples_resumed": task.samples}, open_files)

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
        spoil_part(job, task.part, problems[0])
        return Encoded(counters=counters)

    file = _stage(job, task.part, made, _staged_path(job, task))
    counters |= {"samples_encoded": task.samples, "bytes_staged": file.blocks[-1].end}
    return _result(job, task, file, counters, open_files)


def find_damage(job: Job, task: EncodeTask, open_files: OpenFiles) -> None:
    """Do a task's work, and keep only the notes of what went wrong."""
    for _ in _make_slices(job, task, open_files):
        pass


def _staged_path(job: Job, task: EncodeTask) -> str:
    return task.part.staged.encoded_path(job.folder.store, task.name, task.samples)


def _staged_before(job: Job, task: EncodeTask) -> EncodedFile | None:
    for earlier in task.equivalents:
        file = read_encoded_file(job.folder.store, _staged_path(job, earlier))
        if file:
            return file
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
            yield note_damage(job, episode, episode_slice.first, error, open_files)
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


def _salvage(job: Job, task: EncodeTask, made: list[Samples]) -> None:
    """Keep the pictures that were decoded, which the part's next layout will find by their keys."""
    if any(samples.pictures_encoded for samples in made):
        _stage(job, task.part, made, task.part.staged.salvaged_path(task.name))


def _stage(job: Job, part: PartLayout, made: list[Samples], path: str) -> EncodedFile:
    records = np.concatenate([samples.records for samples in made])
    bodies = list(chain.from_iterable(samples.bodies for samples in made))
    order = np.argsort(records["position"])
    records = records.take(order)
    ordered_bodies = list(map(bodies.__getitem__, order.tolist()))
    return write_encoded(job.folder, path, job.members, records, ordered_bodies, part.blocks_of(records["position"]))


def _result(job: Job, task: EncodeTask, file: EncodedFile, counters: dict[str, int], open_files: OpenFiles) -> Encoded:
    return Encoded(list(segments_of(task, file)), list(remote_loans(job, task, file, open_files)), counters)
