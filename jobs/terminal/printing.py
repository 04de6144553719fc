"""Printing."""

import re
import sys
from collections.abc import Sequence
from typing import TextIO


def say(text: str = "", stream: TextIO | None = None) -> None:
    """Print text that may come from a dataset, so that it cannot steer the terminal."""
    stream = stream or sys.stdout
    plain = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    print(plain.encode(encoding := stream.encoding or "utf-8", "backslashreplace").decode(encoding), file=stream)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Names to the left, and figures to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows))
    return "\n".join("  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        if (count := count / 1000) < 1000 or unit == "TB":
            break
    return f"{count:,.1f} {unit}"
