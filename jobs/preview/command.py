"""`robobake preview`."""

import argparse

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.mixtures.finished import read_finished_mixture
from robobake.jobs.mixtures.preview import show_finished_mixture
from robobake.jobs.preview import examples
from robobake.jobs.preview.examples import Preview
from robobake.jobs.preview.page import render_page, write_page
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_findings, describe_sample
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.output.lerobot_meta import holds_a_dataset
from robobake.transforms.source import Source, open_source


def command(arguments: argparse.Namespace) -> int:
    """Show a dataset, a finished build or a finished mixture, on a page or in the terminal."""
    settings = settings_of(arguments)
    storage_options = storage_options_of(arguments)
    store = open_store(arguments.dataset, storage_options)
    is_dataset = holds_a_dataset(store)
    mixture = None if is_dataset else read_finished_mixture(store)
    if is_dataset or not store.stat(MANIFEST):
        source = open_source(arguments.dataset, settings, storage_options)
        _show(_preview_dataset(source, arguments.recipe, arguments.workers), arguments.output)
    elif arguments.recipe or settings != Settings():
        raise RobobakeError(f"{store} is a finished build, with its own recipe and settings. Leave them out.")
    elif mixture:
        show_finished_mixture(store, mixture, arguments.output)
    else:
        _show(examples.from_build(store), arguments.output)
    return 0


def _preview_dataset(source: Source, recipe_name: str | None, workers: int | None) -> Preview:
    from robobake.jobs.check import inspect  # only a dataset needs Beam, which is slow to import
    from robobake.jobs.runners.runner import Runner

    recipe = load_recipe(recipe_name) if recipe_name else Recipe()
    job, summary = inspect(source, recipe, Runner(local_workers=workers))
    return examples.from_dataset(job, summary)


def _show(preview: Preview, output: str | None) -> None:
    if output:
        write_page(render_page(preview), output)
    else:
        _print_preview(preview)


def _print_preview(preview: Preview) -> None:
    """One sample of each branch, then the mix."""
    for samples in preview.samples.values():
        if samples:
            middle_sample = samples[len(samples) // 2]
            say("\n".join(describe_sample(middle_sample.fields)) + "\n")
    findings = "\n".join(describe_findings(preview.findings))
    say(findings.removeprefix("\n"))
