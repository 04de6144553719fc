"""Rendering and checking a batch of episodes. Nothing here decodes a picture."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec import Struct

from robobake.recipes import Renderer, Rendering
from robobake.schemas.dataset import Episode
from robobake.schemas.errors import (
    EnvironmentalError,
    Problem,
    RecipeError,
    RobobakeError,
)
from robobake.schemas.findings import FALLBACK, MESSAGES, Counts, Timeline, add
from robobake.transforms.job import Job
from robobake.transforms.output.catalogue import ReusablePictures
from robobake.transforms.render.counts import count_annotations, count_samples, timeline
from robobake.transforms.render.episode import RenderedEpisode, StagedEpisode, stage_scripts
from robobake.transforms.render.statistics import Moments, measure
from robobake.transforms.render.stride import strided_rows
from robobake.transforms.source.alignment import frame_times
from robobake.transforms.source.columns import Floats
from robobake.transforms.source.frames import Frames, join_chunks, look_up, read_chunks
from robobake.transforms.source.locate import NO_EPISODE, RowGroupRef

EXAMPLES = 3  # samples kept for each branch, and timelines


class LocatedEpisode(Struct, frozen=True):
    """An episode with all that is known of where its parts are."""

    episode: Episode
    pieces: list[RowGroupRef]
    known: list[ReusablePictures]


class Example(Struct, frozen=True):
    located: LocatedEpisode
    sample: int  # among the episode's


class BatchSummary(Struct):
    """The small summary of a batch that travels on through Beam."""

    counts: Counts = msgspec.field(default_factory=Counts)
    scripts: list[StagedEpisode] = []
    problems: list[Problem] = []
    examples: dict[str, list[Example]] = {}
    timelines: list[Timeline] = []
    moments: list[tuple[str, Moments]] = []


def group_episode(
    job: Job, number: int, found: Iterable[Episode | RowGroupRef | ReusablePictures | Problem]
) -> Iterator[tuple[str, LocatedEpisode | Problem]]:
    """Join what was keyed by one episode's number, and key it by the batch that it is best read with."""
    items = list(found)
    yield from (("", item) for item in items if isinstance(item, Problem))
    pieces = sorted((it for it in items if isinstance(it, RowGroupRef)), key=lambda it: (it.file.path, it.row_group))
    if episode := next((item for item in items if isinstance(item, Episode)), None):
        known = [item for item in items if isinstance(item, ReusablePictures)]
        yield pieces[0].batch if pieces else "", LocatedEpisode(episode, pieces, known)
    elif pieces and number != NO_EPISODE and job.settings.episodes is None:
        message = (
            f"Episode {number} has rows in {pieces[0].file.path}, but the episode table under meta/ does not list it. "
            "Restore the table, or choose the listed episodes with --episodes."
        )
        yield "", Problem("unlisted episode", message, number)


def render_batch(job: Job, batch: list[LocatedEpisode | Problem]) -> BatchSummary:
    """Render each episode, and stage the scripts if the job has an output."""
    result = BatchSummary(problems=[item for item in batch if isinstance(item, Problem)])
    episodes = sorted((item for item in batch if isinstance(item, LocatedEpisode)), key=lambda it: it.episode.index)
    parts = read_chunks(job.dataset, {it.episode.index: it.pieces for it in episodes if it.episode.split})
    counts, scripts = [], []
    for located in episodes:
        episode = located.episode
        if episode.split is None:
            counts.append(Counts(frames=episode.length, left_out={"outside the declared splits": episode.length}))
            continue
        outcome = render_episode(job, located, job.damaged.get(episode.index) or parts.pop(episode.index))
        if isinstance(outcome, list):
            result.problems += outcome
            counts.append(Counts(frames=episode.length, left_out={"in a bad episode": episode.length}))
            continue
        counts.append(outcome.counts)
        _remember(job, result, located, outcome)
        if len(outcome.script.rows):
            scripts.append((episode.split, outcome.script))
    result.counts, result.scripts = Counts.total(counts), stage_scripts(job.out, scripts)
    return result


class EpisodeResult(Struct, frozen=True):
    frames: Frames
    script: RenderedEpisode
    conversations: list[Rendering]
    counts: Counts


def render_episode(job: Job, located: LocatedEpisode, parts: list[Frames] | Problem) -> EpisodeResult | list[Problem]:
    if isinstance(parts, Problem):
        return [parts]
    episode, problems = located.episode, list[Problem]()

    @contextlib.contextmanager
    def noting(place: str | None = None) -> Iterator[None]:
        try:
            yield
        except RobobakeError as error:
            if isinstance(error, EnvironmentalError):
                raise
            problems.append(Problem.of(error.at(place) if place else error, episode.index))

    with noting():
        frames = join_chunks(job.dataset, episode, parts)
    if problems:
        return problems
    video_times: dict[str, Floats] = {}
    for camera, clip in episode.clips.items():
        with noting(f"Episode {episode.index}, {camera}"):
            video_times[camera] = frame_times(job.dataset, camera, clip, frames, job.settings.align_frames)
    with noting():
        rows, renderings, counts = _render_frames(job, episode, frames)
    if problems:
        return problems

    uses = Counter(renderings)
    numbers = {rendering: number for number, rendering in enumerate(uses)}
    count_annotations(counts, frames)
    count_samples(counts, frames, rows, renderings, uses)
    script = RenderedEpisode(
        episode=episode.index,
        rows=np.array(rows, np.int64),
        conversation=np.fromiter(map(numbers.__getitem__, renderings), np.int32, len(rows)),
        conversations=[_open_json(rendering, episode.index) for rendering in uses],
        index=frames.index,
        frame_index=frames.frame_index,
        timestamp=frames.timestamp,
        arrays=frames.arrays,
        texts=frames.texts,
        video_times=video_times,
        piece=frames.piece,
        row_in_piece=frames.row,
        clips=episode.clips,
        pieces=located.pieces,
        known=located.known,
    )
    return EpisodeResult(frames, script, list(uses), counts)


def _render_frames(job: Job, episode: Episode, frames: Frames) -> tuple[list[int], list[Rendering], Counts]:
    """The rows that become samples, and the conversation of each."""
    settings, counts = job.settings, Counts(episodes=1, frames=len(frames.index))
    tasks = look_up(job.dataset.tasks, "task", episode, frames.task_index, frames.frame_index)
    times = frames.timestamp.astype(np.float32)
    rows: list[int] = strided_rows(frames, settings.stride).tolist()
    add(counts.left_out, "--stride", counts.frames - len(rows))

    def refuse(error: RobobakeError, position: int) -> RobobakeError:
        return error.at(f"Episode {episode.index}, frame {frames.frame_index[rows[position]]}")

    render = Renderer(job.recipe, rephrase_tasks=settings.rephrase_tasks).render
    indices, seconds, persistent, events = frames.index.tolist(), times.tolist(), frames.persistent, frames.events
    renderings: list[Rendering | None] = []
    try:
        for row in rows:
            renderings.append(render(indices[row], seconds[row], tasks[row], persistent[row], events[row]))
    except RobobakeError as error:
        raise refuse(error, len(renderings)) from None

    kept, cameras = set(), job.dataset.cameras
    for rendering, count in Counter(renderings).items():
        if rendering is None:
            add(counts.left_out, "no task and no matching branch", count)
            continue
        counts.matched_frames += 0 if rendering.fallback else count
        if (settings.keep == "matched" and rendering.fallback) or (
            settings.keep == "targets" and not rendering.has_target
        ):
            add(counts.left_out, f"--keep {settings.keep}", count)
            continue
        kept.add(rendering)
        if cameras and (lacking := [it for it in rendering.cameras if not isinstance(it, str) or it not in cameras]):
            way_out = "Correct the image block, or start from `robobake recipe NAME --for DATASET`"
            way_out = "Add it to --cameras" if lacking[0] in job.dataset.info.cameras else way_out
            message = f"the recipe shows the camera {lacking[0]!r}, but the build has {', '.join(cameras)}. {way_out}."
            raise refuse(RecipeError(message), renderings.index(rendering))
    samples = [it for it in renderings if it is not None and it in kept]
    return rows if len(samples) == len(rows) else [r for r, it in zip(rows, renderings) if it in kept], samples, counts


def _open_json(rendering: Rendering, episode: int) -> bytes:
    fields = {
        "messages": rendering.messages,
        "message_streams": rendering.message_streams,
        "target_message_indices": rendering.target_message_indices,
        "branch": rendering.branch,
        "fallback": rendering.fallback,
        "task": rendering.task,
        "episode_index": episode,
    }
    return msgspec.json.encode(fields)[:-1]


def _remember(job: Job, result: BatchSummary, located: LocatedEpisode, outcome: EpisodeResult) -> None:
    """Keep what the manifest and the preview show of an episode."""
    if len(result.timelines) < EXAMPLES and outcome.counts.annotated_frames:
        # A build publishes only the annotations that its samples show.
        shown = {row for it in outcome.conversations for row in it.rows} if job.out else None
        task = job.dataset.tasks[int(outcome.frames.task_index[0])]
        result.timelines.append(timeline(located.episode.index, task, outcome.frames, shown))
    by_branch: dict[str, list[int]] = {}
    for number, rendering in enumerate(outcome.conversations):
        by_branch.setdefault(FALLBACK if rendering.fallback else rendering.branch or MESSAGES, []).append(number)
    for branch, numbers in by_branch.items():
        examples = result.examples.setdefault(branch, [])
        for number in numbers[:: max(1, len(numbers) // EXAMPLES)][: EXAMPLES - len(examples)]:
            samples = np.flatnonzero(outcome.script.conversation == number)
            examples.append(Example(located, int(samples[len(samples) // 2])))
    if job.out and located.episode.split == "train":
        for name in job.without_statistics & outcome.frames.arrays.keys():
            result.moments.append(
                (name, measure(outcome.frames.arrays[name], outcome.frames.index, job.dataset.frames))
            )
