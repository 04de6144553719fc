"""`robobake preview`."""

import argparse
from pathlib import Path

from robobake.jobs.arguments import settings_of, storage_options_of
from robobake.jobs.preview import examples
from robobake.jobs.preview.page import render_page
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_findings, describe_sample
from robobake.recipes import load_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.source import open_source


def command(arguments: argparse.Namespace) -> int:
    shown = _gather(arguments)
    if arguments.output:
        try:
            (page := Path(arguments.output).expanduser()).parent.mkdir(parents=True, exist_ok=True)
            page.write_text(render_page(shown), "utf-8")
        except OSError as error:
            raise RobobakeError(f"Cannot write {arguments.output}: {error.strerror}.") from None
        say(f"Wrote {arguments.output}. Open it in a browser.")
        return 0
    for samples in filter(None, shown.samples.values()):
        say("\n".join(describe_sample(samples[len(samples) // 2].fields)) + "\n")
    say("\n".join(describe_findings(shown.findings)).removeprefix("\n"))
    return 0


def _gather(arguments: argparse.Namespace) -> examples.Showcase:
    settings, options = settings_of(arguments), storage_options_of(arguments)
    store = open_store(arguments.dataset, options)
    if store.stat(MANIFEST) and not store.stat("meta/info.json"):
        if arguments.recipe or settings != Settings():
            raise RobobakeError(f"{store} is a finished build, with its own recipe and settings. Leave them out.")
        try:
            return examples.from_build(store)
        except (ValueError, KeyError, FileNotFoundError):
            raise RobobakeError(f"{store} is damaged. `robobake verify` says where.") from None
    source = open_source(arguments.dataset, settings, options)
    if not arguments.recipe:
        raise RobobakeError("A dataset needs --recipe. `robobake recipe` lists the bundled ones.")
    from robobake.jobs.check import inspect  # only a dataset needs Beam, which is slow to import
    from robobake.jobs.runners.runner import Runner

    return examples.from_dataset(
        *inspect(source, load_recipe(arguments.recipe), Runner(local_workers=arguments.workers))
    )
