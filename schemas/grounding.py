"""Points and boxes in VQA answers, in the shapes that LeRobot's annotator writes."""

from typing import Any

import msgspec
from msgspec import Struct


class Mark(Struct, frozen=True):
    """A point `(x, y)` or a box `(left, top, right, bottom)`."""

    label: str
    coordinates: tuple[float, ...]

    @property
    def fractional(self) -> bool:
        """LeRobot 0.7 stores fractions of the picture. Larger numbers are pixels or a model's own grid."""
        return all(0 <= value <= 1 for value in self.coordinates)


class _Answer(Struct):
    label: Any = ""
    point: tuple[float, float] | None = None
    bbox: tuple[float, float, float, float] | None = None
    bbox_format: str = "xyxy"
    detections: list["_Answer"] = []


_decode = msgspec.json.Decoder(_Answer).decode


def marks_in(content: str | None) -> list[Mark]:
    """The marks in an answer; none when it is prose or another kind of JSON."""
    try:
        answer = _decode(content or "")
    except (msgspec.DecodeError, RecursionError):
        return []
    marks = []
    for part in (answer, *answer.detections):
        if part.point:
            marks.append(Mark(str(part.label), part.point))
        if part.bbox:
            x, y, third, fourth = part.bbox
            marks.append(
                Mark(str(part.label), (x, y, x + third, y + fourth) if part.bbox_format == "xywh" else part.bbox)
            )
    return marks
