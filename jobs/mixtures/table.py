"""A mixture's table: a row for each dataset, or for some of many, and a total."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from robobake.jobs.mixtures.overview import DatasetOverview, Overview, all_notes
from robobake.jobs.mixtures.slots import short_name
from robobake.jobs.terminal.printing import size, table
from robobake.jobs.terminal.report import bullet

_MOST_WINDOW_COLUMNS = 3
_LONGEST_BAR = 20  # characters
_LEAST_SHARE_SHOWN = 0.001
_LEAST_REPEATS_SHOWN = 0.01


class Row(Struct, frozen=True):
    """One dataset, or several taken together."""

    label: str
    share: float
    share_by_size: float  # what it would be without weights
    cells: list[str]


class Table(Struct, frozen=True):
    """The same in the terminal and on the page."""

    headings: list[str]  # of the cells
    rows: list[Row]
    total: Row


def table_of(overview: Overview) -> Table:
    """Columns that no dataset has anything in are left out."""
    everything = overview.datasets
    windowed = list(everything[0].window_seconds)[:_MOST_WINDOW_COLUMNS]
    has_empty_slots = any(dataset.reshaping.empty_slots for dataset in everything)

    def row(label: str, datasets: Sequence[DatasetOverview], is_total: bool = False) -> Row:
        samples = sum(dataset.splits.get(overview.main_split, 0) for dataset in datasets)
        share = sum(dataset.share for dataset in datasets)
        details = [_span([_repeats(times) for times in sorted(map(overview.repeats, datasets))])]
        details += [_window(feature, datasets) for feature in windowed]
        details += [_empty_slots(datasets)] if has_empty_slots else []
        if is_total:
            details = [""] * len(details)
        cells = [f"{samples:,}", percent(share), *details, size(sum(dataset.size for dataset in datasets))]
        return Row(label, share, samples / overview.samples, cells)

    singled_out = {dataset.name: dataset for dataset in overview.singled_out()}
    rows = [row(name, [dataset]) for name, dataset in singled_out.items()]
    others = [dataset for dataset in everything if dataset.name not in singled_out]
    if others:
        rows.append(row(f"{len(others):,} others", others))
    headings = ["Samples", "Share", "Repeats"]
    headings += ["Window"] if len(windowed) == 1 else [f"Window of {short_name(name)}" for name in windowed]
    headings += ["Empty slots"] if has_empty_slots else []
    return Table([*headings, "Size"], rows, row("Total", everything, is_total=True))


def describe_overview(overview: Overview, with_bars: bool = False) -> Iterator[str]:
    """The table, and the notes under it. The bars chart the shares."""
    shown = table_of(overview)
    rows = [[row.label, *row.cells] for row in [*shown.rows, shown.total]]
    heading, *lines, total = table([["Dataset", *shown.headings], *rows]).splitlines()
    if with_bars:
        widest = max(row.share for row in shown.rows)
        bars = ["#" * math.ceil(_LONGEST_BAR * row.share / widest) for row in shown.rows]
        lines = [f"{line}  {bar}".rstrip() for line, bar in zip(lines, bars)]
    yield "\n".join(["", heading, *lines, total])
    notes = list(all_notes(overview))
    if notes:
        yield ""
    yield from map(bullet, notes)


def percent(share: float) -> str:
    """A small share is not shown as none."""
    return f"<{_LEAST_SHARE_SHOWN:.1%}" if 0 < share < _LEAST_SHARE_SHOWN else f"{share:.1%}"


def _repeats(times: float) -> str:
    return f"<{_LEAST_REPEATS_SHOWN}×" if 0 < times < _LEAST_REPEATS_SHOWN else f"{times:,.2f}×"


def _window(feature: str, datasets: Sequence[DatasetOverview]) -> str:
    lengths = sorted(dataset.window_seconds[feature] for dataset in datasets)
    return _span([f"{seconds:,.2f}" for seconds in lengths]) + " s"


def _span(ordered: Sequence[str]) -> str:
    return ordered[0] if ordered[0] == ordered[-1] else f"{ordered[0]} to {ordered[-1]}"


def _empty_slots(datasets: Sequence[DatasetOverview]) -> str:
    lacking = Counter(short_name(slot) for dataset in datasets for slot in dataset.reshaping.empty_slots)
    return ", ".join(slot if count == len(datasets) else f"{slot} in {count:,}" for slot, count in lacking.items())
