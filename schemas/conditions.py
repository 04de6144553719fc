"""The options that choose frames by their values: `--where` and `--drop-idle`."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

Operator = Literal["==", "!=", "<", "<=", ">", ">="]

_CONDITION = re.compile(
    r"(?s)\s*(?P<column>[^=!<>]*[^=!<>\s])\s*((?P<operator>[=!<>]=|[<>])\s*(?P<value>[^=<>\s].*?))?\s*"
)


class Condition(Struct, frozen=True, omit_defaults=True):
    """A boolean column, or a comparison of a column with a value."""

    column: str
    operator: Operator | None = None
    value: str = ""  # as typed, without quotes; the column's type says what it means

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Raises `ValueError` on anything but forms such as `success` and `progress>0.1`."""
        match = _CONDITION.fullmatch(text)
        if match is None:
            raise ValueError("write it like success, or like progress>0.1 with one of == != < <= > >=")
        value = match["value"] or ""
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        return cls(match["column"], match["operator"], value[1:-1] if is_quoted else value)  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{self.column}{self.operator or ''}{self.value}"


class Idle(Struct, frozen=True):
    """A frame is still when no value of the feature has moved by more than the threshold."""

    threshold: Annotated[float, Meta(ge=0, le=1e30)]
    feature: str = "observation.state"

    def __str__(self) -> str:
        return f"{self.feature}={self.threshold:g}"


class BoundCondition(Struct, frozen=True):
    """A condition, with where an open dataset has its column."""

    condition: Condition
    column: str  # its full name
    place: Literal["frames", "marks", "episodes"]
