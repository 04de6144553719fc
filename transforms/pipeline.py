"""The Beam transforms: wiring only. Beam moves small records, and storage moves the samples."""

import dataclasses
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from robobake.schemas.errors import Problem
from robobake.transforms import workers
from robobake.transforms.job import Job
from robobake.transforms.render.batches import BatchSummary, group_episode, render_batch
from robobake.transforms.render.searches import search, searches
from robobake.transforms.render.summary import DatasetSummary, survey
from robobake.transforms.shards.assembly import Receipt, assemble_shard
from robobake.transforms.shards.encoding import Encoded, ShardSegment, encode_task, find_damage
from robobake.transforms.shards.layout import lay_out
from robobake.transforms.shards.planning import BuildPlan, plan
from robobake.transforms.shards.publishing import publish
from robobake.transforms.source import Source

COUNTERS = "robobake"  # the namespace of every counter
PCollection = Any


class _Step(beam.PTransform):  # type: ignore[misc]
    def __post_init__(self) -> None:
        super().__init__()


@dataclasses.dataclass(eq=False)
class Bake(_Step):
    """The whole build. Yields the `Manifest`."""

    job: Job
    source: Source

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        planned = pipeline | GroupByEpisode(job, self.source) | Render(job) | LayOut(job)
        receipts = planned["units"] | Encode(job) | Shuffle() | WriteShards(job)
        return (planned["plan"], receipts) | Publish(job, self.source)


@dataclasses.dataclass(eq=False)
class Inspect(_Step):
    """A build without its output. Pickles the `DatasetSummary` to the local `path`, with what decoding finds wrong.

    Pictures are decoded only if the job has a folder to stage its scripts in.
    """

    job: Job
    source: Source
    path: str

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        summaries = pipeline | GroupByEpisode(job, self.source) | Render(job) | "Summaries" >> _Gather()
        surveyed = summaries | beam.FlatMap(_survey, job).with_outputs("survey", main="units")
        damage = surveyed.units | "Decode" >> beam.ParDo(_Work(find_damage, job, list))
        return (surveyed.survey, damage) | beam.Flatten() | _Gather() | beam.Map(_save, self.path)


@dataclasses.dataclass(eq=False)
class GroupByEpisode(_Step):
    """Yields each episode with the row groups that hold it (`LocatedEpisode`), in lists that are best read together."""

    job: Job
    source: Source

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        return (
            pipeline
            | "Open" >> beam.Create([_pack(self.source)])
            | "List" >> beam.FlatMap(lambda packed: enumerate(searches(job, _unpack(packed))))
            | _Spread()
            | "Search" >> beam.ParDo(_Work(search, job, list))  # (episode, Episode | Piece | Known | Problem)
            | "ByEpisode" >> beam.GroupByKey()
            | "Join" >> beam.FlatMap(lambda item: group_episode(job, *item))  # (batch, Located | Problem)
            | "ByBatch" >> beam.GroupByKey()
            | "Batches" >> beam.Map(_values)
        )


@dataclasses.dataclass(eq=False)
class Render(_Step):
    """Renders and checks each batch, stages its text and arrays, and yields its summary (`BatchSummary`)."""

    job: Job

    def expand(self, batches: PCollection) -> PCollection:
        return batches | beam.ParDo(_Work(render_batch, self.job, _count_rendered))


@dataclasses.dataclass(eq=False)
class LayOut(_Step):
    """Stops at any problem. Otherwise claims the output, and yields the `plan` and the `units` of work."""

    job: Job

    def expand(self, summaries: PCollection) -> dict[str, PCollection]:
        planned = summaries | _Gather() | "Plan" >> beam.FlatMap(_plan, self.job).with_outputs("plan", main="units")
        return {"plan": planned.plan, "units": planned.units | _Spread()}


@dataclasses.dataclass(eq=False)
class Encode(_Step):
    """Decodes and encodes each task into a staged file, and yields a `ShardSegment` for each shard in it."""

    job: Job

    def expand(self, units: PCollection) -> PCollection:
        return units | beam.ParDo(_Work(encode_task, self.job, _count_encoded))


class Shuffle(beam.PTransform):  # type: ignore[misc]
    """Yields each shard's runs as one list."""

    def expand(self, runs: PCollection) -> PCollection:
        keyed = runs | "Key" >> beam.Map(lambda run: (run.split.path(run.shard), run))
        return keyed | beam.GroupByKey() | beam.Map(_values)


@dataclasses.dataclass(eq=False)
class WriteShards(_Step):
    """Writes each shard with its index, and yields its `Receipt`."""

    job: Job

    def expand(self, shards: PCollection) -> PCollection:
        return shards | beam.ParDo(_Work(assemble_shard, self.job, _count_written))


@dataclasses.dataclass(eq=False)
class Publish(_Step):
    """Takes the plan and the receipts, writes the manifest, and yields it."""

    job: Job
    source: Source

    def expand(self, plan_and_receipts: tuple[PCollection, PCollection]) -> PCollection:
        return plan_and_receipts | beam.Flatten() | _Gather() | beam.Map(_publish, self.job, _pack(self.source))


class _Work(beam.DoFn):  # type: ignore[misc]
    """Calls `step(job, element)`, in the local pool if there is one, and yields what `unpack` makes of the result."""

    def __init__(self, step: Callable[[Job, Any], Any], job: Job, unpack: Callable[[Any], Iterable[Any]]) -> None:
        self._step, self._job, self._unpack = step, job, unpack

    def start_bundle(self) -> None:
        self._started: list[Callable[[], Any]] = []

    def process(self, element: Any) -> Any:
        if pool := workers.find_pool(self._job.pool):
            self._started.append(pool.submit(self._step, self._job, element))
        else:
            yield from self._unpack(self._step(self._job, element))

    def finish_bundle(self) -> Any:
        self._started.reverse()
        while self._started:
            yield from map(GlobalWindows.windowed_value, self._unpack(self._started.pop()()))


class _Gather(beam.PTransform):  # type: ignore[misc]
    """All elements as one list."""

    def expand(self, elements: PCollection) -> PCollection:
        return elements | "Key" >> beam.Map(lambda element: (0, element)) | beam.GroupByKey() | beam.Map(_values)


class _Spread(beam.PTransform):  # type: ignore[misc]
    """Shares `(number, task)` pairs out among a cluster's workers, and yields the tasks."""

    def expand(self, numbered: PCollection) -> PCollection:
        return numbered | beam.GroupByKey() | beam.FlatMap(_values)


def _values(group: Any) -> Any:
    return list(group[1])


def _pack(source: Source) -> bytes:
    """Compressed, a source of many episodes still fits in a job's graph."""
    return zlib.compress(pickle.dumps(source), 1)


def _unpack(packed: bytes) -> Source:
    source: Source = pickle.loads(zlib.decompress(packed))
    return source


def _plan(summaries: Any, job: Job) -> Any:
    planned, units = plan(job, summaries)
    yield beam.pvalue.TaggedOutput("plan", planned)
    yield from enumerate(units)


def _publish(items: Any, job: Job, packed: bytes) -> Any:
    planned = next(item for item in items if isinstance(item, BuildPlan))
    return publish(job, _unpack(packed), planned, [item for item in items if isinstance(item, Receipt)])


def _survey(summaries: Any, job: Job) -> Any:
    found = survey(job, summaries)
    yield beam.pvalue.TaggedOutput("survey", found)
    if job.out and found.scripts:
        yield from lay_out(job, found.scripts)


def _save(items: Any, path: str) -> None:
    found = next(item for item in items if isinstance(item, DatasetSummary))
    damage = sorted((item for item in items if isinstance(item, Problem)), key=lambda it: it.message)
    Path(path).write_bytes(pickle.dumps((found, damage)))


def _count(counters: Mapping[str, int]) -> None:
    for name, value in counters.items():
        Metrics.counter(COUNTERS, name).inc(value)


def _count_rendered(rendered: BatchSummary) -> Iterator[BatchSummary]:
    _count({name: getattr(rendered.counts, name) for name in ("episodes", "frames", "samples", "fallbacks")})
    _count({f"branch_{name}": samples for name, samples in rendered.counts.branches.items()})
    yield rendered


def _count_encoded(encoded: Encoded) -> list[ShardSegment]:
    _count(encoded.counters)
    return encoded.runs


def _count_written(receipt: Receipt) -> Iterator[Receipt]:
    _count({"shards": 1, "bytes_written": receipt.shard.size})
    yield receipt
