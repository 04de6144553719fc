"""From parquet columns, in whatever types they were saved, to NumPy arrays and language rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from robobake.schemas.dataset import Feature
from robobake.schemas.errors import RobobakeError
from robobake.schemas.language import Column, Row, parse_rows

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Table = Any  # a pyarrow Table or RecordBatch


class BadRow(RobobakeError):
    """An error in one row of a table, whose frame number only the caller knows."""

    row = 0


def column(table: Table, name: str) -> pa.Array:
    if table.schema.get_field_index(name) < 0:
        raise RobobakeError(
            f"the column {name!r} is missing. Restore it, or name the others with --features.", "column"
        )
    values = table.column(name)
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values


def numbers(table: Table, name: str, feature: Feature, null: int | None = None) -> NDArray[Any]:
    """A column in its declared dtype, with the shape (rows, *declared shape)."""

    def refuse(reason: str) -> RobobakeError:
        return RobobakeError(
            f"the column {name!r} {reason}, but should be {feature.dtype} of shape {list(feature.shape)}. "
            "Correct it or meta/info.json, or name the other columns with --features.",
            "column",
        )

    values = column(table, name)
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        elif values.null_count:
            if null is None:
                raise refuse("has nulls")
            return np.array([null if it is None else it for it in values.to_pylist()], feature.dtype)[:, None]
        elif isinstance(values, pa.FixedSizeListArray):
            values = values.flatten()
        elif isinstance(values, pa.ListArray | pa.LargeListArray):
            if len(values) and np.ptp(np.diff(values.offsets.to_numpy())):
                raise refuse("has lists of different lengths")
            values = values.flatten()
        else:
            break
    stored: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    if stored.dtype.kind not in "biuf":
        raise refuse(f"holds {values.type}")
    if stored.size != len(table) * math.prod(feature.shape):
        raise refuse(f"has {stored.size // len(table)} numbers in a row")
    if stored.dtype != feature.dtype:
        with np.errstate(all="ignore"):
            declared = stored.astype(feature.dtype)
        if declared.dtype.kind != "f" and not np.array_equal(declared, stored):
            raise refuse(f"holds {stored[declared != stored][0]}")
        stored = declared
    return stored.reshape(len(table), *feature.shape)


_WHOLE, _SECONDS = Feature("int64"), Feature("float64")


def whole_numbers(table: Table, name: str, null: int | None = None) -> Integers:
    return numbers(table, name, _WHOLE, null).ravel()


def seconds(table: Table, name: str) -> Floats:
    values = numbers(table, name, _SECONDS).ravel()
    if not (abs(values) < 1e12).all():
        raise RobobakeError(f"the column {name!r} holds values that are not times. Correct them.", "column")
    return values


def language(table: Table, name: Column) -> list[tuple[Row, ...]]:
    """Each frame's rows. A list that repeats is parsed once, and its frames share the tuple."""
    result: list[tuple[Row, ...]] = [()] * len(table)
    if table.schema.get_field_index(name) < 0 or pa.types.is_null((lists := column(table, name)).type):
        return result
    if not isinstance(lists, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        raise RobobakeError(f"the column {name!r} holds {lists.type}, not lists of rows. Annotate it again.", "column")
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    if lengths.all():
        spans = list(_equal_spans(lists, 0, len(lists)))
    else:
        spans = [(row, row + 1) for row in np.flatnonzero(lengths).tolist()]
    if not spans:
        return result
    distinct = lists[:1] if spans == [(0, len(lists))] else lists.take([start for start, _ in spans])
    items, first = _items(distinct.flatten()), 0
    previous: tuple[Row, ...] = ()
    for start, stop in spans:
        last = first + int(lengths[start])
        try:
            rows = parse_rows(items[first:last], name)
        except RobobakeError as error:
            bad = BadRow(error.message, error.kind)
            bad.row = start
            raise bad from None
        previous = previous if rows == previous else rows
        result[start:stop] = [previous] * (stop - start)
        first = last
    return result


def _equal_spans(lists: pa.Array, start: int, stop: int) -> Iterator[tuple[int, int]]:
    if stop - start == 1 or lists[start + 1 : stop].equals(lists[start : stop - 1]):
        yield start, stop
    else:
        yield from _equal_spans(lists, start, middle := (start + stop) // 2)
        yield from _equal_spans(lists, middle, stop)


def _items(structs: pa.Array) -> list[Any]:
    """Like `to_pylist`, a field at a time, which is several times faster."""
    if not isinstance(structs, pa.StructArray):
        return list(structs.to_pylist())
    items: list[Any] = [{} for _ in range(len(structs))]
    for field, values in zip(structs.type, structs.flatten()):
        if values.null_count < len(values):
            plain = values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values
            for item, value in zip(items, plain.to_pylist()):
                item[field.name] = value
    if structs.null_count:
        return [item if valid else None for item, valid in zip(items, structs.is_valid().to_pylist())]
    return items
