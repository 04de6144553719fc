"""The turning point of a build: everything is checked, so the output folder is claimed and the work laid out."""

import msgspec
from msgspec import Struct

from robobake.schemas.dataset import Statistics
from robobake.schemas.errors import Problem
from robobake.schemas.findings import Findings
from robobake.transforms.job import Job
from robobake.transforms.output.folder import Folder
from robobake.transforms.render.batches import BatchSummary
from robobake.transforms.render.summary import DatasetSummary, refusal, survey
from robobake.transforms.shards.layout import EncodeTask, SplitLayout, lay_out, positions


class BuildPlan(Struct, frozen=True):
    """What the manifest will say, once the shards exist."""

    findings: Findings
    splits: list[SplitLayout]
    episodes: dict[str, list[int]]
    examples: dict[str, list[tuple[str, int]]]
    statistics: Statistics
    skipped: list[Problem]


class Progress(Struct, frozen=True):
    samples: int
    shards: int
    encoded: int = 0
    written: int = 0


def plan(job: Job, batches: list[BatchSummary]) -> tuple[BuildPlan, list[EncodeTask]]:
    found = survey(job, batches)
    if found.problems:
        raise refusal(found.problems)
    units = lay_out(job, found.scripts)
    splits = list(dict.fromkeys(unit.group.split for unit in units))
    samples, (pictures, rest) = found.findings.counts.samples, job.sample_bytes()
    # Pictures are staged and then copied. Plain scenes compress far better than the estimate, hence the fifth.
    job.folder.claim(needed_bytes=samples * (rest + 2 * pictures // 5))
    totals = Progress(samples, sum(split.shards for split in splits))
    job.folder.write(f"{job.folder.work}/totals", msgspec.json.encode(totals))
    episodes = {split.name: [it.episode for it in found.scripts if it.split == split.name] for split in splits}
    return BuildPlan(
        found.findings, splits, episodes, _place_examples(job, found, units), found.statistics, found.skipped
    ), units


def _place_examples(job: Job, found: DatasetSummary, units: list[EncodeTask]) -> dict[str, list[tuple[str, int]]]:
    def place(episode: int, sample: int) -> tuple[str, int]:
        group, stretch = next(
            (unit.group, it)
            for unit in units
            for it in unit.stretches
            if it.script.episode == episode and it.first <= sample < it.stop
        )
        position = positions(job, group, stretch)[[sample - stretch.first]]
        shard = int(group.split.parts_of(position)[0]) // group.split.parts_per_shard
        return group.split.path(shard), int(position[0]) - group.split.first_position(shard)

    return {name: [place(it.located.episode.index, it.sample) for it in own] for name, own in found.examples.items()}


def read_progress(folder: Folder) -> Progress | None:
    """How far a running build is, from its staged files: the one channel that every runner shares."""
    names = [path.rpartition("/")[2] for path in folder.store.list(folder.work)]
    if "totals" not in names or (totals := folder.store.read_if_present(f"{folder.work}/totals")) is None:
        return None
    return msgspec.structs.replace(
        msgspec.json.decode(totals, type=Progress),
        encoded=sum(int(name.rpartition("-")[2]) for name in names if name.startswith("unit-")),
        written=sum(name.startswith("receipt-") for name in names),
    )
