"""YAML or JSON as a tree that remembers its lines, within limits."""

import codecs
import math
from collections.abc import Collection
from typing import Any

import yaml
from msgspec import Struct

from robobake.schemas.errors import RecipeError, unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000  # these two count an alias as what it stands for
MAX_CHARACTERS = 1_000_000
MAX_NUMBER = 1e300  # leaves room to add weights up without overflow

_TAG_PREFIX = "tag:yaml.org,2002:"
_TEXT_TAGS = ("str", "timestamp", "value", "merge")  # a date, `=` or `<<` as a value is meant as text
_NUMBER_TAGS = ("bool", "int", "float")
_NO_BREAK_SPACE = "\xa0".encode()


class Node(Struct, frozen=True):
    """A scalar, a list of nodes or a dict of nodes, with its place as `file, line N`.

    The methods that expect one kind of value take `what`, the words by which an error refers to it.
    """

    value: Any
    place: str

    @classmethod
    def of(cls, plain: Any, place: str) -> "Node":
        """The tree of plain data, all of it at one place."""
        if isinstance(plain, dict):
            return cls({key: cls.of(value, place) for key, value in plain.items()}, place)
        if isinstance(plain, list):
            return cls([cls.of(value, place) for value in plain], place)
        return cls(plain, place)

    def error(self, message: str) -> RecipeError:
        """An error that points to this node's line."""
        return RecipeError(f"{self.place}: {message}")

    def mapping(self, what: str, keys: Collection[str] | None = None) -> dict[str, "Node"]:
        """The entries that are not null, which must be among `keys`."""
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping of `key: value` pairs.")
        for key, node in self.value.items():
            if keys is not None and key not in keys:
                raise node.error(f"{what} has an " + unknown("key", key, keys))
        return {key: node for key, node in self.value.items() if node.value is not None}

    def items(self, what: str) -> list["Node"]:
        """The nodes of a value that must be a list."""
        if not isinstance(self.value, list):
            raise self.error(f"{what} must be a list.")
        return self.value

    def text(self, what: str, choices: Collection[str] | None = None) -> str:
        """A value that must be a string, and one of `choices` if they are given."""
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be text. Put it in quotes.")
        if choices is not None and self.value not in choices:
            raise self.error(unknown(what, self.value, choices))
        return self.value

    def plain(self) -> Any:
        """The value as ordinary dicts, lists and scalars, without places."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


def line_of(place: str) -> int:
    """The number in a node's place."""
    return int(place.rpartition(" ")[2])


def read_document(data: bytes, name: str) -> Node:
    """The root of a YAML or JSON file. `name` is what places and errors call the file."""
    if len(data) > MAX_BYTES:
        raise RecipeError(f"{name} is larger than the limit for a recipe, {MAX_BYTES // 1024} KiB.")
    if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        data = data.replace(b"\t", b" ")  # JSON may be indented with tabs, which YAML forbids
    try:
        return _Loader(data, name).read_root()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, name) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = str(error).splitlines()[0]
        raise RecipeError(f"{name} is not readable text: {reason}. Save it as UTF-8.") from None


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, name: str) -> RecipeError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"{name}, line {line}: not valid YAML: {error.problem}"
    if error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    message += "."
    if _NO_BREAK_SPACE in data:
        message += " The file has no-break spaces: replace them with plain ones."
    return RecipeError(message)


class _Loader(yaml.SafeLoader):
    """Turns PyYAML's nodes into ours. Like PyYAML, its methods count lines from 0."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data)
        self._file_name = name
        self._open_levels = 0
        self._values_seen = 0
        self._characters_seen = 0

    def read_root(self) -> Node:
        root = self.get_single_node()
        if root is None:
            return Node(None, self._place(0))
        return self._convert(root, key=root, depth=0)

    def compose_node(self, parent: Any, index: Any) -> Any:
        # PyYAML recurses here, so depth is limited before Python's stack runs out.
        self._open_levels += 1
        self._check_depth(self._open_levels, self.line)
        node = super().compose_node(parent, index)
        self._open_levels -= 1
        return node

    def _convert(self, node: yaml.Node, key: yaml.Node, depth: int) -> Node:
        """Expand aliases. A value's place is that of its key, where a reader will look for it."""
        line = key.start_mark.line
        self._check_depth(depth, line)
        self._count_towards_limits(node, key)
        value: Any
        if isinstance(node, yaml.MappingNode):
            value = self._entries(node, depth)
        elif isinstance(node, yaml.SequenceNode):
            value = [self._convert(item, item, depth + 1) for item in node.value]
        else:
            value = self._scalar(node)
        return Node(value, self._place(line))

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        written: dict[str, Node] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key.start_mark.line, "a key must be text. Put text that has braces in quotes.")
            child = self._convert(value, key, depth + 1)
            if key.tag == _TAG_PREFIX + "merge":
                merged |= _merged_entries(child)
                continue
            name = _join_surrogates(key.value)
            if name in written:
                raise child.error(f"the key {name!r} is repeated. Remove or rename one.")
            written[name] = child
        return merged | written

    def _scalar(self, node: yaml.Node) -> Any:
        tag = node.tag.removeprefix(_TAG_PREFIX)
        if tag in _TEXT_TAGS:
            return _join_surrogates(node.value)
        try:
            value = self.construct_object(node)
        except (ValueError, LookupError):
            value = math.nan
        if tag == "null" or (tag in _NUMBER_TAGS and abs(value) < MAX_NUMBER):
            return value
        raise self._refusal(node.start_mark.line, f"{node.value!r:.40} is not text or a finite number.")

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(line, f"nested deeper than the limit of {MAX_DEPTH} levels.")

    def _count_towards_limits(self, node: yaml.Node, key: yaml.Node) -> None:
        self._values_seen += 1
        for counted in (node, key):
            if isinstance(counted, yaml.ScalarNode):
                self._characters_seen += len(counted.value)
        if self._values_seen > MAX_VALUES or self._characters_seen > MAX_CHARACTERS:
            message = f"expands past the limit of {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters."
            raise self._refusal(key.start_mark.line, message)

    def _place(self, line: int) -> str:
        return f"{self._file_name}, line {line + 1}"

    def _refusal(self, line: int, message: str) -> RecipeError:
        return Node(None, self._place(line)).error(message)


def _merged_entries(node: Node) -> dict[str, Node]:
    """What `<<` brings in: one mapping, or a list of them in which the earlier wins."""
    sources = node.value if isinstance(node.value, list) else [node]
    entries: dict[str, Node] = {}
    for source in reversed(sources):
        source.mapping("what `<<` merges")  # only as a check: nulls are merged too, so that they can override
        entries |= source.value
    return entries


def _join_surrogates(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML reads as two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
