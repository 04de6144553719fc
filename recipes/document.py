"""YAML or JSON as a tree that remembers its lines, within limits."""

import codecs
import math
from collections.abc import Collection
from typing import Any

import yaml
from msgspec import Struct

from robobake.schemas.errors import RobobakeError, unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000  # these two count an alias as what it stands for
MAX_CHARACTERS = 1_000_000

_TAG = "tag:yaml.org,2002:"


class Node(Struct, frozen=True):
    """A scalar, a list of nodes or a dict of nodes, with its place as `file, line N`."""

    value: Any
    place: str

    def error(self, message: str) -> RobobakeError:
        return RobobakeError(f"{self.place}: {message}", "recipe")

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, "Node"]:
        """The entries that are not null, which must be among `keys`."""
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping of `key: value` pairs.")
        for key, node in self.value.items():
            if keys is not None and key not in keys:
                raise node.error(f"{what} has an " + unknown("key", key, keys))
        return {key: node for key, node in self.value.items() if node.value is not None}

    def items(self, what: str) -> list["Node"]:
        if not isinstance(self.value, list):
            raise self.error(f"{what} must be a list.")
        return self.value

    def text(self, what: str, choices: Collection[str] | None = None) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be text. Put it in quotes.")
        if choices is not None and self.value not in choices:
            raise self.error(unknown(what, self.value, choices))
        return self.value

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


def read_document(data: bytes, name: str) -> Node:
    if len(data) > MAX_BYTES:
        raise RobobakeError(f"{name} is larger than the limit for a recipe, {MAX_BYTES // 1024} KiB.", "recipe")
    if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        data = data.replace(b"\t", b" ")  # JSON may be indented with tabs, which YAML forbids
    try:
        loader = _Loader(data, name)
        root = loader.get_single_node()
        return loader.convert(root, root, 0) if root else Node(None, f"{name}, line 1")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        unseen = " The file has no-break spaces: replace them with plain ones." if "\xa0".encode() in data else ""
        message = f"{name}, line {line}: not valid YAML: {error.problem}{context}.{unseen}"
        raise RobobakeError(message, "recipe") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = str(error).splitlines()[0]
        raise RobobakeError(f"{name} is not readable text: {reason}. Save it as UTF-8.", "recipe") from None


class _Loader(yaml.SafeLoader):
    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data)
        self.file, self.depth, self.values, self.characters = name, 0, 0, 0

    def refuse(self, line: int, message: str) -> RobobakeError:
        return Node(None, f"{self.file}, line {line + 1}").error(message)

    def check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self.refuse(line, f"nested deeper than the limit of {MAX_DEPTH} levels.")

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.check_depth(self.depth, self.line)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def convert(self, node: yaml.Node, key: yaml.Node, depth: int) -> Node:
        """Expand aliases. A value's place is that of its key, where a reader will look for it."""
        line = key.start_mark.line
        self.check_depth(depth, line)
        self.values += 1
        self.characters += sum(len(each.value) for each in (node, key) if isinstance(each, yaml.ScalarNode))
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.refuse(
                line, f"expands past the limit of {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters."
            )
        value: Any
        if isinstance(node, yaml.MappingNode):
            value = self.entries(node, depth)
        elif isinstance(node, yaml.SequenceNode):
            value = [self.convert(item, item, depth + 1) for item in node.value]
        else:
            value = self.scalar(node)
        return Node(value, f"{self.file}, line {line + 1}")

    def entries(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.refuse(key.start_mark.line, "a key must be text. Put text that has braces in quotes.")
            child = self.convert(value, key, depth + 1)
            if key.tag == _TAG + "merge":
                for source in reversed(child.value if isinstance(child.value, list) else [child]):
                    source.mapping("what `<<` merges")
                    merged |= source.value
            elif (name := _join_surrogates(key.value)) in own:
                raise child.error(f"the key {name!r} is repeated. Remove or rename one.")
            else:
                own[name] = child
        return merged | own

    def scalar(self, node: yaml.Node) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if kind in ("str", "timestamp", "value", "merge"):
            return _join_surrogates(node.value)
        try:
            value = self.construct_object(node)
        except (ValueError, LookupError):
            value = math.nan
        if kind not in ("null", "bool", "int", "float") or (kind != "null" and not abs(value) < 1e300):
            raise self.refuse(node.start_mark.line, f"{node.value!r:.40} is not text or a finite number.")
        return value


def _join_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML reads as two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
