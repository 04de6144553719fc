"""`robobake preview`, given a mixture file or the folder of a finished mixture."""

import argparse
import os
from collections.abc import Callable, Iterator

from msgspec import Struct

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.mixtures.file import load_mixture
from robobake.jobs.mixtures.finished import read_builds, unlisted_builds
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.overview import DatasetOverview, Overview, all_notes, overview_of_builds
from robobake.jobs.mixtures.slots import short_name
from robobake.jobs.mixtures.table import describe_overview, table_of
from robobake.jobs.preview import examples
from robobake.jobs.preview.examples import Preview
from robobake.jobs.preview.page import fill_template, write_page
from robobake.jobs.terminal.printing import say, size
from robobake.jobs.terminal.report import describe_sample
from robobake.schemas.errors import RobobakeError
from robobake.schemas.mixture import MixtureManifest
from robobake.storage import Store, open_store

_SAMPLES_ON_THE_PAGE = 3  # of each dataset


class _Shown(Struct, frozen=True):
    """A dataset with some of its samples."""

    name: str
    robot: str
    facts: list[str]
    preview: Preview


def command(arguments: argparse.Namespace) -> int:
    """Show what a mixture file would build."""
    from robobake.jobs.mixtures.inspection import inspect_mixture  # only a file needs Beam, which is slow to import
    from robobake.jobs.runners.runner import Runner

    storage_options = storage_options_of(arguments)
    mixture = load_mixture(arguments.dataset, storage_options, arguments)
    found = inspect_mixture(mixture, Runner(local_workers=arguments.workers))
    if found.problems:
        name, problems = next(iter(found.problems.items()))
        way_out = f"`robobake check` lists every problem of {some_of(list(found.problems))}."
        raise RobobakeError(f"{name}: {problems[0].message}\n{way_out}")
    assert found.overview is not None  # a dataset without samples has a problem

    def make(name: str, at_most: int) -> Preview:
        inspection = found.inspections[name]
        try:
            return examples.from_dataset(inspection.job, inspection.summary, at_most)
        except RobobakeError as error:
            raise error.at(name) from None

    title = _last_part(open_store(arguments.dataset, storage_options))
    _show(title, found.overview, make, arguments.output, is_built=False)
    return 0


def show_finished_mixture(store: Store, manifest: MixtureManifest, output: str | None) -> None:
    """On the page `output`, or else in the terminal."""
    builds, faults = read_builds(store, manifest)
    if faults or any(unlisted_builds(manifest, builds)):
        raise RobobakeError(f"{store} is damaged. `robobake verify` says where.")

    def read(name: str, at_most: int) -> Preview:
        return examples.from_build(store.below(name), at_most)

    _show(_last_part(store), overview_of_builds(manifest, builds), read, output, is_built=True)


def _show(
    title: str, overview: Overview, preview_of: Callable[[str, int], Preview], output: str | None, is_built: bool
) -> None:
    """Only the datasets that have a row of their own in the table have their samples shown."""
    at_most = _SAMPLES_ON_THE_PAGE if output else 1
    datasets = [
        _Shown(dataset.name, _robot(dataset), list(_facts(dataset)), preview_of(dataset.name, at_most))
        for dataset in overview.singled_out()
    ]
    contents = f"{overview.contents}, {'' if is_built else 'about '}{size(overview.size)}"
    if not output:
        say("\n".join([*_describe_samples(datasets), f"{contents}.", *describe_overview(overview, with_bars=True)]))
        return
    table = table_of(overview)
    html = fill_template(
        "mixture.html",
        name=title,
        contents=contents,
        table=table,
        widest=max(max(row.share, row.share_by_size) for row in table.rows),
        notes=list(all_notes(overview)),
        datasets=datasets,
    )
    write_page(html, output)


def _describe_samples(datasets: list[_Shown]) -> Iterator[str]:
    for shown in datasets:
        for samples in shown.preview.samples.values():
            for sample in samples:
                yield from describe_sample(sample.fields)
        yield f"  ({'; '.join([shown.robot, *shown.facts])})\n"


def _robot(dataset: DatasetOverview) -> str:
    return f"{dataset.reshaping.embodiment} at {dataset.fps:g} fps"


def _facts(dataset: DatasetOverview) -> Iterator[str]:
    """What fills each slot, and how much of each padded feature is real."""
    reshaping = dataset.reshaping
    for slot in dataset.settings.cameras or ():
        camera = reshaping.cameras.get(slot)
        if camera != slot:
            yield f"{short_name(slot)} is {short_name(camera) if camera else 'empty'}"
    for feature, width in reshaping.widths.items():
        padded = reshaping.features[feature].shape[0]
        if width < padded:
            yield f"{feature} fills {width} of {padded}"


def _last_part(store: Store) -> str:
    """A page may be passed on, so it does not say where the files are."""
    return os.path.basename(store.show("").rstrip("/"))
