"""Results as Markdown tables, ready for the docs."""

from collections.abc import Iterable, Sequence


def print_table(head: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Names to the left and figures to the right. Each row is printed as soon as it has been measured."""
    _print_row(head)
    _print_row(["---"] + ["---:"] * (len(head) - 1))
    for row in rows:
        _print_row(row)
    print()


def _print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def megabytes(count: float) -> str:
    """A number of bytes, to the nearest million."""
    return f"{count / 1e6:,.0f} MB"
