"""A few samples of each branch with their pictures, from a dataset or from a finished build."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.findings import Findings
from robobake.schemas.sample import Member
from robobake.schemas.shard import members_in
from robobake.storage import Store
from robobake.transforms.job import Job
from robobake.transforms.output.folder import read_manifest
from robobake.transforms.render.batches import Example, render_episode
from robobake.transforms.render.summary import DatasetSummary, refusal
from robobake.transforms.shards.samples import make_samples
from robobake.transforms.source.frames import read_chunks


class Shown(Struct, frozen=True):
    fields: dict[str, Any]  # the sample's JSON
    pictures: dict[str, bytes]


class Showcase(Struct, frozen=True):
    name: str
    findings: Findings
    samples: dict[str, list[Shown]]  # by branch


def from_dataset(job: Job, found: DatasetSummary) -> Showcase:
    if found.problems:
        raise refusal(found.problems)
    episodes = {it.located.episode.index: it.located for examples in found.examples.values() for it in examples}
    parts = read_chunks(job.dataset, {number: located.pieces for number, located in episodes.items()})
    outcomes = {number: render_episode(job, located, parts[number]) for number, located in episodes.items()}

    def show(example: Example) -> Shown:
        outcome = outcomes[example.located.episode.index]
        if isinstance(outcome, list):
            raise refusal(outcome)
        return _shown(
            job.members, make_samples(job, outcome.script, slice(example.sample, example.sample + 1), {}).bodies[0]
        )

    return Showcase(
        str(job.settings.name), found.findings, {name: list(map(show, it)) for name, it in found.examples.items()}
    )


def from_build(store: Store) -> Showcase:
    manifest = read_manifest(store)

    def show(shard: str, number: int) -> Shown:
        start, end = np.frombuffer(store.read(f"{shard}.idx", 8 * number, 8 * number + 16), "<u8").tolist()
        return _shown(manifest.members, [bytes(body) for _, body in members_in(store.read(shard, start, end))])

    samples = {name: [show(*place) for place in places] for name, places in manifest.examples.items()}
    return Showcase(manifest.source.name, manifest.findings, samples)


def _shown(members: Sequence[Member], bodies: Iterable[bytes]) -> Shown:
    by_member = dict(zip(members, bodies))
    farthest_first = sorted((it for it in members if it.is_picture), key=lambda it: -abs(it.offset or 0))
    return Shown(msgspec.json.decode(by_member[members[0]]), {it.feature: by_member[it] for it in farthest_first})
