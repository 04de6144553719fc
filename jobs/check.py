"""`robobake check`: a build's own first steps, with everything that they find."""

import argparse
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import plural, say, size, table
from robobake.jobs.terminal.report import describe_findings, describe_problems
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.errors import Problem, RobobakeError
from robobake.storage import open_store
from robobake.transforms.job import Job
from robobake.transforms.pipeline import Inspect
from robobake.transforms.render.summary import DatasetSummary
from robobake.transforms.source import Source, open_source


def inspect(source: Source, recipe: Recipe, runner: Runner, deep: bool = False) -> tuple[Job, DatasetSummary]:
    with tempfile.TemporaryDirectory(prefix="robobake-") as scratch:
        job = Job.create(source, recipe, open_store(scratch) if deep else None)
        result = Path(scratch, "survey")

        def run(job: Job) -> tuple[DatasetSummary, list[Problem]]:
            runner.run(job, lambda pipeline, ready: pipeline | Inspect(ready, source, str(result)))
            found: tuple[DatasetSummary, list[Problem]] = pickle.loads(result.read_bytes())
            return found

        found, damage = run(job)
        if damage:  # count again without those episodes, as a build would
            damaged = {problem.episode: problem for problem in damage if problem.episode is not None}
            found, _ = run(structs.replace(job, out=None, damaged=damaged))
    return job, found


def command(arguments: argparse.Namespace) -> int:
    problems, recipe, report = [], Recipe(), {}
    lines: list[str] = []
    try:
        recipe = load_recipe(arguments.recipe) if arguments.recipe else recipe
    except RobobakeError as error:
        problems.append(Problem.of(error))
    try:
        source = open_source(arguments.dataset, settings_of(arguments), storage_options_of(arguments))
        job, found = inspect(source, recipe, Runner(local_workers=arguments.workers), arguments.deep)
        problems += found.problems
        report, lines = _report(job, source, found), list(_describe(job, source, found))
    except RobobakeError as error:
        problems.append(Problem.of(error))

    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode({"ok": not problems, "problems": problems, **report})).decode())
    elif problems:
        say(
            "\n".join(
                [
                    *lines,
                    f"\nA build would fail, with {plural(len(problems), 'problem')}:",
                    *describe_problems(problems),
                ]
            ).lstrip()
        )
    else:
        say(
            "\n".join(
                [
                    *lines,
                    "\nNo problems."
                    + (
                        ""
                        if arguments.deep or not job.dataset.cameras
                        else " Pictures were not decoded; --deep does that."
                    ),
                ]
            )
        )
    return 1 if problems else 0


def _estimate(job: Job, found: DatasetSummary) -> int:
    return found.findings.counts.samples * sum(job.sample_bytes())


def _report(job: Job, source: Source, found: DatasetSummary) -> dict[str, Any]:
    info, findings = job.dataset.info, found.findings
    splits = dict.fromkeys((script.split for script in found.scripts), 0)
    for script in found.scripts:
        splits[script.split] += script.samples
    return {
        "codebase_version": info.codebase_version,
        "fps": info.fps,
        "robot_type": info.robot_type,
        "cameras": list(job.dataset.cameras),
        "features": job.settings.features,
        **structs.asdict(findings.counts),
        "episodes": len(source.episodes),
        "splits": splits,
        "mix": findings.mix,
        "notes": findings.notes,
        "estimated_bytes": _estimate(job, found),
        "skipped_episodes": found.skipped,
    }


def _describe(job: Job, source: Source, found: DatasetSummary) -> Iterator[str]:
    info, counts = job.dataset.info, found.findings.counts
    yield (
        f"{job.settings.name}: LeRobot {info.codebase_version}, {plural(len(source.episodes), 'episode')}, "
        f"{plural(counts.frames, 'frame')} at {info.fps:g} fps, {counts.annotated_frames:,} of them annotated."
    )
    rows = [
        (
            name,
            "depth" if it.is_depth else it.dtype,
            "{} × {}".format(*it.size) if it.is_camera else str(list(it.shape)),
        )
        for name, it in job.dataset.features.items()
    ]
    if rows:
        yield "\n" + table([("Feature", "Type", "Shape"), *rows])
    rows = [(style, "persistent", f"{count:,}") for style, count in counts.persistent_rows.items()]
    rows += [(style, "events", f"{count:,}") for style, count in counts.event_rows.items()]
    if rows:
        yield "\n" + table([("Style", "Column", "Rows"), *rows])
    if job.recipe.components and counts.samples:
        held = "The episodes without problems give" if found.problems else "A build would hold"
        yield f"\n{held} {plural(counts.samples, 'sample')}, about {size(_estimate(job, found))}."
        yield from describe_findings(found.findings)
    if found.skipped:
        yield "\nA build would skip:"
        yield from describe_problems(found.skipped)
