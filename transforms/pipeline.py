"""The Beam transforms: wiring only. Beam moves small records, and storage moves the samples.

Each transform takes one job, or a list of them for the datasets of a mixture. The comments give each element's value.
"""

import dataclasses
import pickle
from collections import UserList
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.render.batches import BatchSummary, render_batch, search_files
from robobake.transforms.render.summary import DatasetSummary, summarise
from robobake.transforms.shards.assembly import Receipt, assemble_shard
from robobake.transforms.shards.encoding import Encoded, encode_task, find_damage
from robobake.transforms.shards.finishing import finish_part
from robobake.transforms.shards.gathering import gather_pictures
from robobake.transforms.shards.in_turn import write_parts_in_turn
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.planning import NO_PLAN, BuildPlan, plan_build, trial_tasks
from robobake.transforms.shards.publishing import Begun, Publication, begin_publishing, last_step, move_files
from robobake.transforms.shards.work import EncodeTask, tasks_of_part
from robobake.transforms.source import Source
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.opening import SourceAddress
from robobake.transforms.source.rows.locate import join_batches, join_clues, searches
from robobake.transforms.staged_source import StagedSource
from robobake.transforms.steps import Workers, run_task
from robobake.transforms.wiring import Each, Gather, Group, Nearby, NearbyJobs, PCollection, Spread, Work, count

SUMMARY = "summary"  # the file that `Inspect` writes

Jobs = Job | Sequence[Job]
Sources = Source | Sequence[Source | StagedSource]  # one for each job


class _Transform(beam.PTransform):  # type: ignore[misc]
    """A dataclass that is a transform. One with `workers` hands its tasks to them, and not to Beam's own."""

    job: Jobs
    workers: Workers | None = None

    def __post_init__(self) -> None:
        super().__init__()
        # `Nearby` refers to this weakly, which a plain list does not allow.
        self._listed = UserList([self.job] if isinstance(self.job, Job) else self.job)
        self.jobs: Sequence[Job] = NearbyJobs(self._listed) if self.workers else self._listed.data


@dataclasses.dataclass(eq=False)
class Bake(_Transform):
    """The whole build, or update. Yields each job's `Manifest`."""

    job: Jobs
    source: Sources
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        jobs = self.jobs
        summaries = pipeline | GroupByEpisode(jobs, self.source, self.workers) | Render(jobs, self.workers)
        if self.workers:
            plans = summaries | _Plan(jobs, self.workers) | _WriteInTurn(jobs, self.workers)
            return (plans,) | Publish(jobs, self.source, self.workers)
        planned = summaries | LayOut(jobs)
        finished = planned["units"] | Encode(jobs) | Shuffle() | WriteShards(jobs)
        return (planned["plan"], finished) | Publish(jobs, self.source)


@dataclasses.dataclass(eq=False)
class Inspect(_Transform):
    """A build's first steps. Pickles each job's `DatasetSummary` into its store among `results`, as `SUMMARY`.

    With `decode`, every picture is decoded too, and the job's own folder gets a note of each episode that fails.
    """

    job: Jobs
    source: Sources
    results: Sequence[Store]
    decode: bool = False
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        jobs = self.jobs
        results = self.results
        summaries = (
            pipeline
            | GroupByEpisode(jobs, self.source, self.workers)
            | Render(jobs, self.workers)
            | Gather()
            | "Summarise" >> Each(lambda number, batches: [_save_summary(jobs[number], batches, results[number])])
        )
        if not self.decode:
            return summaries
        tasks = summaries | "Cut" >> Each(lambda number, summary: trial_tasks(jobs[number], summary))
        if not self.workers:
            tasks = tasks | "Key" >> Each(lambda number, task: _keyed_by_name([task])) | Spread()
        return tasks | "Decode" >> beam.ParDo(Work(find_damage, jobs, self.workers))


@dataclasses.dataclass(eq=False)
class GroupByEpisode(_Transform):
    """Finds the row groups that hold each episode, and yields each `Batch` of episodes that are best read together."""

    job: Jobs
    source: Sources
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        jobs = self.jobs
        with_source = _with_source(jobs, self.source, self.workers)
        return (
            pipeline
            | "Jobs" >> beam.Create([(number, None) for number in range(len(jobs))], reshuffle=not self.workers)
            | "List" >> Each(lambda number, _: with_source(number, lambda source: list(enumerate(searches(source)))))
            | Spread()  # Search
            | "Search" >> beam.ParDo(Work(search_files, jobs, self.workers, dict.items))  # (episode, Clues)
            | "ByEpisode" >> Group(lambda number, episode, clues: join_clues(jobs[number].settings, episode, clues))
            | "ByBatch" >> Group(lambda number, key, batches: [join_batches(batches)])
        )


@dataclasses.dataclass(eq=False)
class Render(_Transform):
    """Renders and checks each batch, stages its text and arrays, and yields its `BatchSummary`."""

    job: Jobs
    workers: Workers | None = None

    def expand(self, batches: PCollection) -> PCollection:
        return batches | beam.ParDo(Work(render_batch, self.jobs, self.workers, _count_rendered))


@dataclasses.dataclass(eq=False)
class LayOut(_Transform):
    """Stops at any problem. Otherwise claims the output, and yields the `plan`, and each `EncodeTask` as `units`."""

    job: Jobs

    def expand(self, summaries: PCollection) -> dict[str, PCollection]:
        plans = summaries | _Plan(self.jobs)
        tasks = (
            plans
            | "Parts" >> Each(lambda number, plan: enumerate(plan.parts_to_write))
            | "SpreadParts" >> Spread()  # PartLayout
            | "Cut" >> beam.ParDo(Work(tasks_of_part, self.jobs, unpack=_keyed_by_name))
            | "SpreadTasks" >> Spread()
        )
        return {"plan": plans, "units": tasks}


@dataclasses.dataclass(eq=False)
class Encode(_Transform):
    """Decodes and encodes each task into a staged file, and yields a `ShardSegment` for each shard in it."""

    job: Jobs

    def expand(self, tasks: PCollection) -> PCollection:
        encoded = tasks | beam.ParDo(Work(encode_task, self.jobs, unpack=_count_encoded))
        of_samples = encoded | "Segments" >> Each(lambda number, result: result.segments)
        of_pictures = (
            encoded
            | "Loans" >> Each(lambda number, result: [(loan.key, loan) for loan in result.loans])
            | "ByLender" >> Group(lambda number, key, loans: [list(loans)])
            | "Gather" >> beam.ParDo(Work(gather_pictures, self.jobs, unpack=list))
        )
        return (of_samples, of_pictures) | beam.Flatten()


class Shuffle(beam.PTransform):  # type: ignore[misc]
    """Yields each shard's segments as one list."""

    def expand(self, segments: PCollection) -> PCollection:
        return (
            segments
            | "Key" >> Each(lambda number, segment: [(segment.part.staged.shard_path(segment.shard), segment)])
            | "ByShard" >> Group(lambda number, shard, found: [list(found)])
        )


@dataclasses.dataclass(eq=False)
class WriteShards(_Transform):
    """Writes each shard with its index and table, and yields each `FinishedPart`."""

    job: Jobs

    def expand(self, shards: PCollection) -> PCollection:
        return (
            shards
            | "Assemble" >> beam.ParDo(Work(assemble_shard, self.jobs, unpack=_count_written))  # (name, PartLayout)
            | "ByPart" >> Group(lambda number, name, parts: [next(iter(parts))])
            | "Finish" >> beam.ParDo(Work(finish_part, self.jobs))
        )


@dataclasses.dataclass(eq=False)
class Publish(_Transform):
    """Takes the plans and the finished parts, puts each build in place, and yields its `Manifest` alone."""

    job: Jobs
    source: Sources
    workers: Workers | None = None

    def expand(self, plans_and_parts: tuple[PCollection, ...]) -> PCollection:
        jobs = self.jobs
        with_source = _with_source(jobs, self.source, self.workers)
        plans, *parts = plans_and_parts
        if parts:
            plans = plans_and_parts | beam.Flatten() | "AllParts" >> Gather() | "Plans" >> Each(_plans_among)
        begin = Work(begin_publishing, jobs, self.workers, _count_begun, when_late=Begun([], {}))
        moves = (
            plans
            | "Task" >> Each(lambda number, plan: with_source(number, lambda source: [Publication.of(source, plan)]))
            | "Begin" >> beam.ParDo(begin)  # (key, some moves)
        )
        if not jobs[0].folder.store.moves_are_free:
            move = Work(move_files, jobs, self.workers, when_late=0)
            moves = moves | Spread() | "Move" >> beam.ParDo(move) | "AllMoves" >> Gather()
        return moves | "End" >> beam.ParDo(Work(last_step, jobs)) | beam.Values()


@dataclasses.dataclass(eq=False)
class _Plan(_Transform):
    """Yields each job's `BuildPlan`."""

    job: Jobs
    workers: Workers | None = None

    def expand(self, summaries: PCollection) -> PCollection:
        return summaries | Gather() | "Plan" >> beam.ParDo(Work(plan_build, self.jobs, self.workers, when_late=NO_PLAN))


@dataclasses.dataclass(eq=False)
class _WriteInTurn(_Transform):
    """`Encode`, `Shuffle` and `WriteShards` on this machine's workers, a part at a time. Passes the plans on."""

    job: Jobs
    workers: Workers

    def expand(self, plans: PCollection) -> PCollection:
        jobs = self.jobs
        workers = Nearby(self.workers)

        def write(group: Any) -> Any:
            numbered = sorted(group[1], key=lambda element: element[0])
            parts = [(jobs[number], part) for number, plan in numbered for part in plan.parts_to_write]
            count(write_parts_in_turn(parts, workers.get()))
            return numbered

        return plans | "AllJobs" >> beam.Map(lambda element: (0, element)) | beam.GroupByKey() | beam.FlatMap(write)


def _with_source(
    jobs: Sequence[Job], sources: Sources, workers: Workers | None
) -> Callable[[int, Callable[[Source], list[Any]]], list[Any]]:
    """Gives a step a job's source. Opening it again on a cluster may fail, so it is done as a task of that job."""
    openers = [_opener(source, workers) for source in ([sources] if isinstance(sources, Source) else sources)]

    def call(number: int, function: Callable[[Source], list[Any]]) -> list[Any]:
        return run_task(lambda *_: function(openers[number]()), jobs[number], None, OpenFiles()) or []

    return call


def _opener(source: Source | StagedSource, workers: Workers | None) -> Callable[[], Source]:
    if isinstance(source, StagedSource):
        return source.open
    return Nearby(source, None if workers else SourceAddress.of(source).open).get


def _save_summary(job: Job, batches: list[BatchSummary], results: Store) -> DatasetSummary:
    summary = summarise(job, batches)
    results.create(SUMMARY, lambda write: write(pickle.dumps(summary)), "partial")
    return summary


def _keyed_by_name(tasks: list[EncodeTask]) -> list[tuple[str, EncodeTask]]:
    return [(task.name, task) for task in tasks]


def _plans_among(number: int, plan_and_parts: list[Any]) -> list[BuildPlan]:
    return [value for value in plan_and_parts if isinstance(value, BuildPlan)]


def _count_rendered(summary: BatchSummary) -> Iterator[BatchSummary]:
    count(summary.counters)
    yield summary


def _count_encoded(encoded: Encoded) -> Iterator[Encoded]:
    count(encoded.counters)
    yield encoded


def _count_written(receipt: Receipt) -> Iterator[tuple[str, PartLayout]]:
    count(receipt.counters)
    yield receipt.part.staged.name, receipt.part


def _count_begun(begun: Begun) -> Iterable[tuple[int, Any]]:
    count(begun.counters)
    return enumerate(begun.moves or [[]])  # the last step runs only if something reaches it
