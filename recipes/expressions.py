"""From an expression such as `active_at(t, style=subtask)` to a `Binding`, or to an error that gives the line."""

import re

from robobake.recipes.document import Node
from robobake.recipes.resolvers import RESOLVERS, Binding
from robobake.schemas.errors import nearest, unknown
from robobake.schemas.language import EVENTS, STYLES

ROLES = ("user", "assistant", "system", "tool")
FILTERS = ("style", "role", "camera", "tool_name")

# What a recipe may use without defining it.
DEFAULT_BINDINGS = {
    "subtask": "active_at(t, style=subtask)",
    "memory": "active_at(t, style=memory)",
    "plan": "active_at(t, style=plan)",
    "interjection": "emitted_at(t, style=interjection)",
    "speech": "emitted_at(t, role=assistant, tool_name=say)",
    "vqa_query": "emitted_at(t, style=vqa, role=user)",
    "vqa": "emitted_at(t, style=vqa, role=assistant)",
}

_CALL = re.compile(r"(?P<resolver>\w+)\s*\((?P<arguments>.*)\)", re.DOTALL)
_NONZERO_INTEGER = re.compile(r"[+-]?0*[1-9][0-9]{0,8}")


def parse_binding(name: str, node: Node) -> Binding:
    """Check the expression in `node` as far as is possible without a dataset."""
    expression = node.text(f"the binding {name!r}").strip()
    call = _CALL.fullmatch(expression)
    if not call:
        raise node.error(f'{expression!r} is not an expression such as "active_at(t, style=subtask)".')
    resolver = call["resolver"]
    if resolver not in RESOLVERS:
        raise node.error(unknown("resolver", resolver, RESOLVERS))

    arguments = _parse_arguments(call["arguments"], resolver, node)
    binding = Binding(
        name=name,
        expression=expression,
        place=node.place,
        resolver=resolver,
        style=arguments.get("style"),
        role=arguments.get("role"),
        camera=arguments.get("camera"),
        tool_name=arguments.get("tool_name"),
        offset=_parse_offset(arguments.get("offset", "1"), node),
    )
    _check_filters(binding, node)
    return binding


def _parse_arguments(text: str, resolver: str, node: Node) -> dict[str, str]:
    allowed = (*FILTERS, "offset") if resolver.startswith("nth_") else FILTERS
    arguments: dict[str, str] = {}
    for argument in text.split(","):
        if argument.strip() in ("", "t"):
            continue
        written_key, _, written_value = argument.partition("=")
        key = _unquote(written_key)
        value = _unquote(written_value)
        if not value:
            raise node.error(f"{argument.strip()!r} is neither `t` nor `key=value`.")
        if key not in allowed:
            raise node.error(f"{resolver} has an " + unknown("argument", key, allowed))
        if key in arguments:
            raise node.error(f"the argument {key!r} is repeated.")
        arguments[key] = value
    return arguments


def _unquote(text: str) -> str:
    return text.strip().strip("\"'")


def _parse_offset(text: str, node: Node) -> int:
    if not _NONZERO_INTEGER.fullmatch(text):
        raise node.error(f"offset must be a whole number other than 0, not {text!r}.")
    return int(text)


def _check_filters(binding: Binding, node: Node) -> None:
    # A dataset may have roles of its own, so only a likely misspelling is refused.
    if binding.role and binding.role not in ROLES and nearest(binding.role, ROLES):
        raise node.error(unknown("role", binding.role, ROLES))
    if binding.resolver != "emitted_at" and STYLES.get(binding.style) == EVENTS:
        raise node.error(
            f"{binding.resolver} needs a persistent style, such as style=subtask. For events, use emitted_at."
        )
