"""Points and boxes in VQA answers, in the JSON shapes that LeRobot's annotator and vision-language models write."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

_CODE_FENCE = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)
_KEY_OF_COORDINATES = re.compile(r"point|box|trace", re.IGNORECASE)  # as in `point_2d`, `bboxes` and `waypoints`
_NAMED_COORDINATES = (("x", "y"), ("x1", "y1", "x2", "y2"), ("xmin", "ymin", "xmax", "ymax"))
_Y_FIRST_KEY = "box_2d"  # Gemini's
_POINT_LENGTH = 2
_BOX_LENGTH = 4


class Mark(Struct, frozen=True):
    """A point `(x, y)` or a box `(left, top, right, bottom)`."""

    label: str
    coordinates: tuple[float, ...]

    @property
    def fractional(self) -> bool:
        """LeRobot 0.7 stores fractions of the picture. Larger numbers are pixels or a model's own grid."""
        return all(0 <= value <= 1 for value in self.coordinates)


class _Context(Struct, frozen=True):
    """What the objects around a value say about it."""

    key: str | None = None  # None outside any object
    label: str = ""
    box_format: str = "xyxy"


def marks_in(content: str | None) -> list[Mark]:
    """The marks in an answer; none when it is prose or another kind of JSON."""
    text = content or ""
    fenced = _CODE_FENCE.search(text)
    try:
        answer = msgspec.json.decode(fenced[1] if fenced else text)
        return list(_marks(answer, _Context()))
    except (msgspec.DecodeError, RecursionError, OverflowError):
        return []


def _marks(value: Any, context: _Context) -> Iterator[Mark]:
    if isinstance(value, dict):
        yield from _marks_of_object(value, context)
    elif _is_point_or_box(value):
        if context.key is None or _KEY_OF_COORDINATES.search(context.key):
            yield Mark(context.label, _in_order(value, context))
    elif isinstance(value, list):
        for item in value:
            yield from _marks(item, context)


def _marks_of_object(fields: dict[str, Any], context: _Context) -> Iterator[Mark]:
    label = str(fields.get("label", context.label))
    box_format = str(fields.get("bbox_format", context.box_format))
    is_in_space = "z" in fields
    for names in _NAMED_COORDINATES:
        numbers = [fields.get(name) for name in names]
        if _is_point_or_box(numbers) and not is_in_space:
            yield from _marks(numbers, _Context(label=label))
    for key, value in fields.items():
        yield from _marks(value, _Context(key, label, box_format))


def _is_point_or_box(value: Any) -> bool:
    if not isinstance(value, list) or len(value) not in (_POINT_LENGTH, _BOX_LENGTH):
        return False
    return all(type(number) in (int, float) for number in value)  # `isinstance` would let booleans in


def _in_order(numbers: list[float], context: _Context) -> tuple[float, ...]:
    coordinates = tuple(map(float, numbers))
    if len(coordinates) == _POINT_LENGTH:
        return coordinates
    if context.key == _Y_FIRST_KEY:
        top, left, bottom, right = coordinates
        return left, top, right, bottom
    if context.box_format == "xywh":
        left, top, width, height = coordinates
        return left, top, left + width, top + height
    return coordinates
