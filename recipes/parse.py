"""From a document to a `Recipe`, or to an error that gives the line."""

import contextlib
from collections.abc import Collection
from typing import Any

from robobake.recipes.document import Node, read_document
from robobake.recipes.recipe import PLACEHOLDER, Component, Content, Recipe, Turn
from robobake.recipes.resolvers import DEFAULT_BINDINGS, ROLES, parse_binding
from robobake.schemas.errors import unknown

STREAMS = ("high_level", "low_level")
_RECIPE_KEYS = ("messages", "bindings", "blend", "weight", "route")
_TURN_KEYS = ("role", "stream", "content", "target", "if_present", "tool_calls_from")


def parse_recipe(source: str | bytes, name: str = "recipe") -> Recipe:
    """Parse YAML or JSON. `name` is what errors call it."""
    root = read_document(source.encode() if isinstance(source, str) else source, name)
    fields = root.mapping("a recipe", _RECIPE_KEYS)
    if "blend" not in fields:
        component = _component(None, root)
        return Recipe((component,), _definition(component))
    for key in ("messages", "bindings", "route"):
        if key in fields:
            raise fields[key].error(f"`{key}` cannot stand beside `blend`. Move it into a component.")
    components = tuple(_component(name, node) for name, node in fields["blend"].mapping("`blend`").items())
    if not components:
        raise fields["blend"].error("`blend` needs at least one component.")
    return Recipe(components, {"blend": {component.name: _definition(component) for component in components}})


def _component(name: str | None, node: Node) -> Component:
    what = "the recipe" if name is None else f"the component {name!r}"
    fields = node.mapping(what, _RECIPE_KEYS)
    if "blend" in fields:
        raise fields["blend"].error("blends do not nest. Move these components up, and multiply their weights.")
    if "messages" not in fields:
        raise node.error(f"{what} needs `messages`" + (" or `blend`." if name is None else "."))
    if name is not None and "weight" not in fields:
        raise node.error(f"{what} needs a `weight`.")
    own = fields["bindings"].mapping("`bindings`") if "bindings" in fields else {}
    bindings = {key: parse_binding(key, expression) for key, expression in own.items()}
    known = ["task", *bindings, *DEFAULT_BINDINGS]
    turns = tuple(_turn(item, dict.fromkeys(known)) for item in fields["messages"].items("`messages`"))
    if not any(turn.target or turn.stream == "low_level" for turn in turns):
        raise node.error(f"{what} trains nothing. Give a turn `target: true` or `stream: low_level`.")
    for turn in turns:
        for used in (*turn.placeholders, turn.if_present, turn.tool_calls_from):
            if used in DEFAULT_BINDINGS and used not in bindings:
                bindings[used] = parse_binding(used, Node(DEFAULT_BINDINGS[used], turn.place))
    weight = _weight(fields["weight"]) if "weight" in fields else 1.0
    routed = "route" in fields and fields["route"].text("route", ["vqa"]) == "vqa"
    return Component(name, turns, bindings, weight, routed and name is not None)


def _weight(node: Node) -> float:
    # YAML reads 1e-2 as text, so text is given its chance.
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(node.value, bool) and 0 < (weight := float(node.value)) < 1e300:
            return weight
    raise node.error(f"a weight must be a positive finite number, not {node.plain()!r:.40}.")


def _turn(node: Node, known: Collection[str]) -> Turn:
    fields = node.mapping("a turn", _TURN_KEYS)
    for key, choices in (("role", ROLES), ("stream", STREAMS)):
        if key not in fields:
            raise node.error(f"a turn needs a `{key}`: one of {', '.join(choices)}.")
    if "content" not in fields and "tool_calls_from" not in fields:
        raise node.error("a turn needs `content` or `tool_calls_from`.")
    if "target" in fields and not isinstance(fields["target"].value, bool):
        raise fields["target"].error("`target` must be true or false, without quotes.")
    content, texts = _content(fields["content"]) if "content" in fields else (None, [])
    placeholders = {name: text for text in texts for name in PLACEHOLDER.findall(text.value)}
    for name, text in placeholders.items():
        if name not in known:
            raise text.error(unknown("binding", name, known))
    return Turn(
        role=fields["role"].text("role", ROLES),
        stream=fields["stream"].text("stream", STREAMS),
        content=content,
        target="target" in fields and fields["target"].value,
        if_present=fields["if_present"].text("binding", known) if "if_present" in fields else None,
        tool_calls_from=fields["tool_calls_from"].text("binding", known) if "tool_calls_from" in fields else None,
        placeholders=tuple(placeholders),
        place=node.place,
    )


def _content(node: Node) -> tuple[Content, list[Node]]:
    """A turn's content, and the strings in it that may hold placeholders."""
    if not isinstance(node.value, list):
        return node.text("content that is not a list of blocks"), [node]
    texts = []
    for block in node.value:
        fields = block.mapping("a block")
        if "type" not in fields:
            raise block.error("a block needs a `type`, such as text or image.")
        texts += [field for field in fields.values() if isinstance(field.value, str)]
    return node.plain(), texts


def _definition(component: Component) -> dict[str, Any]:
    """One spelling for each meaning, so that the way a recipe is typed does not change a build's fingerprint."""
    definition: dict[str, Any] = {} if component.name is None else {"weight": component.weight}
    if component.routed:
        definition["route"] = "vqa"
    if component.bindings:
        definition["bindings"] = {name: binding.expression for name, binding in sorted(component.bindings.items())}
    turns = [{key: getattr(turn, key) for key in _TURN_KEYS} for turn in component.turns]
    return definition | {"messages": [{k: v for k, v in turn.items() if v not in (None, False)} for turn in turns]}
