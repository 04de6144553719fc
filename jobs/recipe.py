"""`robobake recipe`."""

import argparse
import sys

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.terminal.printing import say
from robobake.recipes.library import BUNDLED, bundled_text, with_cameras


def command(arguments: argparse.Namespace) -> int:
    if arguments.dataset:
        from robobake.storage import open_store
        from robobake.transforms.source.metadata import Metadata  # PyArrow is slow to import, and only this needs it

        info = Metadata(open_store(arguments.dataset, storage_options_of(arguments))).info()
        text = with_cameras(arguments.name or "subtask_mem_vqa_speech", info.cameras)
    elif arguments.name:
        text = bundled_text(arguments.name)
    else:
        for name in BUNDLED:
            say(f"{name:<24}{bundled_text(name).splitlines()[0].removeprefix('# ')}")
        say("\nPrint one to edit with: robobake recipe NAME [--for DATASET] > my_recipe.yaml")
        return 0
    say(text.rstrip("\n"), sys.stdout)
    return 0
