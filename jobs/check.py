"""`robobake check`: a build's own first steps, with everything that they find."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.build import runner_of
from robobake.jobs.runners.failures import RunnerError
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import plural, say, size, table
from robobake.jobs.terminal.report import describe_findings, describe_problems
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.dataset import Feature
from robobake.schemas.errors import EnvironmentalError, Problem, RobobakeError
from robobake.schemas.findings import Counts
from robobake.storage import StorageOptions, Store
from robobake.transforms.job import Job
from robobake.transforms.render.summary import DatasetSummary, estimate_bytes, samples_by_split
from robobake.transforms.source import Source, open_source


class Subject(Struct, frozen=True):
    """A dataset to inspect."""

    source: Source
    recipe: Recipe


class Inspection(Struct, frozen=True):
    """A dataset that could be opened, and what rendering it showed."""

    source: Source
    job: Job
    summary: DatasetSummary
    is_recipe_broken: bool = False  # it was rendered without one then, which says nothing about the build

    @property
    def estimated_bytes(self) -> int:
        """What its shards would take."""
        return estimate_bytes(self.summary.sound_episodes, self.job.sample_size)


Outcome = Inspection | RobobakeError


def inspect(
    source: Source, recipe: Recipe, runner: Runner, deep: bool = False, storage_options: StorageOptions | None = None
) -> tuple[Job, DatasetSummary]:
    """Render a dataset as a build would. With `deep`, decode it too."""
    (outcome,) = inspect_all([Subject(source, recipe)], runner, deep, storage_options)
    if isinstance(outcome, RobobakeError):
        raise outcome
    return outcome.job, outcome.summary


def inspect_all(
    subjects: Sequence[Subject], runner: Runner, deep: bool = False, storage_options: StorageOptions | None = None
) -> list[Outcome]:
    """The same for several, in one Beam job. An error that stops one dataset stands in its place.

    `storage_options` are for the folder in which a cluster's workers leave their results.
    """
    if not deep and runner.is_in_this_process:
        return list(_inspect_in(dict.fromkeys(range(len(subjects))), subjects, runner).values())
    with runner.scratch([subject.source.dataset.store for subject in subjects], storage_options) as scratch:
        folders = {number: scratch.below(str(number)) for number in range(len(subjects))}
        outcomes = _inspect_in(folders, subjects, runner, decode=deep)
        damaged = {
            number: folders[number]
            for number, outcome in outcomes.items()
            if isinstance(outcome, Inspection) and outcome.job.folder.noted_damage()
        }
        # Count again without those episodes, as a build's next pass would.
        return list((outcomes | _inspect_in(damaged, subjects, runner)).values())


def _inspect_in(
    folders: Mapping[int, Store | None], subjects: Sequence[Subject], runner: Runner, decode: bool = False
) -> dict[int, Outcome]:
    """Inspect the subjects that `folders` has the numbers of. A folder takes the notes of damage."""
    outcomes: dict[int, Outcome] = {}
    jobs = {}
    for number, folder in folders.items():
        try:
            jobs[number] = Job.create(subjects[number].source, subjects[number].recipe, folder)
        except RobobakeError as error:
            outcomes[number] = error
    if jobs:
        sources = [subjects[number].source for number in jobs]
        outcomes.update(zip(jobs, _run_jobs(list(jobs.values()), sources, runner, decode), strict=True))
    return {number: outcomes[number] for number in folders}


def _run_jobs(jobs: list[Job], sources: list[Source], runner: Runner, decode: bool) -> list[Outcome]:
    """The rare error that is raised, and not noted, ends the Beam job for all. Halving finds out whose it is."""
    try:
        summaries = runner.inspect_all(jobs, sources, decode)
    except RunnerError:
        raise
    except RobobakeError as error:
        if len(jobs) == 1:
            return [error]
        if type(error) is EnvironmentalError:  # such as a full disk, which is nobody's
            raise
        halves = (slice(len(jobs) // 2), slice(len(jobs) // 2, None))
        return [outcome for half in halves for outcome in _run_jobs(jobs[half], sources[half], runner, decode)]
    return [Inspection(source, job, summary) for source, job, summary in zip(sources, jobs, summaries, strict=True)]


def command(arguments: argparse.Namespace) -> int:
    """Report on the recipe and the dataset. A problem with one does not hide those of the other."""
    runner = runner_of(arguments)
    problems: list[Problem] = []
    recipe = Recipe()
    if arguments.recipe:
        try:
            recipe = load_recipe(arguments.recipe)
        except RobobakeError as error:
            problems.append(Problem.of(error))

    inspection = None
    try:
        inspection = _inspect_dataset(arguments, recipe, runner, is_recipe_broken=bool(problems))
        problems += inspection.summary.problems
    except RunnerError:
        raise
    except RobobakeError as error:
        problems.append(Problem.of(error))

    if arguments.json:
        print(_json_report(inspection, problems))
    else:
        say(_text_report(inspection, problems, arguments.deep))
    return 1 if problems else 0


def _inspect_dataset(
    arguments: argparse.Namespace, recipe: Recipe, runner: Runner, is_recipe_broken: bool
) -> Inspection:
    storage_options = storage_options_of(arguments)
    source = open_source(arguments.dataset, settings_of(arguments), storage_options)
    job, summary = inspect(source, recipe, runner, arguments.deep, storage_options)
    return Inspection(source, job, summary, is_recipe_broken)


def _json_report(inspection: Inspection | None, problems: list[Problem]) -> str:
    report: dict[str, Any] = {"ok": not problems, "problems": problems}
    if inspection:
        report |= dataset_fields(inspection)
    return json_text(report)


def json_text(report: Mapping[str, Any]) -> str:
    """A report as `--json` prints it."""
    return msgspec.json.format(msgspec.json.encode(report)).decode()


def dataset_fields(inspection: Inspection) -> dict[str, Any]:
    """What `--json` says about a dataset."""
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


def _text_report(inspection: Inspection | None, problems: list[Problem], deep: bool) -> str:
    lines: list[str] = []
    if inspection:
        lines += _describe_dataset(inspection)
        lines += _describe_build(inspection)
    if problems:
        lines.append(f"\nA build would fail, with {plural(len(problems), 'problem')}:")
        lines += describe_problems(problems)
        return "\n".join(lines).lstrip()
    lines.append(all_clear([inspection.job] if inspection else [], deep))
    return "\n".join(lines)


def all_clear(jobs: Sequence[Job], deep: bool) -> str:
    """The end of a report without problems."""
    if not deep and any(job.dataset.cameras for job in jobs):
        return "\nNo problems. Pictures were not decoded; --deep does that."
    return "\nNo problems."


def _describe_dataset(inspection: Inspection) -> Iterator[str]:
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


def _describe_build(inspection: Inspection) -> Iterator[str]:
    summary = inspection.summary
    samples = summary.findings.counts.samples
    if samples and not inspection.is_recipe_broken:
        opening = "The episodes without problems give" if summary.problems else "A build would hold"
        yield f"\n{opening} {plural(samples, 'sample')}, about {size(inspection.estimated_bytes)}."
        yield from describe_findings(summary.findings)
    if summary.skipped:
        yield "\nA build would skip:"
        yield from describe_problems(summary.skipped)
