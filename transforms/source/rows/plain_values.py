"""A column as Python values, whatever it holds, for the readers of annotations to judge."""

from typing import Any

import pyarrow as pa

from robobake.transforms.source.rows.columns import Table, column

ABSENT = object()  # each value of a column that the file lacks

_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def plain_values(table: Table, name: str) -> list[Any]:
    """A list of one value counts as that value, since a feature of shape [1] is stored either way."""
    if table.schema.get_field_index(name) < 0:
        return [ABSENT] * len(table)
    values = column(table, name)
    # Most such columns hold one value for a whole episode, and comparing is far quicker than converting.
    if values[1:].equals(values[:-1]):
        return _converted(values[:1]) * len(values)
    return _converted(values)


def _converted(values: pa.Array) -> list[Any]:
    if isinstance(values, _LISTS):
        return [items[0] if items and len(items) == 1 else items or None for items in _lists(values)]
    if values.null_count or len(values) == 1:
        return list(values.to_pylist())
    return list(values.to_numpy(zero_copy_only=False).tolist())


def _lists(values: pa.Array) -> list[list[Any] | None]:
    if values.null_count:
        return list(values.to_pylist())
    items = _converted(values.flatten())
    ends = values.value_lengths().to_numpy().cumsum().tolist()
    return [items[start:end] for start, end in zip([0, *ends], ends)]
