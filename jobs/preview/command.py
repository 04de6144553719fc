"""`robobake preview`."""

import argparse
from pathlib import Path

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.preview import examples
from robobake.jobs.preview.examples import Preview
from robobake.jobs.preview.page import render_page
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_findings, describe_sample
from robobake.recipes import Recipe, load_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.source import Source, open_source


def command(arguments: argparse.Namespace) -> int:
    """Show a dataset or a finished build, on a page or in the terminal."""
    preview = _gather(arguments)
    if arguments.output:
        _write_page(preview, arguments.output)
    else:
        _print_preview(preview)
    return 0


def _gather(arguments: argparse.Namespace) -> Preview:
    settings = settings_of(arguments)
    storage_options = storage_options_of(arguments)
    store = open_store(arguments.dataset, storage_options)
    is_build = store.stat(MANIFEST) and not store.stat("meta/info.json")
    if is_build:
        if arguments.recipe or settings != Settings():
            raise RobobakeError(f"{store} is a finished build, with its own recipe and settings. Leave them out.")
        return examples.from_build(store)
    source = open_source(arguments.dataset, settings, storage_options)
    return _preview_dataset(source, arguments.recipe, arguments.workers)


def _preview_dataset(source: Source, recipe_name: str | None, workers: int | None) -> Preview:
    from robobake.jobs.check import inspect  # only a dataset needs Beam, which is slow to import
    from robobake.jobs.runners.runner import Runner

    recipe = load_recipe(recipe_name) if recipe_name else Recipe()
    job, summary = inspect(source, recipe, Runner(local_workers=workers))
    return examples.from_dataset(job, summary)


def _write_page(preview: Preview, output: str) -> None:
    page = Path(output).expanduser()
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(render_page(preview), "utf-8")
    except OSError as error:
        raise RobobakeError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"Wrote {output}. Open it in a browser.")


def _print_preview(preview: Preview) -> None:
    """One sample of each branch, then the mix."""
    for samples in preview.samples.values():
        if samples:
            middle_sample = samples[len(samples) // 2]
            say("\n".join(describe_sample(middle_sample.fields)) + "\n")
    findings = "\n".join(describe_findings(preview.findings))
    say(findings.removeprefix("\n"))
