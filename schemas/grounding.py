"""Points and boxes in VQA answers, in the shapes that LeRobot's annotator writes."""

from typing import Any

import msgspec
from msgspec import Struct

_Box = tuple[float, float, float, float]


class Mark(Struct, frozen=True):
    """A point `(x, y)` or a box `(left, top, right, bottom)`."""

    label: str
    coordinates: tuple[float, ...]

    @property
    def fractional(self) -> bool:
        """LeRobot 0.7 stores fractions of the picture. Larger numbers are pixels or a model's own grid."""
        return all(0 <= value <= 1 for value in self.coordinates)


class _Answer(Struct):
    """An answer as a whole, or one of its detections, which have the same fields."""

    label: Any = ""
    point: tuple[float, float] | None = None
    bbox: _Box | None = None
    bbox_format: str = "xyxy"
    detections: list["_Answer"] = []


_decode_answer = msgspec.json.Decoder(_Answer).decode


def marks_in(content: str | None) -> list[Mark]:
    """The marks in an answer; none when it is prose or another kind of JSON."""
    try:
        answer = _decode_answer(content or "")
    except (msgspec.DecodeError, RecursionError):
        return []
    marks = []
    for detection in (answer, *answer.detections):
        if detection.point:
            marks.append(Mark(str(detection.label), detection.point))
        if detection.bbox:
            marks.append(Mark(str(detection.label), _corners(detection.bbox, detection.bbox_format)))
    return marks


def _corners(box: _Box, box_format: str) -> _Box:
    if box_format != "xywh":
        return box
    left, top, width, height = box
    return left, top, left + width, top + height
