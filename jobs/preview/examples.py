"""A few samples of each branch with their pictures, from a dataset or from a finished build."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from robobake.jobs.preview.signals import EpisodeColumns, Signal, read_episode_columns, signals_of
from robobake.loaders.reader import BuildReader
from robobake.schemas.dataset import Feature
from robobake.schemas.errors import EnvironmentalError, RobobakeError
from robobake.schemas.findings import Findings
from robobake.schemas.sample import Member, SampleJson, nearest_pictures
from robobake.schemas.settings import Settings
from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.output.existing import ExistingBuild, read_finished_manifest
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.render.batches import render_episode
from robobake.transforms.render.examples import Example
from robobake.transforms.render.summary import DatasetSummary, refusal
from robobake.transforms.shards.samples import make_samples
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.reading import read_episodes

T = TypeVar("T")


class IllustratedSample(Struct, frozen=True):
    """A sample's JSON, with one picture from each camera, and its state and action."""

    fields: SampleJson
    pictures: dict[str, bytes]  # by camera, as JPEG or PNG
    signals: list[Signal]


class Preview(Struct, frozen=True):
    """All that `robobake preview` shows."""

    name: str
    findings: Findings
    samples: dict[str, list[IllustratedSample]]  # by branch
    is_build: bool = False


def from_dataset(job: Job, summary: DatasetSummary, at_most: int | None = None) -> Preview:
    """Make the samples that the summary chose as examples, or `at_most` of them, as a build would make them."""
    if summary.problems:
        raise refusal(summary.problems)
    chosen = _some(summary.examples, summary.findings, at_most)
    episodes = {}
    for examples in chosen.values():
        for example in examples:
            episodes[example.located.episode.index] = example.located
    open_files = OpenFiles()
    results = {
        located.episode.index: render_episode(job, located, frames, open_files)
        for located, frames in read_episodes(job.dataset, episodes.values(), open_files)
    }

    def make(example: Example) -> IllustratedSample:
        result = results[example.located.episode.index]
        if isinstance(result, list):
            raise refusal(result)
        made = make_samples(job, result.rendered, np.array([example.sample]), ReusablePictures(), open_files)
        columns = EpisodeColumns(result.rendered.frame_index, result.rendered.arrays)
        return _illustrate(
            dict(zip(job.members, made.bodies[0])), job.dataset.features, job.settings, lambda _: columns
        )

    samples = {}
    for branch, examples in chosen.items():
        samples[branch] = [make(example) for example in examples]
    return Preview(str(job.settings.name), summary.findings, samples)


def from_build(store: Store, at_most: int | None = None) -> Preview:
    """Read the samples that the manifest lists as examples, or `at_most` of them."""
    manifest = read_finished_manifest(store)
    reader = BuildReader(store)
    build = ExistingBuild(store, manifest, state=None, witness=None, is_announced=True)
    columns_of = functools.cache(functools.partial(read_episode_columns, build))

    def read(shard_path: str, number: int) -> IllustratedSample:
        bodies = dict(zip(manifest.members, reader.sample(shard_path, number).values()))
        return _illustrate(bodies, manifest.features, manifest.settings, columns_of)

    samples = {}
    try:
        for branch, places in _some(manifest.examples, manifest.findings, at_most).items():
            samples[branch] = [read(shard_path, number) for shard_path, number in places]
    except EnvironmentalError:  # out of reach, and perhaps whole
        raise
    except (RobobakeError, ValueError, KeyError, EOFError):
        raise RobobakeError(f"{store} is damaged. `robobake verify` says where.") from None
    return Preview(manifest.source.name, manifest.findings, samples, is_build=True)


def _some(by_branch: Mapping[str, list[T]], findings: Findings, at_most: int | None) -> Mapping[str, list[T]]:
    """The branches take turns, the largest first. Each gives its last first, since first ones tend to be alike."""
    if at_most is None:
        return by_branch
    largest_first = [share.branch for share in sorted(findings.mix, key=lambda share: -share.samples)]
    turns = [(turn, branch) for branch in largest_first for turn in range(len(by_branch.get(branch, ())))]
    counts = Counter(branch for _, branch in sorted(turns, key=lambda pair: pair[0])[:at_most])
    return {branch: by_branch[branch][-count:] for branch, count in counts.items()}


def _illustrate(
    bodies: Mapping[Member, bytes],
    features: Mapping[str, Feature],
    settings: Settings,
    columns_of: Callable[[int], EpisodeColumns | None],
) -> IllustratedSample:
    json_member = next(iter(bodies))
    fields = msgspec.json.decode(bodies[json_member], type=SampleJson)
    pictures = {camera: bodies[member] for camera, member in nearest_pictures(bodies).items()}
    columns = columns_of(fields.episode_index)
    signals = signals_of(bodies, fields.frame_index, features, settings, columns)
    return IllustratedSample(fields, pictures, list(signals))
