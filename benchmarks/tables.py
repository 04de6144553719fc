"""Results as Markdown tables, ready for the docs."""

from collections.abc import Iterable, Mapping, Sequence

from benchmarks.measure import Timing


def print_table(head: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Names to the left and figures to the right. Each row is printed as soon as it has been measured."""
    _print_row(head)
    _print_row(["---"] + ["---:"] * (len(head) - 1))
    for row in rows:
        _print_row(row)
    print()


def print_rates(timings: Mapping[str, Timing], ratios: Iterable[tuple[str, str]]) -> None:
    """Each contender's rate, and then for each pair the first one's rate over the second's."""
    rates = [[name, f"{timing.rate:,.0f}", megabytes(timing.peak)] for name, timing in timings.items()]
    print_table(["Work", "Samples/s", "Peak memory"], rates)
    quotients = [[f"{name} / {other}", f"{timings[name].rate / timings[other].rate:.2f}"] for name, other in ratios]
    print_table(["Ratio", "Median"], quotients)


def _print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def megabytes(count: float) -> str:
    """A number of bytes, to the nearest million."""
    return f"{count / 1e6:,.0f} MB"
