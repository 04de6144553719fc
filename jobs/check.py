"""`robobake check`: a build's own first steps, with everything that they find."""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, structs

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import plural, say, size, table
from robobake.jobs.terminal.report import describe_findings, describe_problems
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.dataset import Feature
from robobake.schemas.errors import Problem, RobobakeError
from robobake.schemas.findings import Counts
from robobake.storage import open_store
from robobake.transforms.job import Job
from robobake.transforms.render.summary import DatasetSummary, estimate_bytes, samples_by_split
from robobake.transforms.source import Source, open_source


class _Inspection(Struct, frozen=True):
    """A dataset that could be opened, and what rendering it showed."""

    source: Source
    job: Job
    summary: DatasetSummary
    is_recipe_broken: bool  # it was rendered without one then, which says nothing about the build

    @property
    def estimated_bytes(self) -> int:
        return estimate_bytes(self.summary.sound_episodes, self.job.sample_size)


def inspect(source: Source, recipe: Recipe, runner: Runner, deep: bool = False) -> tuple[Job, DatasetSummary]:
    """Render a dataset as a build would. With `deep`, decode it too."""
    if not deep:
        job = Job.create(source, recipe)
        return job, runner.inspect(job, source)
    with tempfile.TemporaryDirectory(prefix="robobake-") as scratch:
        job = Job.create(source, recipe, open_store(scratch))
        summary = runner.inspect(job, source, decode=True)
        if job.folder.noted_damage():  # count again without those episodes, as a build's next pass would
            job = Job.create(source, recipe, job.folder.store)
            summary = runner.inspect(job, source)
    return job, summary


def command(arguments: argparse.Namespace) -> int:
    """Report on the recipe and the dataset. A problem with one does not hide those of the other."""
    problems: list[Problem] = []
    recipe = Recipe()
    if arguments.recipe:
        try:
            recipe = load_recipe(arguments.recipe)
        except RobobakeError as error:
            problems.append(Problem.of(error))

    inspection = None
    try:
        inspection = _inspect_dataset(arguments, recipe, is_recipe_broken=bool(problems))
        problems += inspection.summary.problems
    except RobobakeError as error:
        problems.append(Problem.of(error))

    if arguments.json:
        print(_json_report(inspection, problems))
    else:
        say(_text_report(inspection, problems, arguments.deep))
    return 1 if problems else 0


def _inspect_dataset(arguments: argparse.Namespace, recipe: Recipe, is_recipe_broken: bool) -> _Inspection:
    source = open_source(arguments.dataset, settings_of(arguments), storage_options_of(arguments))
    job, summary = inspect(source, recipe, Runner(local_workers=arguments.workers), arguments.deep)
    return _Inspection(source, job, summary, is_recipe_broken)


def _json_report(inspection: _Inspection | None, problems: list[Problem]) -> str:
    report: dict[str, Any] = {"ok": not problems, "problems": problems}
    if inspection:
        report |= _dataset_fields(inspection)
    return msgspec.json.format(msgspec.json.encode(report)).decode()


def _dataset_fields(inspection: _Inspection) -> dict[str, Any]:
    job = inspection.job
    findings = inspection.summary.findings
    return {
        "codebase_version": job.dataset.info.codebase_version,
        "fps": job.dataset.info.fps,
        "robot_type": job.dataset.info.robot_type,
        "cameras": list(job.dataset.cameras),
        "features": job.settings.features,
        **structs.asdict(findings.counts),
        "episodes": len(inspection.source.episodes),
        "splits": samples_by_split(inspection.summary.sound_episodes),
        "mix": findings.mix,
        "notes": [] if inspection.is_recipe_broken else findings.notes,
        "estimated_bytes": inspection.estimated_bytes,
        "skipped_episodes": inspection.summary.skipped,
    }


def _text_report(inspection: _Inspection | None, problems: list[Problem], deep: bool) -> str:
    lines: list[str] = []
    if inspection:
        lines += _describe_dataset(inspection)
        lines += _describe_build(inspection)
    if problems:
        lines.append(f"\nA build would fail, with {plural(len(problems), 'problem')}:")
        lines += describe_problems(problems)
        return "\n".join(lines).lstrip()
    if inspection and inspection.job.dataset.cameras and not deep:
        lines.append("\nNo problems. Pictures were not decoded; --deep does that.")
    else:
        lines.append("\nNo problems.")
    return "\n".join(lines)


def _describe_dataset(inspection: _Inspection) -> Iterator[str]:
    job = inspection.job
    info = job.dataset.info
    counts = inspection.summary.findings.counts
    episodes = plural(len(inspection.source.episodes), "episode")
    frames = plural(counts.frames, "frame")
    yield (
        f"{job.settings.name}: LeRobot {info.codebase_version}, {episodes}, "
        f"{frames} at {info.fps:g} fps, {counts.annotated_frames:,} of them annotated."
    )
    feature_rows = [_feature_row(name, feature) for name, feature in job.dataset.features.items()]
    if feature_rows:
        yield "\n" + table([("Feature", "Type", "Shape"), *feature_rows])
    style_rows = list(_style_rows(counts))
    if style_rows:
        yield "\n" + table([("Style", "Column", "Rows"), *style_rows])


def _feature_row(name: str, feature: Feature) -> list[str]:
    kind = "depth" if feature.is_depth else feature.dtype
    if feature.is_camera:
        width, height = feature.size
        return [name, kind, f"{width} × {height}"]
    return [name, kind, str(list(feature.shape))]


def _style_rows(counts: Counts) -> Iterator[list[str]]:
    for style, count in counts.persistent_rows.items():
        yield [style, "persistent", f"{count:,}"]
    for style, count in counts.event_rows.items():
        yield [style, "events", f"{count:,}"]


def _describe_build(inspection: _Inspection) -> Iterator[str]:
    summary = inspection.summary
    samples = summary.findings.counts.samples
    if samples and not inspection.is_recipe_broken:
        opening = "The episodes without problems give" if summary.problems else "A build would hold"
        yield f"\n{opening} {plural(samples, 'sample')}, about {size(inspection.estimated_bytes)}."
        yield from describe_findings(summary.findings)
    if summary.skipped:
        yield "\nA build would skip:"
        yield from describe_problems(summary.skipped)
