"""From parquet columns, in whatever types they were saved, to NumPy arrays and language rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from robobake.schemas.dataset import Feature
from robobake.schemas.errors import EpisodeError
from robobake.schemas.language import Column, Row, parse_rows

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Table = Any  # a pyarrow Table or RecordBatch

NUMERIC_KINDS = "biuf"  # NumPy's letters for booleans, signed and unsigned integers, and floats

_WHOLE_NUMBER = Feature("int64")
_SECONDS = Feature("float64")
_MAX_SECONDS = 1e12


class BadRow(EpisodeError):
    """An error in one row of a table, whose frame number only the caller knows."""

    row = 0


def column(table: Table, name: str) -> pa.Array:
    """A column as one plain array, however it was chunked or encoded."""
    if not _has_column(table, name):
        message = f"the column {name!r} is missing. Restore it, or name the others with --features."
        raise EpisodeError(message, "column")
    values = table.column(name)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return _without_dictionary(values)


def _has_column(table: Table, name: str) -> bool:
    return bool(table.schema.get_field_index(name) >= 0)


def _without_dictionary(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values


def numbers(table: Table, name: str, feature: Feature, null: float | None = None) -> NDArray[Any]:
    """A column in its declared dtype, with the shape (rows, *declared shape).

    Nulls are refused, unless `null` gives the number that stands for them.
    """
    values = column(table, name)
    if values.null_count and null is not None:
        filled = np.full((len(values), *feature.shape), null, feature.dtype)
        if values.null_count < len(values):
            filled[values.is_valid().to_numpy(zero_copy_only=False)] = _numbers(values.drop_null(), name, feature, null)
        return filled
    return _numbers(values, name, feature, null)


def texts(table: Table, name: str) -> list[Any]:
    """A column of text, which may be stored as bytes."""
    values = column(table, name)
    if "binary" not in str(values.type):
        return list(values.to_pylist())
    try:
        return list(map(_decoded, values.to_pylist()))
    except UnicodeDecodeError:
        message = f"the column {name!r} holds bytes that are not UTF-8. Correct it, or name the others with --features."
        raise EpisodeError(message, "column") from None


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value


def _numbers(rows: pa.Array, name: str, feature: Feature, null: float | None) -> NDArray[Any]:
    values = _flattened(rows, name, feature)
    if pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        raise _mismatch(name, feature, "has nulls" if values.null_count else f"holds {values.type}")
    if values.null_count:
        if null is None:
            raise _mismatch(name, feature, "has nulls")
        values = values.cast(pa.float64()).fill_null(null)
    stored: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    if stored.size != len(rows) * math.prod(feature.shape):
        raise _mismatch(name, feature, f"has {stored.size // len(rows)} numbers in a row")
    return _in_declared_dtype(stored, name, feature).reshape(len(rows), *feature.shape)


def _flattened(values: pa.Array, name: str, feature: Feature) -> pa.Array:
    """Unwrap nested lists. It stops at a level that has nulls, since flattening would drop them."""
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        elif values.null_count:
            return values
        elif isinstance(values, pa.FixedSizeListArray):
            values = values.flatten()
        elif isinstance(values, pa.ListArray | pa.LargeListArray):
            if _is_ragged(values):
                raise _mismatch(name, feature, "has lists of different lengths")
            values = values.flatten()
        else:
            return values


def _is_ragged(lists: pa.Array) -> bool:
    if len(lists) == 0:
        return False
    lengths = np.diff(lists.offsets.to_numpy())
    return bool(lengths.min() != lengths.max())


def _in_declared_dtype(stored: NDArray[Any], name: str, feature: Feature) -> NDArray[Any]:
    """A float may lose precision, but any other type must hold each value exactly."""
    if stored.dtype == feature.dtype:
        return stored
    with np.errstate(all="ignore"):
        declared = stored.astype(feature.dtype)
    if declared.dtype.kind != "f" and not np.array_equal(declared, stored):
        altered = stored[declared != stored]
        raise _mismatch(name, feature, f"holds {altered[0]}")
    return declared


def _mismatch(name: str, feature: Feature, reason: str) -> EpisodeError:
    return EpisodeError(
        f"the column {name!r} {reason}, but should be {feature.dtype} of shape {list(feature.shape)}. "
        "Correct it or meta/info.json, or name the other columns with --features.",
        "column",
    )


def feature_values(table: Table, name: str, feature: Feature) -> NDArray[Any]:
    """A numeric feature. A tool that goes through pandas leaves nulls where floats were NaN."""
    if name == "subtask_index":
        return numbers(table, name, feature, null=-1)
    return numbers(table, name, feature, null=math.nan if np.dtype(feature.dtype).kind == "f" else None)


def whole_numbers(table: Table, name: str, null: int | None = None) -> Integers:
    """A column with one integer in each row, such as an index."""
    return numbers(table, name, _WHOLE_NUMBER, null).ravel()


def seconds(table: Table, name: str) -> Floats:
    """A column with one time in each row. NaN and absurdly large values are refused."""
    values = numbers(table, name, _SECONDS).ravel()
    is_plausible = abs(values) < _MAX_SECONDS
    if not is_plausible.all():
        raise EpisodeError(f"the column {name!r} holds values that are not times. Correct them.", "column")
    return values


def language(table: Table, name: Column) -> list[tuple[Row, ...]]:
    """Each frame's rows. A list that repeats is parsed once, and its frames share the tuple."""
    rows_by_frame: list[tuple[Row, ...]] = [()] * len(table)
    lists = _language_lists(table, name)
    if lists is None:
        return rows_by_frame
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    spans = _spans_to_parse(lists, lengths)
    if not spans:
        return rows_by_frame

    items = _python_items(_items_of_first_frames(spans, lists, lengths))
    first_item = 0
    previous_rows: tuple[Row, ...] = ()
    for span in spans:
        end_item = first_item + int(lengths[span.start])
        try:
            rows = parse_rows(items[first_item:end_item], name)
        except EpisodeError as error:
            raise _bad_row(error, span.start) from None
        if rows == previous_rows:  # equal lists may fall into several spans, and still share one tuple
            rows = previous_rows
        rows_by_frame[span.start : span.stop] = [rows] * len(span)
        previous_rows = rows
        first_item = end_item
    return rows_by_frame


def _language_lists(table: Table, name: Column) -> pa.Array | None:
    """None if the column is missing, or was saved without a type because it is all null."""
    if not _has_column(table, name):
        return None
    lists = column(table, name)
    if pa.types.is_null(lists.type):
        return None
    if not isinstance(lists, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        raise EpisodeError(f"the column {name!r} holds {lists.type}, not lists of rows. Annotate it again.", "column")
    return lists


def _spans_to_parse(lists: pa.Array, lengths: NDArray[Any]) -> list[range]:
    """Spans of frames with one list each. Repeats are looked for only in a column where every frame has rows."""
    if lengths.all():
        return list(_equal_spans(lists, 0, len(lists)))
    return [range(frame, frame + 1) for frame in np.flatnonzero(lengths).tolist()]


def _equal_spans(lists: pa.Array, start: int, stop: int) -> Iterator[range]:
    """Halve the frames until all in a span are equal, which is so when each equals the one before it."""
    if stop - start == 1 or lists[start + 1 : stop].equals(lists[start : stop - 1]):
        yield range(start, stop)
    else:
        middle = (start + stop) // 2
        yield from _equal_spans(lists, start, middle)
        yield from _equal_spans(lists, middle, stop)


def _items_of_first_frames(spans: list[range], lists: pa.Array, lengths: NDArray[Any]) -> pa.Array:
    """The two usual cases, a list for the episode and events on some frames, need no `take`, which copies."""
    if spans == [range(len(lists))]:
        return lists[:1].flatten()
    if len(spans) == np.count_nonzero(lengths):
        return lists.flatten()
    return lists.take([span.start for span in spans]).flatten()


def _python_items(structs: pa.Array) -> list[Any]:
    """Like `to_pylist`, a field at a time, which is several times faster. A field that is all null is left out."""
    if not isinstance(structs, pa.StructArray):
        return list(structs.to_pylist())
    items: list[Any] = [{} for _ in range(len(structs))]
    for field, values in zip(structs.type, structs.flatten()):
        if values.null_count == len(values):
            continue
        field_name = field.name
        for item, value in zip(items, _without_dictionary(values).to_pylist()):
            item[field_name] = value
    if structs.null_count:
        validity = structs.is_valid().to_pylist()
        return [item if is_valid else None for item, is_valid in zip(items, validity)]
    return items


def _bad_row(error: EpisodeError, row: int) -> BadRow:
    bad_row = BadRow(error.message, error.kind)
    bad_row.row = row
    return bad_row
