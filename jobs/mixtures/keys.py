"""The camera, column or slot that a name in a mixture file stands for."""

from collections.abc import Collection

from robobake.recipes.document import Node
from robobake.schemas.dataset import matching_keys
from robobake.schemas.errors import nearest, unknown


def find_key(name: str, keys: Collection[str], node: Node) -> str | None:
    """The one key that a full or a short name means, if there is any."""
    matches = matching_keys(name, keys)
    if len(matches) > 1:
        raise node.error(f"{name!r} could be {' or '.join(matches)}. Give the full key.")
    return matches[0] if matches else None


def unknown_key(what: str, name: str, keys: Collection[str]) -> str:
    """A sentence about a name that means no key, which suggests a short name for a short one."""
    short_names = [key.rpartition(".")[2] for key in keys]
    return unknown(what, name, short_names if "." not in name and nearest(name, short_names) else keys)
