"""Recipes by name or by file, and the bundled ones adapted to a dataset's cameras."""

import json
import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from robobake.recipes.document import MAX_BYTES
from robobake.recipes.parse import parse_recipe
from robobake.recipes.recipe import Recipe
from robobake.schemas.errors import RobobakeError, unknown

BUNDLED = ("subtask", "subtask_joint", "subtask_mem", "subtask_mem_vqa_speech")

_VQA_WEIGHT = 0.15
_VQA_COMPONENT = """\
  {name}:
    weight: {weight:.6f}
    route: vqa
    bindings:
      vqa_query: {query}
      vqa: {answer}
    messages:
      - role: user
        stream: high_level
        if_present: vqa_query
        content:
          - {{type: image, feature: {camera}}}
          - {{type: text, text: "${{vqa_query}}"}}
      - {{role: assistant, content: "${{vqa}}", stream: high_level, target: true, if_present: vqa}}
"""


def load_recipe(name_or_file: str | os.PathLike[str]) -> Recipe:
    """A bundled recipe by its name, or a YAML or JSON file."""
    name = os.fspath(name_or_file)
    if name in BUNDLED:
        return parse_recipe(bundled_text(name), name)
    try:
        with Path(name).expanduser().open("rb") as file:
            return parse_recipe(file.read(MAX_BYTES + 1), name)
    except FileNotFoundError:
        raise RobobakeError(f"No file is called {name}, and it is an {unknown('recipe', name, BUNDLED)}") from None
    except OSError as error:
        raise RobobakeError(f"Cannot read the recipe {name}: {error.strerror}.") from None


def bundled_text(name: str) -> str:
    if name not in BUNDLED:
        raise RobobakeError(unknown("recipe", name, BUNDLED))
    return (files("robobake.recipes") / "bundled" / f"{name}.yaml").read_text("utf-8")


def with_cameras(name: str, cameras: Sequence[str]) -> str:
    """A bundled recipe's text, with one VQA component for each camera in place of its own."""
    text = bundled_text(name).partition("  ask_vqa_")[0]
    head, is_messages, turns = text.partition("\nmessages:\n")
    if is_messages and cameras:
        text = f"{head}\nblend:\n  {name}:\n    weight: 1\n    messages:\n" + re.sub(r"(?m)^(?=.)", "    ", turns)
    labels = [re.sub(r"\W", "_", camera.rpartition(".")[2], flags=re.ASCII) for camera in cameras]
    for number, (camera, label) in enumerate(zip(cameras, labels)):
        if re.search(r"""[,\n]|\$\{|^[\s"']|[\s"']$""", camera):
            raise RobobakeError(f"A recipe cannot name the camera {camera!r}. Rename it without commas or quotes.")
        text += _VQA_COMPONENT.format(
            name=f"ask_vqa_{label}" + (f"_{number}" if labels.count(label) > 1 else ""),
            weight=_VQA_WEIGHT / len(cameras),
            query=_quote(f"emitted_at(t, style=vqa, role=user, camera={camera})"),
            answer=_quote(f"emitted_at(t, style=vqa, role=assistant, camera={camera})"),
            camera=_quote(camera),
        )
    return text


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
