"""Recipes by name or by file."""

import os
from importlib.resources import files
from pathlib import Path

from robobake.recipes.document import MAX_BYTES
from robobake.recipes.parse import parse_recipe
from robobake.recipes.recipe import Recipe
from robobake.schemas.errors import RobobakeError, unknown

BUNDLED = ("subtask", "subtask_joint", "subtask_mem", "subtask_mem_vqa_speech", "subtask_prediction")


def load_recipe(name_or_file: str | os.PathLike[str]) -> Recipe:
    """A bundled recipe by its name, or a YAML or JSON file."""
    name = os.fspath(name_or_file)
    if name in BUNDLED:
        return parse_recipe(bundled_text(name), name)
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # one byte too many is enough for the file to be refused
    except FileNotFoundError:
        raise RobobakeError(f"No file is called {name}, and it is an {unknown('recipe', name, BUNDLED)}") from None
    except OSError as error:
        raise RobobakeError(f"Cannot read the recipe {name}: {error.strerror}.") from None
    return parse_recipe(data, name)


def bundled_text(name: str) -> str:
    """A bundled recipe's YAML, with its comments."""
    if name not in BUNDLED:
        raise RobobakeError(unknown("recipe", name, BUNDLED))
    return (files("robobake.recipes") / "bundled" / f"{name}.yaml").read_text("utf-8")
