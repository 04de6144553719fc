"""A bundled recipe's text, cut down to what a dataset can render and with questions about its cameras."""

import json
import re
from collections.abc import Callable, Collection, Sequence

from robobake.recipes.library import bundled_text
from robobake.recipes.parse import parse_recipe
from robobake.recipes.recipe import Component
from robobake.schemas.errors import RobobakeError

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
_TASK_ALONE = """\
# Nothing else is left, so this shows the task alone. Put a prompt around it,
# and build with --render-unannotated to run it on frames without annotations too.
messages:
  - {role: user, content: "${task}", stream: low_level}
"""


def adapted_text(
    name: str, cameras: Sequence[str], asked_about: Collection[str], can_render: Callable[[Component], bool]
) -> str:
    """The components that can render, then one for each of the `cameras` that has questions.

    A comment says what is left out.
    """
    text, _, _ = bundled_text(name).partition(f"  {_VQA_PREFIX}")  # a bundled recipe's VQA components come last
    components = parse_recipe(text, name).components
    unusable = [component for component in components if not can_render(component)]
    left_out = {component.name or name: _needs(component) for component in unusable}

    questions = ""
    for component_name, camera in zip(_vqa_component_names(cameras), cameras):
        if camera in asked_about:
            questions += _vqa_component(component_name, camera, _VQA_WEIGHT / len(asked_about))
        else:
            left_out[component_name] = f"vqa on {camera!r}"  # `repr` keeps a line break from ending the comment

    if len(unusable) == len(components) and not questions:
        return _comment_on(left_out) + _TASK_ALONE
    if questions:
        text = _as_blend(text, name)
    for component in unusable:
        text = _without_component(text, component.name or name)
    description, _, body = text.partition("\n")
    return f"{description}\n{_comment_on(left_out)}{body}{questions}"


def _needs(component: Component) -> str:
    """The bindings without which it trains nothing."""
    return " or ".join(turn.if_present for turn in component.turns if turn.trains and turn.if_present)


def _comment_on(left_out: dict[str, str]) -> str:
    if not left_out:
        return ""
    lines = [f"#   {name}, which needs {needs}\n" for name, needs in left_out.items()]
    return "# Left out, because the dataset has no rows for them:\n" + "".join(lines)


def _without_component(blend: str, name: str) -> str:
    """Drop the line with its name, and those that are indented below it."""
    return re.sub(rf"^  {name}:\n(    .*\n)+", "", blend, flags=re.MULTILINE)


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
