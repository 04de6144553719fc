"""The Beam transforms: wiring only. Beam moves small records, and storage moves the samples."""

import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared

from robobake.schemas.manifest import Manifest
from robobake.transforms.job import Job
from robobake.transforms.render.batches import BatchSummary, render_batch, search_files
from robobake.transforms.render.summary import DatasetSummary, summarise
from robobake.transforms.shards.assembly import Receipt, assemble_shard
from robobake.transforms.shards.encoding import Encoded, ShardSegment, encode_task, find_damage
from robobake.transforms.shards.finishing import finish_part
from robobake.transforms.shards.in_turn import receipt_counters, write_parts_in_turn
from robobake.transforms.shards.layout import PartLayout
from robobake.transforms.shards.planning import BuildPlan, plan_build, trial_tasks
from robobake.transforms.shards.publishing import Begun, Publication, begin_publishing, end_publishing, move_files
from robobake.transforms.shards.work import EncodeTask, tasks_of_part
from robobake.transforms.source import Source
from robobake.transforms.source.locate import join_batches, join_clues, searches
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.opening import SourceAddress
from robobake.transforms.steps import Step, Workers, run_task

COUNTERS = "robobake"  # the namespace of every counter

T = TypeVar("T")
PCollection = Any


class _Transform(beam.PTransform):  # type: ignore[misc]
    """A dataclass that is a transform. One with `workers` hands its tasks to them, and not to Beam's own."""

    def __post_init__(self) -> None:
        super().__init__()


@dataclasses.dataclass(eq=False)
class Bake(_Transform):
    """The whole build, or update. Yields the `Manifest`."""

    job: Job
    source: Source
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        summaries = pipeline | GroupByEpisode(job, self.source, self.workers) | Render(job, self.workers)
        if self.workers:
            plan = summaries | _Plan(job) | "WriteParts" >> beam.Map(_write_in_turn, job, _Nearby(self.workers))
            return (plan,) | Publish(job, self.source, self.workers)
        planned = summaries | LayOut(job)
        finished = planned["units"] | Encode(job) | Shuffle() | WriteShards(job)
        return (planned["plan"], finished) | Publish(job, self.source)


@dataclasses.dataclass(eq=False)
class Inspect(_Transform):
    """A build's first steps. Pickles the `DatasetSummary` to the local `path`.

    With `decode`, every picture is decoded too, and the job's folder gets a note of each episode that fails.
    """

    job: Job
    source: Source
    path: str
    decode: bool = False
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        summaries = pipeline | GroupByEpisode(job, self.source, self.workers) | Render(job, self.workers)
        summary = summaries | _Gather() | "Summarise" >> beam.Map(_save_summary, job, self.path)
        if not self.decode:
            return summary
        tasks = summary | "Cut" >> beam.FlatMap(lambda found: trial_tasks(job, found))
        return tasks | "Decode" >> beam.ParDo(_Work(find_damage, job, self.workers))


@dataclasses.dataclass(eq=False)
class GroupByEpisode(_Transform):
    """Finds the row groups that hold each episode, and yields each `Batch` of episodes that are best read together."""

    job: Job
    source: Source
    workers: Workers | None = None

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        source = _Nearby(self.source, SourceAddress.of(self.source).open)
        return (
            pipeline
            | "Start" >> beam.Impulse()
            | "List" >> beam.FlatMap(lambda _: enumerate(searches(source.get())))
            | _Spread()
            | "Search" >> beam.ParDo(_Work(search_files, job, self.workers, dict.items))  # (episode, Clues)
            | "ByEpisode" >> beam.GroupByKey()
            | "Join" >> beam.FlatMap(lambda found: join_clues(job.settings, *found))  # (batch's key, Batch)
            | "ByBatch" >> beam.GroupByKey()
            | "Batches" >> beam.Map(lambda group: join_batches(group[1]))
        )


@dataclasses.dataclass(eq=False)
class Render(_Transform):
    """Renders and checks each batch, stages its text and arrays, and yields its `BatchSummary`."""

    job: Job
    workers: Workers | None = None

    def expand(self, batches: PCollection) -> PCollection:
        return batches | beam.ParDo(_Work(render_batch, self.job, self.workers, _count_rendered))


@dataclasses.dataclass(eq=False)
class LayOut(_Transform):
    """Stops at any problem. Otherwise claims the output, and yields the `plan`, and each `EncodeTask` as `units`."""

    job: Job

    def expand(self, summaries: PCollection) -> dict[str, PCollection]:
        plan = summaries | _Plan(self.job)
        tasks = (
            plan
            | "Parts" >> beam.FlatMap(lambda planned: enumerate(planned.parts_to_write if planned else ()))
            | "SpreadParts" >> _Spread()
            | "Cut" >> beam.ParDo(_Work(tasks_of_part, self.job, None, _keyed_by_name))  # (key, EncodeTask)
            | "SpreadTasks" >> _Spread()
        )
        return {"plan": plan, "units": tasks}


@dataclasses.dataclass(eq=False)
class Encode(_Transform):
    """Decodes and encodes each task into a staged file, and yields a `ShardSegment` for each shard in it."""

    job: Job

    def expand(self, tasks: PCollection) -> PCollection:
        return tasks | beam.ParDo(_Work(encode_task, self.job, None, _count_encoded))


class Shuffle(beam.PTransform):  # type: ignore[misc]
    """Yields each shard's segments as one list."""

    def expand(self, segments: PCollection) -> PCollection:
        keyed = segments | "Key" >> beam.Map(lambda segment: (segment.part.staged.shard_path(segment.shard), segment))
        return keyed | beam.GroupByKey() | beam.Map(_values)


@dataclasses.dataclass(eq=False)
class WriteShards(_Transform):
    """Writes each shard with its index and table, and yields each `FinishedPart`."""

    job: Job

    def expand(self, shards: PCollection) -> PCollection:
        return (
            shards
            | "Assemble" >> beam.ParDo(_Work(assemble_shard, self.job, None, _count_written))  # (part's name, part)
            | "ByPart" >> beam.GroupByKey()
            | "Parts" >> beam.Map(lambda group: next(iter(group[1])))
            | "Finish" >> beam.ParDo(_Work(finish_part, self.job))
        )


@dataclasses.dataclass(eq=False)
class Publish(_Transform):
    """Takes the plan and the finished parts, puts the build in place, and yields its `Manifest`."""

    job: Job
    source: Source
    workers: Workers | None = None

    def expand(self, plan_and_parts: tuple[PCollection, ...]) -> PCollection:
        job = self.job
        source = _Nearby(self.source, SourceAddress.of(self.source).open)
        plan, *parts = plan_and_parts
        if parts:
            plan = plan_and_parts | beam.Flatten() | "AllParts" >> _Gather() | "ThePlan" >> beam.Map(_find_plan)
        moves = (
            plan
            | "Task" >> beam.Map(lambda planned: Publication(source.get().without_episodes(), planned))
            | "Begin" >> beam.ParDo(_Work(begin_publishing, job, self.workers, _count_begun, when_late=Begun([], {})))
        )  # (number, some moves)
        if not job.folder.store.moves_are_free:
            moved = moves | _Spread() | "Move" >> beam.ParDo(_Work(move_files, job, self.workers, when_late=0))
            moves = moved | "AllMoves" >> _Gather()
        return moves | "End" >> beam.Map(_end_publishing, job)


@dataclasses.dataclass(eq=False)
class _Plan(_Transform):
    """Yields the `BuildPlan`, or None if a twin of this job has finished the build."""

    job: Job

    def expand(self, summaries: PCollection) -> PCollection:
        job = self.job
        return summaries | _Gather() | "Plan" >> beam.Map(lambda found: run_task(plan_build, job, found, OpenFiles()))


class _Nearby(Generic[T]):
    """Hands an object to a step without putting it into the job's graph.

    A step in this process gets the object itself. One elsewhere calls `otherwise`, once for its process.
    """

    def __init__(self, value: T, otherwise: Callable[[], T] | None = None) -> None:
        self._shared = Shared()
        self._otherwise = otherwise
        self._shared.acquire(lambda: value)

    def get(self) -> T:
        value: T = self._shared.acquire(self._otherwise)
        return value


class _Work(beam.DoFn):  # type: ignore[misc]
    """Runs a step on each element, and yields what `unpack` makes of its result."""

    def __init__(
        self,
        step: Step[Any, Any],
        job: Job,
        workers: Workers | None = None,
        unpack: Callable[[Any], Iterable[Any]] = lambda result: [result],
        when_late: object = None,
    ) -> None:
        self._step = step
        self._job = job
        self._workers = _Nearby(workers) if workers else None
        self._unpack = unpack
        self._when_late = when_late  # stands for the result of a task that had nothing left to do

    def setup(self) -> None:
        self._open_files = OpenFiles()

    def start_bundle(self) -> None:
        self._started: list[Callable[[], Any]] = []

    def process(self, element: Any) -> Any:
        if self._workers:
            self._started.append(self._workers.get().submit(self._step, self._job, element))
        else:
            yield from self._outputs(run_task(self._step, self._job, element, self._open_files))

    def finish_bundle(self) -> Any:
        self._started.reverse()
        while self._started:
            wait = self._started.pop()
            yield from map(GlobalWindows.windowed_value, self._outputs(wait()))

    def teardown(self) -> None:
        self._open_files.close()

    def _outputs(self, result: Any) -> Iterable[Any]:
        result = self._when_late if result is None else result
        return () if result is None else self._unpack(result)


class _Gather(beam.PTransform):  # type: ignore[misc]
    """All elements as one list."""

    def expand(self, elements: PCollection) -> PCollection:
        return elements | "Key" >> beam.Map(lambda element: (0, element)) | beam.GroupByKey() | beam.Map(_values)


class _Spread(beam.PTransform):  # type: ignore[misc]
    """Shares `(key, task)` pairs out among a cluster's workers, and yields the tasks."""

    def expand(self, keyed: PCollection) -> PCollection:
        return keyed | beam.GroupByKey() | beam.FlatMap(_values)


def _values(group: Any) -> Any:
    return list(group[1])


def _save_summary(batches: Any, job: Job, path: str) -> DatasetSummary:
    summary = summarise(job, batches)
    Path(path).write_bytes(pickle.dumps(summary))
    return summary


def _keyed_by_name(tasks: list[EncodeTask]) -> list[tuple[str, EncodeTask]]:
    return [(task.name, task) for task in tasks]


def _write_in_turn(plan: Any, job: Job, workers: Any) -> Any:
    if plan:
        _count(write_parts_in_turn(job, plan.parts_to_write, workers.get()))
    return plan


def _find_plan(plan_and_parts: Any) -> Any:
    return next((element for element in plan_and_parts if isinstance(element, BuildPlan)), None)


def _end_publishing(_: Any, job: Job) -> Manifest:
    return end_publishing(job)


def _count(counters: Mapping[str, int]) -> None:
    for name, value in counters.items():
        Metrics.counter(COUNTERS, name).inc(value)


def _count_rendered(summary: BatchSummary) -> Iterator[BatchSummary]:
    _count(summary.counters)
    yield summary


def _count_encoded(encoded: Encoded) -> list[ShardSegment]:
    _count(encoded.counters)
    return encoded.segments


def _count_written(receipt: Receipt) -> Iterator[tuple[str, PartLayout]]:
    _count(receipt_counters(receipt))
    yield receipt.part.staged.name, receipt.part


def _count_begun(begun: Begun) -> Iterable[tuple[int, Any]]:
    _count(begun.counters)
    return enumerate(begun.moves or [[]])  # the last step runs only if something reaches it
