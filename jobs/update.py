"""`robobake update`."""

import argparse
import os
import time
from collections.abc import Sequence

from msgspec import structs

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.build import as_recipe, open_output, refuse_same_folder, runner_of
from robobake.jobs.passes import Result, locked, run_passes
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.results import describe_result
from robobake.recipes import Recipe
from robobake.recipes.parse import parse_definition
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.storage import Location, StorageOptions, Store, open_store
from robobake.transforms.job import EditSamples, Job
from robobake.transforms.output.existing import ExistingBuild, read_existing_build, read_finished_manifest
from robobake.transforms.output.switch import finish_interrupted_switch
from robobake.transforms.shards.changes import compare, episodes_of
from robobake.transforms.source import open_source


def update(
    dataset: Location,
    out: Location,
    recipe: Recipe | Location | None = None,
    *,
    annotations: Sequence[Location] = (),
    skip_bad_episodes: bool = False,
    storage_options: StorageOptions | None = None,
    runner: Runner | None = None,
    edit: EditSamples | None = None,
) -> Result:
    """Bring the build in `out` up to date with its dataset, or with another recipe. Its settings stay.

    `annotations` take the place of all its label files. A build that has some needs them again.
    """
    runner = runner or Runner()
    given_recipe = as_recipe(recipe) if recipe else None
    store = open_output(out, storage_options)
    runner.check_reach(OUT=out, DATASET=dataset)
    with locked(store):
        earlier = _open_earlier(store)
        if earlier.manifest.settings.reshaping:
            way_out = "Update the folder above it, from the mixture file."
            raise RobobakeError(f"{store} is one dataset of a mixture. {way_out}")
        if earlier.manifest.edited_by and edit is None:
            raise RobobakeError(
                f"The samples in {store} went through the function {earlier.manifest.edited_by}. "
                "Update it from Python, with robobake.jobs.update.update(..., edit=FUNCTION)."
            )
        settings = earlier.manifest.settings
        settings = structs.replace(settings, skip_bad_episodes=settings.skip_bad_episodes or skip_bad_episodes)
        if annotations:
            settings = structs.replace(settings, annotations=tuple(map(os.fspath, annotations)))
        source = open_source(dataset, settings, storage_options)
        refuse_same_folder(store, source.dataset.store, "the dataset's own folder")
        loaded = given_recipe or _recipe_of(earlier)
        before = episodes_of(earlier)
        result = run_passes(runner, source, lambda opened: Job.create(opened, loaded, store, update=True, edit=edit))
        now = read_existing_build(store) if result.manifest else None
    return structs.replace(result, changes=compare(before, episodes_of(now))) if now else result


def command(arguments: argparse.Namespace) -> int:
    """Update, and say what had changed."""
    started = time.monotonic()
    storage_options = storage_options_of(arguments)
    result = update(
        arguments.dataset,
        arguments.out,
        arguments.recipe,
        annotations=arguments.annotations,
        skip_bad_episodes=arguments.skip_bad_episodes,
        storage_options=storage_options,
        runner=runner_of(arguments),
    )
    seconds = time.monotonic() - started
    store = open_store(arguments.out, storage_options)
    lines = describe_result(result, arguments.out, store, seconds)
    say("\n".join(lines))
    return 0


def _open_earlier(store: Store) -> ExistingBuild:
    finish_interrupted_switch(store)
    earlier = read_existing_build(store)
    if earlier is None:
        try:
            read_finished_manifest(store)
        except RobobakeError as error:
            raise type(error)(f"{error}\nAn update starts from a build, and `robobake build` makes one.") from None
    assert earlier is not None
    return earlier


def _recipe_of(build: ExistingBuild) -> Recipe:
    """Notes on a turn name its line, which is that of the file that the build was first made from."""
    recipe = parse_definition(build.manifest.recipe, MANIFEST)
    return recipe.with_turn_lines(build.state.recipe_lines) if build.state else recipe
