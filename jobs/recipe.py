"""`robobake recipe`."""

import argparse

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.terminal.printing import say
from robobake.recipes.library import BUNDLED, bundled_text, with_cameras

_DEFAULT_FOR_A_DATASET = "subtask_mem_vqa_speech"
_NAME_WIDTH = 24


def command(arguments: argparse.Namespace) -> int:
    """Print a bundled recipe, as it is or for a dataset's cameras, or else list them all."""
    if arguments.dataset:
        say(_text_for_dataset(arguments).rstrip("\n"))
    elif arguments.name:
        say(bundled_text(arguments.name).rstrip("\n"))
    else:
        _list_recipes()
    return 0


def _text_for_dataset(arguments: argparse.Namespace) -> str:
    from robobake.storage import open_store
    from robobake.transforms.source.metadata import Metadata  # PyArrow is slow to import, and only this needs it

    store = open_store(arguments.dataset, storage_options_of(arguments))
    cameras = Metadata(store).info().cameras
    return with_cameras(arguments.name or _DEFAULT_FOR_A_DATASET, cameras)


def _list_recipes() -> None:
    for name in BUNDLED:
        opening_comment = bundled_text(name).splitlines()[0]
        say(name.ljust(_NAME_WIDTH) + opening_comment.removeprefix("# "))
    say("\nPrint one to edit with: robobake recipe NAME [--for DATASET] > my_recipe.yaml")
