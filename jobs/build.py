"""`robobake build`."""

import argparse
import os
import time

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.passes import Result, locked, run_passes
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.results import describe_result
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import Location, StorageOptions, Store, open_store
from robobake.transforms.job import EditSamples, Job
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.version1 import CATALOGUE
from robobake.transforms.source import open_source


def build(
    dataset: Location,
    out: Location,
    recipe: Recipe | Location | None = None,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    reuse_images: Location | None = None,
    storage_options: StorageOptions | None = None,
    runner: Runner | None = None,
    edit: EditSamples | None = None,
) -> Result:
    """Build `out`, resume it, mend it, or find that it is already built. `edit` is as in `Job.create`."""
    runner = runner or Runner()
    loaded = as_recipe(recipe or Recipe())
    store = open_output(out, storage_options)
    old = open_store(reuse_images, storage_options) if reuse_images else None
    runner.check_reach(OUT=out, DATASET=dataset, OLD_OUT=reuse_images)
    source = open_source(dataset, settings, storage_options)
    refuse_same_folder(store, source.dataset.store, "the dataset's own folder")
    if old:
        refuse_same_folder(store, old, "the build given to --reuse-images")
        _check_reusable(old)
    with locked(store):
        return run_passes(
            runner, source, lambda opened: Job.create(opened, loaded, store, overwrite=overwrite, old=old, edit=edit)
        )


def command(arguments: argparse.Namespace) -> int:
    """Build, and say what was built."""
    started = time.monotonic()
    storage_options = storage_options_of(arguments)
    result = build(
        arguments.dataset,
        arguments.out,
        arguments.recipe,
        settings_of(arguments),
        overwrite=arguments.overwrite,
        reuse_images=arguments.reuse_images,
        storage_options=storage_options,
        runner=runner_of(arguments),
    )
    seconds = time.monotonic() - started
    store = open_store(arguments.out, storage_options)
    is_reusing = bool(arguments.reuse_images)
    lines = describe_result(result, arguments.out, store, seconds, is_reusing)
    say("\n".join(lines))
    return 0


def as_recipe(recipe: Recipe | Location) -> Recipe:
    """A recipe as it is, or the one that a name or a file stands for."""
    return recipe if isinstance(recipe, Recipe) else load_recipe(recipe)


def runner_of(arguments: argparse.Namespace) -> Runner:
    """The runner that a command's options name."""
    return Runner(
        arguments.beam,
        arguments.workers,
        server_options=arguments.runner_option,
        shared_disk=arguments.shared_disk,
        own_options=arguments.options,
    )


def open_output(out: Location, storage_options: StorageOptions | None) -> Store:
    """A store that can be written to."""
    if os.fspath(out).startswith("hf://"):
        raise RobobakeError(
            "robobake does not write to the Hub. Build elsewhere, and publish that with `hf upload`. "
            "The Hub allows 10,000 files in a folder and a shard has three, so past 800 GB build with --shards 3333."
        )
    return open_store(out, storage_options)


def refuse_same_folder(out: Store, other: Store, what: str) -> None:
    """Raise if `out` is `other`, under any name."""
    if os.path.realpath(other.url) == os.path.realpath(out.url):
        raise RobobakeError(f"{out} is {what}. Choose a new or empty folder.")


def _check_reusable(old: Store) -> None:
    manifest = read_finished_manifest(old)
    if manifest.format_version == 1 and manifest.settings.cameras and not old.list(CATALOGUE):
        way_out = "Copy that hidden folder too, or build without --reuse-images."
        raise RobobakeError(f"{old.show(CATALOGUE)} is missing. {way_out}")
