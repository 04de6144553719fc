"""From a document to a `Recipe`, or to an error that gives the line."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from robobake.recipes.document import MAX_NUMBER, Node, line_of, read_document
from robobake.recipes.expressions import DEFAULT_BINDINGS, ROLES, parse_binding
from robobake.recipes.recipe import PLACEHOLDER, Component, Content, LiteralText, Recipe, Turn
from robobake.recipes.resolvers import Binding
from robobake.schemas.errors import unknown

STREAMS = ("high_level", "low_level")
_ROUTE = "vqa"  # the only one there is
_RECIPE_KEYS = ("messages", "bindings", "blend", "weight", "route")
_TURN_KEYS = ("role", "stream", "content", "target", "if_present", "tool_calls_from")
_LIKE_A_PLACEHOLDER = re.compile(r"\$\{[^$}\n]*\}?")

_Fields = Mapping[str, Node]


def parse_recipe(source: str | bytes, name: str = "recipe") -> Recipe:
    """Parse YAML or JSON. `name` is what errors call it."""
    data = source.encode() if isinstance(source, str) else source
    return _parse_root(read_document(data, name))


def parse_definition(definition: dict[str, Any], name: str) -> Recipe:
    """The recipe whose `definition` this is, as a manifest holds it."""
    return _parse_root(Node.of(definition, f"{name}, line 1")) if definition else Recipe()


def _parse_root(root: Node) -> Recipe:
    fields = root.mapping("a recipe", _RECIPE_KEYS)
    if "blend" in fields:
        return _parse_blend(fields)
    component = _parse_component(None, root)
    return Recipe((component,), _component_definition(component))


def _parse_blend(fields: _Fields) -> Recipe:
    for key in ("messages", "bindings", "route"):
        if key in fields:
            raise fields[key].error(f"`{key}` cannot stand beside `blend`. Move it into a component.")
    nodes = fields["blend"].mapping("`blend`")
    if not nodes:
        raise fields["blend"].error("`blend` needs at least one component.")
    components = tuple(_parse_component(name, node) for name, node in nodes.items())
    definitions = {component.name: _component_definition(component) for component in components}
    return Recipe(components, {"blend": definitions})


def _parse_component(name: str | None, node: Node) -> Component:
    """A branch of a blend or, without a name, a whole recipe."""
    in_blend = name is not None
    what = f"the component {name!r}" if in_blend else "the recipe"
    fields = node.mapping(what, _RECIPE_KEYS)
    if "blend" in fields:
        raise fields["blend"].error("blends do not nest. Move these components up, and multiply their weights.")
    if "messages" not in fields:
        needed = "`messages`" if in_blend else "`messages` or `blend`"
        raise node.error(f"{what} needs {needed}.")
    if in_blend and "weight" not in fields:
        raise node.error(f"{what} needs a `weight`.")

    expressions = fields["bindings"].mapping("`bindings`") if "bindings" in fields else {}
    bindings = {key: parse_binding(key, expression) for key, expression in expressions.items()}
    known_names = dict.fromkeys(["task", *bindings, *DEFAULT_BINDINGS])  # a set that keeps its order, for errors
    turns = tuple(_parse_turn(item, known_names) for item in fields["messages"].items("`messages`"))
    if not any(turn.trains for turn in turns):
        raise node.error(f"{what} trains nothing. Give a turn `target: true` or `stream: low_level`.")
    _add_default_bindings(bindings, turns)

    weight = _parse_weight(fields["weight"]) if "weight" in fields else 1.0
    route = _optional_choice(fields, "route", "route", [_ROUTE])
    return Component(name, turns, bindings, weight, routed=in_blend and route is not None)


def _add_default_bindings(bindings: dict[str, Binding], turns: Sequence[Turn]) -> None:
    """Add only those that a turn uses, so that another being ambiguous is no error."""
    for turn in turns:
        for name in (*turn.placeholders, turn.if_present, turn.tool_calls_from):
            if name in DEFAULT_BINDINGS and name not in bindings:
                bindings[name] = parse_binding(name, Node(DEFAULT_BINDINGS[name], turn.place))


def _parse_weight(node: Node) -> float:
    if not isinstance(node.value, bool):
        # YAML reads 1e-2 as text, so text is given its chance.
        with contextlib.suppress(TypeError, ValueError):
            weight = float(node.value)
            if 0 < weight < MAX_NUMBER:
                return weight
    raise node.error(f"a weight must be a positive finite number, not {node.plain()!r:.40}.")


def _parse_turn(node: Node, known_names: Collection[str]) -> Turn:
    fields = node.mapping("a turn", _TURN_KEYS)
    for key, choices in (("role", ROLES), ("stream", STREAMS)):
        if key not in fields:
            raise node.error(f"a turn needs a `{key}`: one of {', '.join(choices)}.")
    if "content" not in fields and "tool_calls_from" not in fields:
        raise node.error("a turn needs `content` or `tool_calls_from`.")
    if "target" in fields and not isinstance(fields["target"].value, bool):
        raise fields["target"].error("`target` must be true or false, without quotes.")

    content: Content | None = None
    placeholders: tuple[str, ...] = ()
    if "content" in fields:
        content = _parse_content(fields["content"])
        placeholders = _parse_placeholders(fields["content"], known_names)
    return Turn(
        role=fields["role"].text("role", ROLES),
        stream=fields["stream"].text("stream", STREAMS),
        content=content,
        target="target" in fields and fields["target"].value,
        if_present=_optional_choice(fields, "if_present", "binding", known_names),
        tool_calls_from=_optional_choice(fields, "tool_calls_from", "binding", known_names),
        placeholders=placeholders,
        place=node.place,
        literals=_find_literals(fields["content"]) if "content" in fields else (),
    )


def _optional_choice(fields: _Fields, key: str, what: str, choices: Collection[str]) -> str | None:
    return fields[key].text(what, choices) if key in fields else None


def _parse_content(node: Node) -> Content:
    if not isinstance(node.value, list):
        return node.text("content that is not a list of blocks")
    for block in node.value:
        if "type" not in block.mapping("a block"):
            raise block.error("a block needs a `type`, such as text or image.")
    return [block.plain() for block in node.value]


def _parse_placeholders(content: Node, known_names: Collection[str]) -> tuple[str, ...]:
    """The names that checked content uses, each once, in order of appearance."""
    text_by_name: dict[str, Node] = {}
    for text in _texts_in(content):
        for name in PLACEHOLDER.findall(text.value):
            text_by_name[name] = text
    for name, text in text_by_name.items():
        if name not in known_names:
            raise text.error(unknown("binding", name, known_names))
    return tuple(text_by_name)


def _texts_in(content: Node) -> list[Node]:
    """The strings that may hold placeholders: the content itself, or its blocks' fields, but nothing nested in them."""
    if not isinstance(content.value, list):
        return [content]
    texts: list[Node] = []
    for block in content.value:
        texts += [field for field in block.value.values() if isinstance(field.value, str)]
    return texts


def _find_literals(content: Node) -> tuple[LiteralText, ...]:
    """Each `${` that is not filled in. Deep inside a block, that goes even for one with a binding's name."""
    fillable = set(map(id, _texts_in(content)))
    literals = []
    for text in _all_texts(content):
        for found in _LIKE_A_PLACEHOLDER.findall(text.value):
            if id(text) not in fillable or not PLACEHOLDER.fullmatch(found):
                literals.append(LiteralText(found, line_of(text.place)))
    return tuple(literals)


def _all_texts(node: Node) -> Iterator[Node]:
    if isinstance(node.value, str):
        yield node
    elif isinstance(node.value, dict | list):
        children = node.value.values() if isinstance(node.value, dict) else node.value
        for child in children:
            yield from _all_texts(child)


def _component_definition(component: Component) -> dict[str, Any]:
    """One spelling for each meaning, so that the way a recipe is typed does not change a build's fingerprint."""
    definition: dict[str, Any] = {}
    if component.name is not None:
        definition["weight"] = component.weight
    if component.routed:
        definition["route"] = _ROUTE
    if component.bindings:
        definition["bindings"] = {name: binding.expression for name, binding in sorted(component.bindings.items())}
    definition["messages"] = [_turn_definition(turn) for turn in component.turns]
    return definition


def _turn_definition(turn: Turn) -> dict[str, Any]:
    values = {key: getattr(turn, key) for key in _TURN_KEYS}
    return {key: value for key, value in values.items() if value not in (None, False)}
