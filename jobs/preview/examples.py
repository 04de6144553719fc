"""A few samples of each branch with their pictures, from a dataset or from a finished build."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import (
    EnvironmentalError,
    RobobakeError,
)
from robobake.schemas.findings import Findings
from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member, SampleJson, nearest_pictures
from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.render.batches import render_episode
from robobake.transforms.render.examples import Example
from robobake.transforms.render.summary import DatasetSummary, refusal
from robobake.transforms.shards.samples import make_samples
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows import read_episodes


class IllustratedSample(Struct, frozen=True):
    """A sample's JSON, with one picture from each camera."""

    fields: SampleJson
    pictures: dict[str, bytes]  # by camera, as JPEG or PNG


class Preview(Struct, frozen=True):
    """All that `robobake preview` shows."""

    name: str
    findings: Findings
    samples: dict[str, list[IllustratedSample]]  # by branch


def from_dataset(job: Job, summary: DatasetSummary) -> Preview:
    """Make the samples that the summary chose as examples, as a build would make them."""
    if summary.problems:
        raise refusal(summary.problems)
    episodes = {}
    for examples in summary.examples.values():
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
        return _illustrate(job.members, made.bodies[0])

    samples = {}
    for branch, examples in summary.examples.items():
        samples[branch] = [make(example) for example in examples]
    return Preview(str(job.settings.name), summary.findings, samples)


def from_build(store: Store) -> Preview:
    """Read the samples that the manifest lists as examples."""
    manifest = read_finished_manifest(store)
    reader = BuildReader(store)
    samples = {}
    try:
        for branch, places in manifest.examples.items():
            samples[branch] = [_read_sample(reader, manifest, shard_path, number) for shard_path, number in places]
    except EnvironmentalError:  # out of reach, and perhaps whole
        raise
    except (RobobakeError, ValueError, KeyError):
        raise RobobakeError(f"{store} is damaged. `robobake verify` says where.") from None
    return Preview(manifest.source.name, manifest.findings, samples)


def _read_sample(reader: BuildReader, manifest: Manifest, shard_path: str, number: int) -> IllustratedSample:
    bodies = reader.sample(shard_path, number).values()
    return _illustrate(manifest.members, bodies)


def _illustrate(members: Sequence[Member], bodies: Iterable[bytes]) -> IllustratedSample:
    body_of = dict(zip(members, bodies))
    json_member = members[0]
    fields = msgspec.json.decode(body_of[json_member], type=SampleJson)
    pictures = {camera: body_of[member] for camera, member in nearest_pictures(members).items()}
    return IllustratedSample(fields, pictures)
