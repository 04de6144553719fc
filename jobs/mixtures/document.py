"""What a mixture file says, checked as far as it can be without its datasets."""

import re

from msgspec import Struct

from robobake.jobs.mixtures.names import check_names
from robobake.jobs.mixtures.written import entries_of, number_of, one_or_many, read_as_written, text_of
from robobake.recipes.document import Node
from robobake.schemas.reshaping import SLOT_PREFIX

MAX_WIDTH = 1_000_000
MAX_WEIGHT = 1e100  # these two keep the shares from overflowing
MAX_ALPHA = 10

_FILE_KEYS = ("datasets", "cameras", "widths", "options", "alpha")
_DATASET_KEYS = ("path", "weight", "embodiment", "cameras", "features", "options")
_SLOT_NAME = re.compile(r"\w[\w-]*(\.[\w-]+)*")


class Listing(Struct, frozen=True, kw_only=True):
    """One key under `datasets`. Where a mistake may show only beside a dataset, the node is kept for its line."""

    key: str
    node: Node
    path: Node
    weight: float | None
    embodiment: str | None
    cameras: dict[str, Node]  # by slot, as written; a null leaves the slot empty
    features: dict[str, Node]
    options: Node | None


class Width(Struct, frozen=True):
    """An entry under `widths`."""

    values: int
    node: Node


class Document(Struct, frozen=True, kw_only=True):
    """A mixture file. None stands for a key that it lacks."""

    listings: list[Listing]
    slots: dict[str, Node] | None  # by full key
    widths: dict[str, Width] | None
    options: Node | None
    alpha: float


def parse_document(data: bytes, name: str) -> Document:
    """Parse YAML or JSON. `name` is what errors call it."""
    root = read_as_written(data, name)
    if isinstance(root.value, dict) and "codebase_version" in root.value:
        raise root.error("this describes one dataset, and is no mixture file. Give the folder that holds meta/.")
    fields = {} if root.value is None else root.mapping("a mixture file", _FILE_KEYS)
    nodes = entries_of(fields["datasets"], "`datasets`") if "datasets" in fields else {}
    if not nodes:
        raise fields.get("datasets", root).error(
            "a mixture file needs `datasets`, with at least one. `robobake mixture DATASET...` prints a first file."
        )
    check_names(nodes)
    listings = [_parse_listing(key, node) for key, node in nodes.items()]
    _check_weights(listings, fields.get("alpha"))
    return Document(
        listings=listings,
        slots=_parse_slots(fields["cameras"]) if "cameras" in fields else None,
        widths=_parse_widths(fields["widths"]) if "widths" in fields else None,
        options=fields.get("options"),
        alpha=_parse_alpha(fields["alpha"]) if "alpha" in fields else 1.0,
    )


def slot_key(name: str) -> str:
    """A slot's full key, from its name or from the key itself."""
    return SLOT_PREFIX + name.removeprefix(SLOT_PREFIX)


def is_slot_name(name: str) -> bool:
    """Whether a slot may be called this."""
    return bool(_SLOT_NAME.fullmatch(name))


def _parse_listing(key: str, node: Node) -> Listing:
    what = f"the dataset {key!r}"
    fields = node.mapping(what, _DATASET_KEYS) if isinstance(node.value, dict) else {}
    if "path" not in fields:
        raise node.error(f"{what} needs a `path`, as in `{key}: {{path: FOLDER}}`.")
    text_of(fields["path"], "`path`")
    return Listing(
        key=key,
        node=node,
        path=fields["path"],
        weight=_parse_weight(node.value["weight"]) if "weight" in node.value else None,
        embodiment=text_of(fields["embodiment"], "`embodiment`").strip() if "embodiment" in fields else None,
        cameras=entries_of(fields["cameras"], "a dataset's `cameras`") if "cameras" in fields else {},
        features=entries_of(fields["features"], "`features`") if "features" in fields else {},
        options=fields.get("options"),
    )


def _parse_weight(node: Node) -> float:
    weight = number_of(node, "`weight`")
    if not 0 < weight <= MAX_WEIGHT:
        raise node.error(f"`weight` must be above 0, and at most {MAX_WEIGHT:g}. To leave a dataset out, remove it.")
    return weight


def _parse_alpha(node: Node) -> float:
    alpha = number_of(node, "`alpha`")
    if not 0 <= alpha <= MAX_ALPHA:
        raise node.error(f"`alpha` must be from 0 to {MAX_ALPHA}. 0 gives equal shares, and 1 shares by size.")
    return alpha


def _check_weights(listings: list[Listing], alpha: Node | None) -> None:
    weighted = [listing for listing in listings if listing.weight is not None]
    if not weighted:
        return
    for listing in listings:
        if listing.weight is None:
            raise listing.node.error(
                f"{listing.key!r} has no `weight`, but {weighted[0].key!r} has. Give every dataset one, or none."
            )
    if alpha:
        raise alpha.error("`alpha` sets the shares only when no dataset has a `weight`. Remove it, or the weights.")


def _parse_slots(node: Node) -> dict[str, Node]:
    if isinstance(node.value, dict):
        raise node.error("`cameras` lists the slots, as in [base, wrist]. A dataset's own `cameras` fills them.")
    slots: dict[str, Node] = {}
    for item in one_or_many(node):
        name = text_of(item, "a slot").strip()
        if not is_slot_name(name):
            raise item.error(f"{name!r} cannot name a slot. Use letters, digits, - and _, as in [base, wrist].")
        if slot_key(name).lower() in map(str.lower, slots):
            raise item.error(f"the slot {name!r} is repeated. Remove or rename one.")
        slots[slot_key(name)] = item
    return slots


def _parse_widths(node: Node) -> dict[str, Width]:
    widths = {}
    for name, entry in entries_of(node, "`widths`").items():
        what = f"the width of {name!r}"
        width = number_of(entry, what)
        if not width.is_integer() or not 1 <= width <= MAX_WIDTH:
            raise entry.error(f"{what} must be a whole number from 1 to {MAX_WIDTH:,}.")
        widths[name] = Width(int(width), entry)
    return widths
