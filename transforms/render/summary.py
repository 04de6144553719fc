"""Adding up the rendered batches, and judging whether a build can go ahead."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from robobake.schemas.errors import EpisodeError, Problem, RecipeError, RobobakeError
from robobake.schemas.findings import Counts, Findings, add
from robobake.schemas.manifest import main_split
from robobake.schemas.settings import Settings
from robobake.transforms.job import Job
from robobake.transforms.output.sizes import SampleSize
from robobake.transforms.render.batches import BatchSummary
from robobake.transforms.render.episode import EpisodeSummary
from robobake.transforms.render.examples import Example, Examples
from robobake.transforms.render.imports import import_notes
from robobake.transforms.render.notes import mix, notes_on, remarks_in
from robobake.transforms.source.annotations.merging import Tally
from robobake.transforms.source.cameras.picture_checks import size_problems

_PROBLEMS_SHOWN = 3


class DatasetSummary(Struct, frozen=True):
    """All that rendering found."""

    findings: Findings
    episodes: list[EpisodeSummary]  # in order; those that are known not to decode are among them
    examples: dict[str, list[Example]]  # by branch
    problems: list[Problem]  # these stop a build
    skipped: list[Problem]

    @property
    def sound_episodes(self) -> list[EpisodeSummary]:
        """Those that a build would hold."""
        return [episode for episode in self.episodes if not episode.damage]


def samples_by_split(episodes: Iterable[EpisodeSummary]) -> dict[str, int]:
    """For the splits that have any."""
    samples: dict[str, int] = {}
    for episode in episodes:
        if episode.samples:
            samples[episode.split] = samples.get(episode.split, 0) + episode.samples
    return samples


def estimate_bytes(episodes: Iterable[EpisodeSummary], sample_size: SampleSize) -> int:
    """What the episodes' samples will take in shards."""
    return sum(episode.json_bytes + episode.samples * sample_size.total for episode in episodes)


def summarise(job: Job, batches: Sequence[BatchSummary]) -> DatasetSummary:
    """The result does not depend on the order of the batches."""
    examples = Examples.first_of(batch.examples for batch in batches)
    imported: Tally = sum((batch.imported for batch in batches), Counter())
    excluded = Counts(frames=job.dataset.excluded_frames)
    add(excluded.left_out, "--exclude-episodes", excluded.frames)
    findings = _findings(job, Counts.total([excluded, *(batch.counts for batch in batches)]), examples, imported)
    episodes = sorted((episode for batch in batches for episode in batch.episodes), key=lambda episode: episode.index)
    split_samples = samples_by_split(episode for episode in episodes if not episode.damage)

    found = sorted((problem for batch in batches for problem in batch.problems), key=_files_before_episodes)
    may_skip = job.settings.skip_bad_episodes and bool(split_samples)  # skipping every episode would help nobody
    skipped = [problem for problem in found if may_skip and problem.can_be_skipped]
    problems = [problem for problem in found if not (may_skip and problem.can_be_skipped)]
    is_a_choice = job.settings.episodes or job.settings.exclude_episodes
    if is_a_choice and all(problem.episode is None for problem in problems):
        problems = []  # the unreadable files hold none of the chosen episodes
    counts = findings.counts
    problems += size_problems(counts)
    try:
        if counts.episodes or not problems:
            job.recipe.check_styles(counts.persistent_rows, counts.event_rows)
        if not problems:
            _check_samples(job, counts, split_samples, any(batch.has_stored_rows for batch in batches))
            if job.mode != "update":
                _check_splits(job.settings, split_samples)
    except RobobakeError as error:
        problems.append(Problem.of(error))
    by_branch = {share.branch: examples.samples.get(share.branch, []) for share in findings.mix}
    return DatasetSummary(findings, episodes, by_branch, problems, skipped)


def refusal(problems: list[Problem]) -> RobobakeError:
    """A few lines for many problems: the first of each kind, and the count of the rest."""
    first_of_kind: dict[str, Problem] = {}
    for problem in problems:
        first_of_kind.setdefault(problem.kind, problem)
    lines = [problem.message for problem in first_of_kind.values()][:_PROBLEMS_SHOWN]
    if len(problems) > len(lines):
        lines.append(f"... and {len(problems) - len(lines):,} more; `robobake check` lists them.")
    if all(problem.can_be_skipped and problem.episode is not None for problem in problems):
        lines.append("--skip-bad-episodes builds from the other episodes, if there are any.")
    if all(problem.can_be_skipped for problem in problems):
        return EpisodeError("\n".join(lines))
    if any(problem.fault == "recipe" for problem in problems):
        return RecipeError("\n".join(lines))
    return RobobakeError("\n".join(lines))


def _findings(job: Job, counts: Counts, examples: Examples, imported: Tally) -> Findings:
    recipe = job.recipe
    names = [component.name for component in recipe.components if component.name is not None]
    counts = structs.replace(counts, branches={name: counts.branches.get(name, 0) for name in names})
    notes = [
        *import_notes(job.dataset, imported),
        *job.dataset.notes,
        *remarks_in(counts),
        *notes_on(recipe, job.settings, counts),
    ]
    return Findings(counts, mix(recipe, counts), notes, examples.timelines)


def _files_before_episodes(problem: Problem) -> tuple[int, str]:
    return -1 if problem.episode is None else problem.episode, problem.message


def _check_samples(job: Job, counts: Counts, split_samples: dict[str, int], has_stored_rows: bool) -> None:
    # Imported rows alone do not count, or finding them would break a build that works without them.
    is_all_left_out = not split_samples and (job.settings.where or job.settings.drop_idle)
    if job.recipe.components and has_stored_rows and not counts.matched_frames and not is_all_left_out:
        styles = ", ".join([*counts.persistent_rows, *counts.event_rows])
        raise RecipeError(
            f"The recipe renders no frame of this dataset, whose styles are: {styles}. Choose a recipe that uses them."
        )
    if not split_samples:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.left_out.items())
        way_out = "Relax those options"
        if job.settings.keep != "all" and not job.recipe.components:
            way_out += ", or give a --recipe"
        elif job.settings.keep != "all" and not counts.annotated_frames and not job.settings.render_unannotated:
            way_out += ", or add --render-unannotated"
        raise RecipeError(f"No sample is left. Frames left out, by reason: {reasons}. {way_out}.")


def _check_splits(settings: Settings, split_samples: dict[str, int]) -> None:
    if settings.val and len(split_samples) < 2:
        raise RobobakeError("--val leaves a split without samples. Choose another fraction, or more episodes.")
    main = main_split(split_samples)
    if settings.shards and settings.shards > split_samples[main]:
        raise RobobakeError(
            f"--shards {settings.shards} is more than the {split_samples[main]:,} samples in {main}. Ask for fewer."
        )
