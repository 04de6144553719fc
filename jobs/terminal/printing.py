"""Printing safely, and the forms that tables, counts and sizes take in print."""

import re
import sys
from collections.abc import Sequence
from typing import TextIO

_CONTROL_CHARACTER = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # all but tab and newline
_COLUMN_GAP = "  "
_SIZE_UNITS = ("kB", "MB", "GB", "TB")
_UNIT_RATIO = 1000


def say(text: str = "", stream: TextIO | None = None) -> None:
    """Print text that may come from a dataset, so that it cannot steer the terminal."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    harmless = re.sub(_CONTROL_CHARACTER, _escaped, text)
    printable = harmless.encode(encoding, "backslashreplace").decode(encoding)
    print(printable, file=stream)


def _escaped(character: re.Match[str]) -> str:
    return repr(character[0]).strip("'")


def table(rows: Sequence[Sequence[str]]) -> str:
    """Names to the left, and figures to the right."""
    name_width, *figure_widths = (max(map(len, column)) for column in zip(*rows))
    lines = []
    for name, *figures in rows:
        cells = [name.ljust(name_width)]
        cells += [figure.rjust(width) for figure, width in zip(figures, figure_widths)]
        line = _COLUMN_GAP + _COLUMN_GAP.join(cells)
        lines.append(line.rstrip())
    return "\n".join(lines)


def plural(count: int, noun: str) -> str:
    """A count with its noun: `1 frame`, `1,200 frames`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def size(count: float) -> str:
    """A number of bytes in the unit that suits it: `12.3 MB`."""
    for unit in _SIZE_UNITS:
        count /= _UNIT_RATIO
        if count < _UNIT_RATIO or unit == _SIZE_UNITS[-1]:
            break
    return f"{count:,.1f} {unit}"
