"""A few samples of each branch with their pictures, from a dataset or from a finished build."""

from collections.abc import Iterable, Sequence

import msgspec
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
from robobake.transforms.output.folder import read_manifest
from robobake.transforms.render.batches import Example, render_episode
from robobake.transforms.render.summary import DatasetSummary, refusal
from robobake.transforms.shards.samples import make_samples
from robobake.transforms.source.frames import read_chunks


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
    chunks = read_chunks(job.dataset, {number: located.pieces for number, located in episodes.items()})
    outcomes = {number: render_episode(job, located, chunks[number]) for number, located in episodes.items()}

    def make(example: Example) -> IllustratedSample:
        outcome = outcomes[example.located.episode.index]
        if isinstance(outcome, list):
            raise refusal(outcome)
        made = make_samples(job, outcome.script, slice(example.sample, example.sample + 1), {})
        return _illustrate(job.members, made.bodies[0])

    samples = {}
    for branch, examples in summary.examples.items():
        samples[branch] = [make(example) for example in examples]
    return Preview(str(job.settings.name), summary.findings, samples)


def from_build(store: Store) -> Preview:
    """Read the samples that the manifest lists as examples."""
    manifest = read_manifest(store)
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
