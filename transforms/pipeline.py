"""The Beam transforms: wiring only. Beam moves small records, and storage moves the samples."""

import dataclasses
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics

from robobake.schemas.errors import Problem
from robobake.schemas.manifest import Manifest
from robobake.transforms import workers
from robobake.transforms.assembly import Receipt, assemble_shard
from robobake.transforms.catalogue import known_by_episode
from robobake.transforms.encoding import Run, encode_unit, find_damage
from robobake.transforms.folder import read_manifest
from robobake.transforms.job import Job
from robobake.transforms.layout import Unit, lay_out
from robobake.transforms.locate import locate, share_out
from robobake.transforms.planning import Plan, plan
from robobake.transforms.publishing import publish
from robobake.transforms.rendering import Rendered, group_episode, render_batch
from robobake.transforms.source import Source
from robobake.transforms.survey import Survey, survey

COUNTERS = "robobake"  # the namespace of every counter
PCollection = Any
T = TypeVar("T")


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
    """A build without its output. Pickles the `Survey` to the local `path`, with what decoding finds wrong.

    Pictures are decoded only if the job has a folder to stage its scripts in.
    """

    job: Job
    source: Source
    path: str

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        summaries = pipeline | GroupByEpisode(job, self.source) | Render(job) | "Summaries" >> Gather()
        surveyed = summaries | beam.FlatMap(_survey, job).with_outputs("survey", main="units")
        damage = surveyed.units | Spread() | "Decode" >> beam.FlatMap(lambda unit: _work(find_damage, job, unit))
        return (surveyed.survey, damage) | beam.Flatten() | Gather() | beam.Map(_save, self.path)


@dataclasses.dataclass(eq=False)
class GroupByEpisode(_Step):
    """Yields each episode with the row groups that hold it (`Located`), in lists that are best read together."""

    job: Job
    source: Source

    def expand(self, pipeline: PCollection) -> PCollection:
        job = self.job
        return (
            pipeline
            | "Open" >> beam.Create([_pack(self.source)])
            | "List" >> beam.FlatMap(_searches, job)
            | "Spread" >> Spread()
            | "Locate" >> beam.FlatMap(_search, job)  # (episode, Episode | Piece | Known | Problem)
            | "ByEpisode" >> beam.GroupByKey()
            | "Join" >> beam.FlatMap(lambda item: group_episode(job, *item))  # (batch, Located | Problem)
            | "ByBatch" >> beam.GroupByKey()
            | "Batches" >> beam.Map(lambda item: list(item[1]))
        )


@dataclasses.dataclass(eq=False)
class Render(_Step):
    """Renders and checks each batch, stages its text and arrays, and yields its summary (`Rendered`)."""

    job: Job

    def expand(self, batches: PCollection) -> PCollection:
        return batches | beam.Map(_render, self.job)


@dataclasses.dataclass(eq=False)
class LayOut(_Step):
    """Stops at any problem. Otherwise claims the output, and yields the `plan` and the `units` of work."""

    job: Job

    def expand(self, summaries: PCollection) -> dict[str, PCollection]:
        planned = summaries | Gather() | "Plan" >> beam.FlatMap(_plan, self.job).with_outputs("plan", main="units")
        return {"plan": planned.plan, "units": planned.units | Spread()}


@dataclasses.dataclass(eq=False)
class Encode(_Step):
    """Decodes and encodes each unit into a staged file, and yields where each shard's samples are in it (`Run`)."""

    job: Job

    def expand(self, units: PCollection) -> PCollection:
        return units | beam.FlatMap(_encode, self.job)


class Shuffle(beam.PTransform):  # type: ignore[misc]
    """Yields each shard's runs as one list."""

    def expand(self, runs: PCollection) -> PCollection:
        return runs | GroupBy(lambda run: run.split.path(run.shard))


@dataclasses.dataclass(eq=False)
class WriteShards(_Step):
    """Writes each shard with its index, and yields its `Receipt`."""

    job: Job

    def expand(self, shards: PCollection) -> PCollection:
        return shards | beam.Map(_write, self.job)


@dataclasses.dataclass(eq=False)
class Publish(_Step):
    """Takes the plan and the receipts, writes the manifest, and yields it."""

    job: Job
    source: Source

    def expand(self, plan_and_receipts: tuple[PCollection, PCollection]) -> PCollection:
        return plan_and_receipts | beam.Flatten() | Gather() | beam.Map(_publish, self.job, _pack(self.source))


@dataclasses.dataclass(eq=False)
class GroupBy(_Step):
    """Lists of the elements that share a key."""

    key: Callable[[Any], str | int]

    def expand(self, elements: PCollection) -> PCollection:
        key = self.key
        keyed = elements | "Key" >> beam.Map(lambda element: (key(element), element))
        return keyed | beam.GroupByKey() | "Lists" >> beam.Map(lambda item: list(item[1]))


class Gather(beam.PTransform):  # type: ignore[misc]
    """All elements as one list."""

    def expand(self, elements: PCollection) -> PCollection:
        return elements | GroupBy(lambda _: 0)


class Spread(beam.PTransform):  # type: ignore[misc]
    """Shares `(number, task)` pairs out among the workers, and yields the tasks."""

    def expand(self, numbered: PCollection) -> PCollection:
        return numbered | beam.GroupByKey() | "Tasks" >> beam.FlatMap(lambda item: item[1])


def _pack(source: Source) -> bytes:
    """Compressed, a source with a million episodes still fits in a job's graph."""
    return zlib.compress(pickle.dumps(source), 1)


def _unpack(packed: bytes) -> Source:
    source: Source = pickle.loads(zlib.decompress(packed))
    return source


def _work(step: Callable[..., T], job: Job, *arguments: Any) -> T:
    return workers.call(job.pool, step, job, *arguments)


def _count(counters: Mapping[str, int]) -> None:
    for name, value in counters.items():
        Metrics.counter(COUNTERS, name).inc(value)


def _searches(packed: bytes, job: Job) -> Iterator[tuple[int, tuple[str, Any]]]:
    source = _unpack(packed)
    searches: list[tuple[str, Any]] = [("data", files) for files in share_out(source.data_files)]
    searches += [
        ("listed", source.episodes[start : start + 10_000]) for start in range(0, len(source.episodes), 10_000)
    ]
    if job.old and job.dataset.cameras and (earlier := read_manifest(job.old)).settings.cameras:
        searches += [("earlier", shard.path) for shard in earlier.shards]
    return enumerate(searches)


def _search(search: tuple[str, Any], job: Job) -> Iterable[tuple[int, Any]]:
    kind, where = search
    if kind == "listed":
        return [(episode.index, episode) for episode in where]
    return _work(locate, job, where) if kind == "data" else workers.call(job.pool, known_by_episode, job.old, where)


def _render(batch: list[Any], job: Job) -> Rendered:
    rendered = _work(render_batch, job, batch)
    counts = rendered.counts
    _count(
        {"episodes": counts.episodes, "frames": counts.frames, "samples": counts.samples, "fallbacks": counts.fallbacks}
    )
    _count({f"branch_{name}": samples for name, samples in counts.branches.items()})
    return rendered


def _plan(summaries: list[Rendered], job: Job) -> Iterator[Any]:
    planned, units = _work(plan, job, summaries)
    yield beam.pvalue.TaggedOutput("plan", planned)
    yield from enumerate(units)


def _survey(summaries: list[Rendered], job: Job) -> Iterator[Any]:
    found = survey(job, summaries)
    yield beam.pvalue.TaggedOutput("survey", found)
    if job.out and found.scripts:
        yield from enumerate(lay_out(job, found.scripts))


def _save(items: list[Survey | Problem], path: str) -> None:
    found = next(item for item in items if isinstance(item, Survey))
    damage = sorted((item for item in items if isinstance(item, Problem)), key=lambda it: it.message)
    Path(path).write_bytes(pickle.dumps((found, damage)))


def _encode(unit: Unit, job: Job) -> list[Run]:
    encoded = _work(encode_unit, job, unit)
    _count(encoded.counters)
    return encoded.runs


def _write(runs: list[Run], job: Job) -> Receipt:
    receipt = _work(assemble_shard, job, runs)
    _count({"shards": 1, "bytes_written": receipt.shard.size})
    return receipt


def _publish(items: list[Plan | Receipt], job: Job, packed: bytes) -> Manifest:
    planned = next(item for item in items if isinstance(item, Plan))
    return _work(publish, job, _unpack(packed), planned, [it for it in items if isinstance(it, Receipt)])
