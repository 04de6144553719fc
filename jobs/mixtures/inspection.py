"""Rendering every dataset of a mixture as a build would, for `check` and `preview`."""

from collections.abc import Iterator

from msgspec import Struct

from robobake.jobs.check import Inspection, Subject, inspect_all
from robobake.jobs.mixtures.entries import Mixture
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.overview import DatasetOverview, Overview
from robobake.jobs.runners.runner import Runner
from robobake.schemas.errors import Problem, RobobakeError
from robobake.schemas.findings import add
from robobake.schemas.manifest import main_split
from robobake.transforms.render.summary import samples_by_split
from robobake.transforms.source.opening import read_source

WHOLE_MIXTURE = "the mixture"  # stands for the dataset of a problem that concerns them all; no name has a space


class MixtureInspection(Struct, frozen=True):
    """Each mapping is by the dataset's name."""

    inspections: dict[str, Inspection]  # of those that could be rendered
    problems: dict[str, list[Problem]]  # of those that have any
    overview: Overview | None  # of those that give samples, if any does


def inspect_mixture(mixture: Mixture, runner: Runner, deep: bool = False) -> MixtureInspection:
    """One dataset's problems hide none of another's."""
    problems = {name: [problem] for name, problem in mixture.broken.items()}
    subjects = {}
    for entry in mixture.entries:
        try:
            source = read_source(entry.store, entry.settings, mixture.storage_options)
            subjects[entry.name] = Subject(source, entry.recipe)
        except RobobakeError as error:
            problems[entry.name] = [Problem.of(error)]

    inspections = {}
    outcomes = inspect_all(list(subjects.values()), runner, deep, mixture.storage_options)
    for name, outcome in zip(subjects, outcomes, strict=True):
        if isinstance(outcome, RobobakeError):
            problems[name] = [Problem.of(outcome)]
            continue
        inspections[name] = outcome
        if outcome.summary.problems:
            problems[name] = outcome.summary.problems
    problems = dict(sorted(problems.items()))
    unlike = list(_unlike_pictures(inspections))
    if unlike:
        problems[WHOLE_MIXTURE] = unlike
    return MixtureInspection(inspections, problems, _overview(mixture, inspections))


def _unlike_pictures(inspections: dict[str, Inspection]) -> Iterator[Problem]:
    """The file was checked against the sizes that the datasets declare, which their pictures may not have."""
    names_by_size: dict[str, dict[str, list[str]]] = {}  # by slot first
    for name, inspection in inspections.items():
        for slot, size in _picture_sizes(inspection):
            names_by_size.setdefault(slot, {}).setdefault(size, []).append(name)
    for slot, by_size in names_by_size.items():
        if len({tuple(names) for names in by_size.values()}) > 1:
            sizes = some_of([f"{size} ({some_of(names)})" for size, names in by_size.items()])
            message = f"The pictures of {slot} turn out to differ in size: {sizes}. Give one `size` under `options`."
            yield Problem("picture sizes", message, fault="input")


def _picture_sizes(inspection: Inspection) -> Iterator[tuple[str, str]]:
    """Each slot, with every size that it would be written in."""
    settings = inspection.job.settings
    assert settings.reshaping is not None
    for camera_and_size in inspection.summary.findings.counts.picture_sizes:
        camera, _, size = camera_and_size.rpartition(" ")
        yield from ((slot, size) for slot, filling in settings.reshaping.cameras.items() if filling == camera)
    for slot, blank in settings.reshaping.empty_slots.items():
        yield slot, "{}x{}".format(*settings.pictures.fit(*blank.size))


def _overview(mixture: Mixture, inspections: dict[str, Inspection]) -> Overview | None:
    splits = {name: samples_by_split(inspection.summary.sound_episodes) for name, inspection in inspections.items()}
    totals: dict[str, int] = {}
    for of_dataset in splits.values():
        for split, samples in of_dataset.items():
            add(totals, split, samples)
    if not totals:
        return None
    main = main_split(totals)
    shares = mixture.shares({name: of_dataset.get(main, 0) for name, of_dataset in splits.items()})
    datasets = [
        DatasetOverview(
            name=name,
            settings=inspection.job.settings,
            fps=inspection.job.dataset.info.fps,
            splits=splits[name],
            share=shares[name],
            size=inspection.estimated_bytes,
            findings=inspection.summary.findings,
            skipped=inspection.summary.skipped,
        )
        for name, inspection in inspections.items()
        if splits[name]
    ]
    return Overview.of(datasets, main, mixture.notes)
