"""The values of a mixture file as they were written.

YAML reads `1:30` as 90, `010` as 8 and `no` as false, but as episodes, a stride or a camera they mean what they would
on the command line. So every scalar is kept as text, and the key that it stands under decides its type.
"""

import re

import yaml

from robobake.recipes.document import MAX_BYTES, Node, read_document
from robobake.schemas.errors import RobobakeError

_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_UNQUOTED_SLICE = re.compile(rb"[\[,]\s*[\w.]+\[[-\d: ]*\]")


def read_as_written(data: bytes, name: str) -> Node:
    """The root of a YAML or JSON file, in which every scalar is text or null. `name` is what errors call the file."""
    if len(data) > MAX_BYTES:
        raise RobobakeError(
            f"{name} is larger than the limit for a mixture file, {MAX_BYTES // 1024} KiB. "
            "A pattern, such as community/*, lists many datasets in one line."
        )
    try:
        root = read_document(data, name)
    except RobobakeError as error:
        if "not valid YAML" in error.message and _UNQUOTED_SLICE.search(data):
            raise RobobakeError(f'{error} Put each slice in quotes, as in ["action[0:7]"].') from None
        raise
    loader = yaml.SafeLoader(data.replace(b"\t", b" "))  # JSON may be indented with tabs
    source = loader.get_single_node()
    return root if source is None else _as_written(root, source, loader)


def entries_of(node: Node, what: str) -> dict[str, Node]:
    """The entries of a mapping, with those that are null."""
    node.mapping(what)
    return dict(node.value)


def one_or_many(node: Node) -> list[Node]:
    """The items of a list, or a value that stands alone."""
    return node.value if isinstance(node.value, list) else [node]


def text_of(node: Node, what: str) -> str:
    """A scalar that is not blank."""
    if isinstance(node.value, dict | list):
        raise node.error(f"{what} must be one value, not a list or a mapping. If it is text, put it in quotes.")
    if node.value is None or not node.value.strip():
        raise node.error(f"{what} has no value. Give it one.")
    if "\0" in node.value:
        raise node.error(f"{what} holds a null character. Remove it.")
    return str(node.value)


def number_of(node: Node, what: str) -> float:
    """A number in decimal digits."""
    text = text_of(node, what).strip()
    if not _DECIMAL.fullmatch(text):
        raise node.error(f"{what} must be a number, such as 2 or 0.5, and not {text!r:.40}.")
    return float(text)


def flag_of(node: Node, what: str) -> bool:
    """True or false, in any of YAML's spellings."""
    text = str(node.value).strip().lower()
    if text not in yaml.SafeLoader.bool_values:
        raise node.error(f"{what} must be true or false.")
    return bool(yaml.SafeLoader.bool_values[text])


def _as_written(node: Node, source: yaml.Node, loader: yaml.SafeLoader) -> Node:
    """`source` is the same place in PyYAML's tree, which still has the spellings."""
    if isinstance(source, yaml.MappingNode):
        loader.flatten_mapping(source)
        sources = {key.value.encode("utf-16", "surrogatepass"): value for key, value in source.value}
        entries = {}
        for key, child in node.value.items():
            child_source = sources.get(key.encode("utf-16"))
            if child_source is None:
                raise child.error(f"the key {key!r} has a tab in it. Remove the tab.")
            entries[key] = _as_written(child, child_source, loader)
        return Node(entries, node.place)
    if isinstance(source, yaml.SequenceNode):
        pairs = zip(node.value, source.value, strict=True)
        return Node([_as_written(item, item_source, loader) for item, item_source in pairs], node.place)
    if node.value is None or isinstance(node.value, str):
        return node
    return Node(source.value, node.place)
