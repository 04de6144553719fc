"""Adding up the rendered batches, and judging whether a build can go ahead."""

from collections.abc import Iterable

from msgspec import Struct, structs

from robobake.schemas.dataset import Statistics
from robobake.schemas.errors import (
    Problem,
    RecipeError,
    RobobakeError,
)
from robobake.schemas.findings import Counts, Findings
from robobake.transforms.job import Job
from robobake.transforms.render.batches import EXAMPLES, BatchSummary, Example
from robobake.transforms.render.episode import StagedEpisode, main_split
from robobake.transforms.render.notes import mix, notes_on
from robobake.transforms.render.statistics import summarise

_PROBLEMS_SHOWN = 3


class DatasetSummary(Struct, frozen=True):
    findings: Findings
    scripts: list[StagedEpisode]
    examples: dict[str, list[Example]]
    statistics: Statistics  # of the arrays that lack their own
    problems: list[Problem]  # these stop a build
    skipped: list[Problem]


def survey(job: Job, batches: Iterable[BatchSummary]) -> DatasetSummary:
    ordered = sorted(batches, key=lambda batch: [script.episode for script in batch.scripts[:1]])
    counts = Counts.total(batch.counts for batch in ordered)
    names = [component.name for component in job.recipe.components if component.name is not None]
    counts = structs.replace(counts, branches={name: counts.branches.get(name, 0) for name in names})
    timelines = sorted((it for batch in ordered for it in batch.timelines), key=lambda it: it.episode)[:EXAMPLES]
    notes = list(notes_on(job.recipe, job.settings, counts))
    findings = Findings(counts, mix(job.recipe, counts), notes, timelines)
    examples = {
        share.branch: [example for batch in ordered for example in batch.examples.get(share.branch, [])][:EXAMPLES]
        for share in findings.mix
    }
    scripts = sorted((script for batch in ordered for script in batch.scripts), key=lambda script: script.episode)

    found = sorted(
        (it for batch in ordered for it in batch.problems),
        key=lambda it: (it.episode or 0, it.episode is not None, it.message),
    )
    # A wrong recipe is not an episode's fault, and skipping every episode would help nobody.
    skip = job.settings.skip_bad_episodes and bool(scripts)
    skipped = [it for it in found if skip and it.can_be_skipped]
    problems = [it for it in found if not skip or not it.can_be_skipped]
    if job.settings.episodes and all(it.episode is None for it in problems):
        problems = []  # the unreadable files hold none of the chosen episodes
    try:
        if counts.episodes or not problems:
            _check_whole(job, counts, scripts, partial=bool(problems))
    except RobobakeError as error:
        problems.append(Problem.of(error))
    statistics = summarise(it for batch in ordered for it in batch.moments)
    return DatasetSummary(findings, scripts, examples, statistics, problems, skipped)


def _check_whole(job: Job, counts: Counts, scripts: list[StagedEpisode], partial: bool) -> None:
    job.recipe.check_styles(counts.persistent_rows, counts.event_rows)
    if partial or not job.recipe.components:
        return
    if counts.annotated_frames and not counts.matched_frames:
        styles = ", ".join([*counts.persistent_rows, *counts.event_rows])
        raise RecipeError(
            f"The recipe renders no frame of this dataset, whose styles are: {styles}. Choose a recipe that uses them."
        )
    if not scripts:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.left_out.items())
        raise RecipeError(f"No sample is left. Frames left out, by reason: {reasons}. Relax those options.")
    if job.settings.val and len({script.split for script in scripts}) < 2:
        raise RobobakeError("--val leaves a split without samples. Choose another fraction, or more episodes.")
    main = main_split(scripts)
    if (job.settings.shards or 0) > (samples := sum(script.samples for script in scripts if script.split == main)):
        raise RobobakeError(
            f"--shards {job.settings.shards} is more than the {samples:,} samples in {main}. Ask for fewer."
        )


def refusal(problems: list[Problem]) -> RobobakeError:
    """A few lines for many problems: the first of each kind, and the count of the rest."""
    firsts = list({problem.kind: problem for problem in reversed(problems)}.values())
    lines = [problem.message for problem in sorted(firsts, key=problems.index)[:_PROBLEMS_SHOWN]]
    if more := len(problems) - len(lines):
        lines.append(f"... and {more:,} more; `robobake check` lists them.")
    if all(problem.episode is not None and problem.can_be_skipped for problem in problems):
        lines.append("--skip-bad-episodes builds from the other episodes, if there are any.")
    return RobobakeError("\n".join(lines))
