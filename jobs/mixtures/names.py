"""The names of a mixture's datasets, which become folders of the output and begin the samples' keys."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import xxhash
from msgspec import structs

from robobake.recipes.document import Node
from robobake.schemas.dataset import Feature
from robobake.schemas.lerobot import META
from robobake.schemas.mixture import DATASET_NAME
from robobake.schemas.sample import MAX_NAME, key_prefix, name_members
from robobake.schemas.settings import Settings

_LONGEST_NAME = 100
_CARD_DEFAULT = "default"  # `datasets` loads a configuration of this name unasked
_RESERVED = (_CARD_DEFAULT, META)
_SHORTEST_PREFIX = 12
_NAMES_SHOWN = 3


def check_names(nodes: Mapping[str, Node]) -> None:
    """Refuse a name that cannot be a folder of the output. Of its own entries, all but `meta` have a dot."""
    for name, node in nodes.items():
        if not DATASET_NAME.fullmatch(name):
            raise node.error(
                f"{name!r:.120} cannot name a dataset, since it becomes a folder inside the output. "
                f"Use up to {_LONGEST_NAME} letters, digits, - and _, and begin with a letter or a digit."
            )
        if name.lower() == _CARD_DEFAULT:
            raise node.error(f"a dataset called {name!r} would be read in place of the whole mixture. Rename it.")
        if name.lower() == META:
            raise node.error(f"a dataset called {name!r} would share its folder with LeRobot's files. Rename it.")
    check_distinct(list(nodes.items()))


def check_distinct(named: Sequence[tuple[str, Node]]) -> None:
    """Refuse names that are one folder on a disk that ignores case."""
    earlier: dict[str, tuple[str, Node]] = {}
    for name, node in named:
        if name.lower() in earlier:
            other, other_node = earlier[name.lower()]
            raise node.error(f"{name!r} would share its folder with {other!r} ({other_node.place}). Rename one.")
        earlier[name.lower()] = (name, node)


def names_for(texts: Sequence[str]) -> list[str]:
    """A dataset's name for each of these distinct texts. Only those that would clash or overflow get a hash."""
    safe_names = [re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-_") for text in texts]
    uses = Counter(name.lower() for name in safe_names)
    names = []
    for text, name in zip(texts, safe_names, strict=True):
        is_usable = DATASET_NAME.fullmatch(name) and uses[name.lower()] == 1 and name.lower() not in _RESERVED
        names.append(name if is_usable else _with_hash(name or "dataset", text, _LONGEST_NAME))
    return names


def key_prefixes(names: Collection[str], features: Mapping[str, Feature], settings: Settings) -> dict[str, str]:
    """Distinct prefixes, under all of which the members have the same suffixes.

    A suffix is cut short where the prefix leaves it no room, so a long feature name calls for short prefixes.
    """

    def suffixes(prefix_length: int) -> list[str]:
        members = name_members(features, structs.replace(settings, name="x" * prefix_length))
        return [member.suffix for member in members]

    uncut = suffixes(1)
    for length in range(MAX_NAME, _SHORTEST_PREFIX - 1, -1):
        if suffixes(length) == uncut:
            return {name: _prefix(name, length) for name in names}
    # Some are cut whatever the prefix, and prefixes of one length cut them alike.
    return {name: _with_hash(name.lower().ljust(MAX_NAME, "_"), name, _SHORTEST_PREFIX) for name in names}


def some_of(names: Sequence[str]) -> str:
    """The first few names, for a message that may be about hundreds."""
    if len(names) > _NAMES_SHOWN + 1:
        return f"{', '.join(names[:_NAMES_SHOWN])} and {len(names) - _NAMES_SHOWN} more"
    return ", ".join(names)


def _prefix(name: str, longest: int) -> str:
    prefix = key_prefix(name)
    if prefix == name.lower() and len(prefix) <= longest:
        return prefix
    return _with_hash(prefix, name, longest)


def _with_hash(stem: str, hashed: str, longest: int) -> str:
    ending = "-" + xxhash.xxh32_hexdigest(hashed.encode(errors="surrogateescape"))
    return stem[: longest - len(ending)] + ending
