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

BUNDLED = ("subtask", "subtask_joint", "subtask_mem", "subtask_mem_vqa_speech", "subtask_prediction")

# What the arguments of an expression cannot hold: commas, line breaks, placeholders, and space or quotes at an end.
_UNNAMEABLE_CAMERA = re.compile(r"""[,\n]|\$\{|^[\s"']|[\s"']$""")
_START_OF_FILLED_LINE = re.compile(r"^(?=.)", re.MULTILINE)

_VQA_PREFIX = "ask_vqa_"
_VQA_WEIGHT = 0.15  # of all the cameras together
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


def with_cameras(name: str, cameras: Sequence[str]) -> str:
    """A bundled recipe's text, with one VQA component for each camera in place of its own."""
    text, _, _ = bundled_text(name).partition(f"  {_VQA_PREFIX}")  # a bundled recipe's VQA components come last
    if not cameras:
        return text
    text = _as_blend(text, name)
    weight = _VQA_WEIGHT / len(cameras)
    for component_name, camera in zip(_vqa_component_names(cameras), cameras):
        text += _vqa_component(component_name, camera, weight)
    return text


def _as_blend(text: str, name: str) -> str:
    """Make a message recipe the one component of a blend, so that more can follow. A blend stays as it is."""
    head, messages_key, turns = text.partition("\nmessages:\n")
    if not messages_key:
        return text
    indented_turns = _START_OF_FILLED_LINE.sub("    ", turns)
    return f"{head}\nblend:\n  {name}:\n    weight: 1\n    messages:\n{indented_turns}"


def _vqa_component_names(cameras: Sequence[str]) -> list[str]:
    """Name each after the end of its camera's key, with the camera's number where those are alike."""
    short_names = [camera.rpartition(".")[2] for camera in cameras]
    labels = [re.sub(r"\W", "_", short_name, flags=re.ASCII) for short_name in short_names]
    names = []
    for number, label in enumerate(labels):
        ending = f"_{number}" if labels.count(label) > 1 else ""
        names.append(_VQA_PREFIX + label + ending)
    return names


def _vqa_component(name: str, camera: str, weight: float) -> str:
    if _UNNAMEABLE_CAMERA.search(camera):
        raise RobobakeError(f"A recipe cannot name the camera {camera!r}. Rename it without commas or quotes.")
    return _VQA_COMPONENT.format(
        name=name,
        weight=weight,
        query=_quote(f"emitted_at(t, style=vqa, role=user, camera={camera})"),
        answer=_quote(f"emitted_at(t, style=vqa, role=assistant, camera={camera})"),
        camera=_quote(camera),
    )


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
