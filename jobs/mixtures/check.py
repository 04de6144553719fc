"""`robobake check`, given a mixture file."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.build import runner_of
from robobake.jobs.check import all_clear, dataset_fields, json_text
from robobake.jobs.mixtures.file import load_mixture
from robobake.jobs.mixtures.inspection import WHOLE_MIXTURE, MixtureInspection, inspect_mixture
from robobake.jobs.mixtures.options import ways_to_follow
from robobake.jobs.mixtures.overview import Overview
from robobake.jobs.mixtures.table import describe_overview
from robobake.jobs.runners.failures import RunnerError
from robobake.jobs.terminal.printing import plural, say, size
from robobake.jobs.terminal.report import describe_problems
from robobake.schemas.errors import Problem, RobobakeError

_MOST_DATASETS_IN_FULL = 10


def command(arguments: argparse.Namespace) -> int:
    """Report on the file, and on every dataset that it lists."""
    runner = runner_of(arguments)
    try:
        mixture = load_mixture(arguments.dataset, storage_options_of(arguments), arguments)
        found = inspect_mixture(mixture, runner, arguments.deep)
    except RunnerError:
        raise
    except RobobakeError as error:
        found = MixtureInspection({}, {WHOLE_MIXTURE: [Problem.of(error)]}, None)
    if arguments.json:
        print(json_text(_json_report(found)))
    else:
        say("\n".join(_text_report(found, arguments.deep)).lstrip())
    return 1 if found.problems else 0


def _json_report(found: MixtureInspection) -> dict[str, Any]:
    problems = [
        {"dataset": None if name == WHOLE_MIXTURE else name, **structs.asdict(problem)}
        for name, of_dataset in found.problems.items()
        for problem in of_dataset
    ]
    report: dict[str, Any] = {"ok": not problems, "problems": problems}
    datasets = {name: {"name": name, **dataset_fields(inspection)} for name, inspection in found.inspections.items()}
    overview = found.overview
    if overview:
        report |= {
            "main_split": overview.main_split,
            "samples": overview.samples,
            "estimated_bytes": overview.size,
            "notes": overview.notes,
        }
        for dataset in overview.datasets:
            datasets[dataset.name] |= {
                "embodiment": dataset.reshaping.embodiment,
                "share": dataset.share,
                "repeats": overview.repeats(dataset),
                "window_seconds": dataset.window_seconds,
                "missing_cameras": list(dataset.reshaping.empty_slots),
                "widths": dataset.reshaping.widths,
            }
    return report | {"datasets": list(datasets.values())}


def _text_report(found: MixtureInspection, deep: bool) -> Iterator[str]:
    if found.overview:
        yield _headline(found.overview, has_problems=bool(found.problems))
        yield from describe_overview(found.overview)
    if found.problems:
        yield from _describe_problems(found.problems)
    else:
        yield all_clear([inspection.job for inspection in found.inspections.values()], deep)


def _headline(overview: Overview, has_problems: bool) -> str:
    held = f"{overview.contents}, about {size(overview.size)}."
    if has_problems:
        return f"The episodes without problems give {held} The shares are among these alone."
    return f"A build would hold {held}"


def _describe_problems(problems: Mapping[str, list[Problem]]) -> Iterator[str]:
    """Every dataset that has a problem is named. When they are many, each gets one line."""
    count = plural(sum(map(len, problems.values())), "problem")
    where = "" if WHOLE_MIXTURE in problems else f" in {plural(len(problems), 'dataset')}"
    yield f"\nA build would fail, with {count}{where}:"
    for name, of_dataset in problems.items():
        if len(problems) <= _MOST_DATASETS_IN_FULL:
            yield f"  {name}"
            yield from (f"  {line}" for line in describe_problems(of_dataset))
        else:
            more = f" (and {len(of_dataset) - 1:,} more, which --json lists)" if len(of_dataset) > 1 else ""
            yield f"  {name}: {of_dataset[0].message}{more}"
    ways = ways_to_follow(problem.message for of_dataset in problems.values() for problem in of_dataset)
    if ways:
        yield from ("", *ways)
