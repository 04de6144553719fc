"""`robobake recipe`."""

import argparse

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.terminal.printing import say
from robobake.recipes import Recipe
from robobake.recipes.adapting import adapted_text
from robobake.recipes.library import BUNDLED, bundled_text
from robobake.schemas.settings import Settings

_DEFAULT_FOR_A_DATASET = "subtask_mem_vqa_speech"
_NAME_WIDTH = 24


def command(arguments: argparse.Namespace) -> int:
    """Print a bundled recipe, as it is or fitted to a dataset, or else list them all."""
    if arguments.dataset:
        say(_text_for_dataset(arguments).rstrip("\n"))
    elif arguments.name:
        say(bundled_text(arguments.name).rstrip("\n"))
    else:
        _list_recipes()
    return 0


def _text_for_dataset(arguments: argparse.Namespace) -> str:
    from robobake.jobs.check import inspect  # Beam and PyArrow are slow to import, and only this needs them
    from robobake.jobs.runners.runner import Runner
    from robobake.transforms.render.fit import can_render, vqa_cameras
    from robobake.transforms.render.summary import refusal
    from robobake.transforms.source import open_source

    name = arguments.name or _DEFAULT_FOR_A_DATASET
    bundled_text(name)  # a misspelt name is refused before the dataset is read
    annotations_only = Settings(
        cameras=(),
        features=(),
        annotations=tuple(arguments.annotations),
        language=tuple(arguments.language),
        imports=arguments.imports,
    )
    source = open_source(arguments.dataset, annotations_only, storage_options_of(arguments))
    _, summary = inspect(source, Recipe(), Runner())
    counts = summary.findings.counts
    if summary.problems and not counts.episodes:
        raise refusal(summary.problems)

    # A dataset without pictures may still have questions, and then a recipe may name any camera.
    cameras = source.dataset.info.cameras or vqa_cameras(counts)
    asked_about = set(cameras) & set(vqa_cameras(counts))
    text = adapted_text(name, cameras, asked_about, lambda component: can_render(component, counts))
    if summary.problems:
        text += "# Some episodes could not be read, so their annotations did not count. `robobake check` lists them.\n"
    return text


def _list_recipes() -> None:
    for name in BUNDLED:
        opening_comment = bundled_text(name).splitlines()[0]
        say(name.ljust(_NAME_WIDTH) + opening_comment.removeprefix("# "))
    say("\nPrint one to edit with: robobake recipe NAME [--for DATASET] > my_recipe.yaml")
