"""Rendering and checking a batch of episodes. Nothing here decodes a picture."""

from collections import Counter

import msgspec
import numpy as np
from msgspec import Struct, structs

from robobake.recipes import Rendering
from robobake.schemas.errors import EnvironmentalError, Problem, RobobakeError
from robobake.schemas.findings import Counts
from robobake.transforms.job import Job
from robobake.transforms.output.tar import member_bytes
from robobake.transforms.render.conversations import open_json, render_conversations
from robobake.transforms.render.counts import count_absolute_coordinates, count_annotations, count_samples
from robobake.transforms.render.editing import edit_conversations
from robobake.transforms.render.episode import EpisodeSummary, RenderedEpisode, stage_episodes
from robobake.transforms.render.examples import Examples
from robobake.transforms.render.identity import hash_contents, recognise
from robobake.transforms.render.imports import stage_tasks
from robobake.transforms.render.oddities import remark_on_rows
from robobake.transforms.source.annotations.merging import Tally, annotate
from robobake.transforms.source.annotations.spans import TASK
from robobake.transforms.source.blame import check_unchanged
from robobake.transforms.source.cameras.picture_checks import check_pictures
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.reshaping import reshape_frames
from robobake.transforms.source.rows.frames import Frames
from robobake.transforms.source.rows.locate import Batch, Clues, LocatedEpisode, Search, rows_per_batch, search
from robobake.transforms.source.rows.reading import read_episodes

_FRAME_FIELDS_BYTES = 64  # about what a frame's own fields add to its conversation's JSON


class BatchSummary(Struct):
    """What travels on through Beam. The episodes' text and arrays are staged."""

    counts: Counts = msgspec.field(default_factory=Counts)
    episodes: list[EpisodeSummary] = []
    problems: list[Problem] = []
    examples: Examples = msgspec.field(default_factory=Examples)
    imported: Tally = msgspec.field(default_factory=Counter)
    has_stored_rows: bool = False  # whether any episode is annotated without imports

    @property
    def counters(self) -> dict[str, int]:
        """What it adds to the job's counters."""
        totals = {name: getattr(self.counts, name) for name in ("episodes", "frames", "samples", "fallbacks")}
        return totals | {f"branch_{name}": samples for name, samples in self.counts.branches.items()}


class EpisodeResult(Struct, frozen=True):
    """A rendered episode, with what it was rendered from."""

    frames: Frames
    tasks: list[str]
    rendered: RenderedEpisode
    conversations: list[Rendering]  # in the order of `rendered.conversations`
    imported: Tally
    has_stored_rows: bool


def search_files(job: Job, where: Search, open_files: OpenFiles) -> dict[int, Clues]:
    """The step before rendering, which finds the batches."""
    return search(job.dataset, job.settings, where)


def render_batch(job: Job, batch: Batch, open_files: OpenFiles) -> BatchSummary:
    """Render each episode, and stage it if the job has an output."""
    collector = _Collector(job)
    collector.summary.problems += batch.problems
    wanted = []
    for located in sorted(batch.episodes, key=lambda located: located.episode.index):
        if located.episode.split is None:
            collector.leave_out(located, "outside the declared splits")
        else:
            wanted.append(located)
    for located, frames in read_episodes(job.dataset, wanted, open_files):
        result = render_episode(job, located, frames, open_files)
        if isinstance(result, list):
            check_unchanged(job.dataset.store, located.files)
            collector.refuse(located, result)
        else:
            collector.add(located, result, open_files)
    collector.flush()
    return collector.summary


def render_episode(
    job: Job, located: LocatedEpisode, frames: Frames | Problem, open_files: OpenFiles
) -> EpisodeResult | list[Problem]:
    """Check an episode's videos against its rows, and apply the recipe. All its problems are given at once."""
    if isinstance(frames, Problem):
        return [frames]
    episode = located.episode
    source_counts = Counts()
    sources = check_pictures(job.dataset.stored, job.settings, located, frames, source_counts, open_files)
    problems = sources if isinstance(sources, list) else []
    has_stored_rows = any(frames.persistent) or any(frames.events)
    try:
        annotated = annotate(job.dataset.stored, episode, frames, source_counts, open_files)
        frames = reshape_frames(job.dataset, episode.index, annotated.frames, source_counts)
        tasks = annotated.tasks
        samples = render_conversations(job.dataset, job.recipe, job.settings, episode, frames, tasks)
        if job.edit:
            samples = edit_conversations(job.edit, episode.index, frames, samples)
    except EnvironmentalError:
        raise
    except RobobakeError as error:
        problems.append(Problem.of(error, episode.index))
    if problems or isinstance(sources, list):
        return problems

    uses = Counter(samples.renderings)
    numbers = {rendering: number for number, rendering in enumerate(uses)}
    count_annotations(samples.counts, frames)
    remark_on_rows(samples.counts, job.dataset, episode, frames, tasks)
    count_samples(samples.counts, episode.index, frames, samples.rows, samples.renderings, uses)
    if job.settings.cameras and (job.settings.pictures.size or job.settings.pictures.max_side):
        samples.counts.absolute_coordinates = count_absolute_coordinates(uses)
    rendered = RenderedEpisode(
        episode=episode.index,
        counts=Counts.total([samples.counts, source_counts]),
        rows=np.array(samples.rows, np.int64),
        conversation=np.fromiter(map(numbers.__getitem__, samples.renderings), np.int32, len(samples.rows)),
        conversations=[open_json(rendering, episode.index) for rendering in uses],
        index=frames.index,
        frame_index=frames.frame_index,
        timestamp=frames.timestamp,
        arrays=frames.arrays,
        texts=frames.texts,
        pictures=sources,
    )
    return EpisodeResult(frames, tasks, rendered, list(uses), annotated.imported, has_stored_rows)


def _json_bytes(rendered: RenderedEpisode) -> int:
    """What the JSON of an episode's samples takes in a tar."""
    sizes = np.array([len(conversation) for conversation in rendered.conversations], np.int64)
    text_columns = len(msgspec.json.encode(rendered.texts)) // len(rendered.index)
    return int(member_bytes(sizes[rendered.conversation] + _FRAME_FIELDS_BYTES + text_columns).sum())


class _Collector:
    """Sums a batch up, and stages its episodes a few thousand rows at a time: one row group can hold millions."""

    def __init__(self, job: Job) -> None:
        self.summary = BatchSummary()
        self._job = job
        self._most_rows = rows_per_batch(job.dataset, job.settings)
        self._counts: list[Counts] = []
        self._waiting: list[tuple[EpisodeSummary, RenderedEpisode]] = []
        self._waiting_rows = 0
        self._waiting_tasks: set[str] = set()

    def leave_out(self, located: LocatedEpisode, reason: str) -> None:
        frames = located.episode.length
        self._counts.append(Counts(frames=frames, left_out={reason: frames}))

    def refuse(self, located: LocatedEpisode, problems: list[Problem]) -> None:
        self.summary.problems += problems
        self.leave_out(located, "in a bad episode")

    def add(self, located: LocatedEpisode, result: EpisodeResult, open_files: OpenFiles) -> None:
        rendered = result.rendered
        summary = EpisodeSummary(
            index=rendered.episode,
            split=str(located.episode.split),
            frames=len(rendered.index),
            samples=len(rendered.rows),
            json_bytes=_json_bytes(rendered),
            contents=hash_contents(result.frames, result.tasks, rendered),
        )
        summary = recognise(self._job, summary, rendered, open_files)
        if summary.damage:
            self.summary.episodes.append(summary)
            self.refuse(located, [summary.damage.problem])
            return
        self._counts.append(rendered.counts)
        self.summary.imported.update(result.imported)
        self.summary.has_stored_rows |= result.has_stored_rows
        # A build publishes only the annotations that its samples show.
        first_task = result.conversations[0].task if result.conversations else ""
        self.summary.examples.consider(
            located, result.frames, first_task or "", rendered, result.conversations, only_shown=bool(self._job.out)
        )
        if self._waiting_rows >= 2 * self._most_rows:
            self.flush()
        self._waiting.append((summary, rendered))
        self._waiting_rows += summary.frames
        if any(what == TASK for _, what in result.imported):
            self._waiting_tasks.update(rendering.task for rendering in result.conversations if rendering.task)

    def flush(self) -> None:
        self.summary.counts = Counts.total([self.summary.counts, *self._counts])
        summaries = [summary for summary, _ in self._waiting]
        if self._job.out and summaries:
            ranges = stage_episodes(self._job.out, [rendered for _, rendered in self._waiting])
            stage_tasks(self._job.out, self._waiting_tasks)
            summaries = [structs.replace(summary, staged=staged) for summary, staged in zip(summaries, ranges)]
        self.summary.episodes += summaries
        self._counts = []
        self._waiting = []
        self._waiting_tasks = set()
        self._waiting_rows = 0
