"""The type of each column: the declared one where the parquet bears it out, and otherwise the parquet's own."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from msgspec import Struct, structs

from robobake.schemas.dataset import Feature, File, Info, matching_keys
from robobake.schemas.errors import EpisodeError, RobobakeError
from robobake.storage import Store
from robobake.transforms.source.rows.columns import NUMERIC_KINDS, column, numbers, texts
from robobake.transforms.source.rows.parquet import open_parquet, reading

# A build without these would be of no use, so a few odd rows in them are the fault of their episodes.
_ESSENTIAL = ("action", "observation.state")
_ROWS_LOOKED_AT = 4096  # in each place
_PLACES_IN_DOUBT = 32


class ColumnTypes(Struct, frozen=True):
    """A dataset's info, with the columns as they really are."""

    info: Info
    notes: list[str]


class _NoMemberError(Exception):
    """Says why a column cannot be a member of a sample."""


def settle_column_types(
    store: Store, info: Info, data_files: Sequence[File], asked_for: Sequence[str] | None
) -> ColumnTypes:
    """Look at the first and last rows, and at more where those raise a doubt. `asked_for` is `--features`."""
    names = info.columns
    if asked_for is not None:
        names = [name for name in names if any(name in matching_keys(asked, info.columns) for asked in asked_for)]
    seen = _sample_columns(store, data_files, names, places=2)
    doubtful = [name for name in names if not _is_borne_out(info.features[name], seen[name])]
    seen = _sample_columns(store, data_files, doubtful, places=_PLACES_IN_DOUBT)

    features = dict(info.features)
    notes = []
    for name in doubtful:
        declared = features[name]
        try:
            features[name] = _settled(name, declared, seen[name])
        except _NoMemberError as reason:
            if asked_for is not None:
                message = f"--features: {name!r} cannot be a member of a sample, since {reason}. Name only the others."
                raise RobobakeError(message, "column") from None
            notes.append(f"The feature {name!r} is left out, since {reason}.")
            del features[name]
            continue
        if features[name] != declared:
            stored = _describe(features[name])
            notes.append(f"The column {name!r} is read as {stored}, as it is stored, and not as meta/info.json says.")
    return ColumnTypes(structs.replace(info, features=features), notes)


def _describe(feature: Feature) -> str:
    return "text" if feature.is_text else f"{feature.dtype} of shape {list(feature.shape)}"


def _sample_columns(
    store: Store, data_files: Sequence[File], names: Sequence[str], places: int
) -> dict[str, list[pa.Array]]:
    """Some rows of each column, from places that are evenly spread from the first row group to the last."""
    seen: dict[str, list[pa.Array]] = {name: [] for name in names}
    if not names or not data_files:
        return seen
    shares_by_file: dict[File, list[float]] = {}
    for place in np.linspace(0, len(data_files) - 1e-9, places).tolist():
        shares_by_file.setdefault(data_files[int(place)], []).append(place % 1)
    for file, shares in shares_by_file.items():
        try:
            for table in _sample_file(store, file, names, shares):
                for name in set(table.schema.names) & seen.keys():
                    seen[name].append(column(table, name))
        except EpisodeError:
            continue  # it is reported with its episodes
    return seen


def _sample_file(store: Store, file: File, names: Sequence[str], shares: list[float]) -> Iterator[pa.RecordBatch]:
    parquet = open_parquet(store, file)
    with reading(store, file):
        filled = [number for number in range(parquet.num_row_groups) if parquet.metadata.row_group(number).num_rows]
        for row_group in sorted({filled[int(share * len(filled))] for share in shares if filled}):
            yield next(parquet.iter_batches(_ROWS_LOOKED_AT, [row_group], list(names), use_threads=False))


def _is_borne_out(declared: Feature, seen: Sequence[pa.Array]) -> bool:
    """A known type whose column is not there at all is for the episodes to report."""
    return (declared.is_text or is_numeric(declared)) and all(_fits(declared, values) for values in seen)


def is_numeric(feature: Feature) -> bool:
    """Whether its declared type is one of numbers or truth values that NumPy knows."""
    if not feature.dtype.isalnum():  # NumPy would read punctuation as a byte order, a shape or a list of fields
        return False
    try:
        return np.dtype(feature.dtype).kind in NUMERIC_KINDS
    except TypeError:
        return False


def _fits(feature: Feature, values: pa.Array) -> bool:
    leaf = _leaf_type(values.type)
    if feature.is_text and not (_is_text(leaf) or leaf == pa.null()):
        return False
    table = pa.table({"values": values})
    try:
        if feature.is_text:
            texts(table, "values")
        else:
            numbers(table, "values", feature, null=0)
    except EpisodeError:
        return False
    return True


def _settled(name: str, declared: Feature, seen: Sequence[pa.Array]) -> Feature:
    is_known = declared.is_text or is_numeric(declared)
    if not seen:
        raise _NoMemberError(f"its type is {declared.dtype or 'not given'}, and the data files have no such column")
    try:
        stored = _stored_type(seen)
    except _NoMemberError:
        if is_known and name in _ESSENTIAL:
            return declared
        raise
    if stored.is_text:
        return structs.replace(declared, dtype=stored.dtype, shape=stored.shape)
    # Only what the parquet contradicts is replaced.
    shape = declared.shape if math.prod(declared.shape) == math.prod(stored.shape) else stored.shape
    settled = structs.replace(declared, shape=shape, names=declared.names if shape == declared.shape else None)
    if is_numeric(settled) and all(_fits(settled, values) for values in seen):
        return settled
    return structs.replace(settled, dtype=stored.dtype)


def _stored_type(seen: Sequence[pa.Array]) -> Feature:
    leaves = {_leaf_type(values.type) for values in seen} - {pa.null()}
    if leaves and all(map(_is_text, leaves)):
        if not all(_fits(Feature("string"), values) for values in seen):
            raise _NoMemberError("it holds bytes that are not text")
        return Feature("string")
    for leaf in leaves:
        if not (pa.types.is_integer(leaf) or pa.types.is_floating(leaf) or pa.types.is_boolean(leaf)):
            raise _NoMemberError(f"it holds {leaf}, which is neither numbers nor text")
    shapes = {_shape_of(values) for values in seen if values.null_count < len(values)}
    if len(shapes) > 1:
        raise _NoMemberError("its rows differ in length")
    dtypes = [leaf.to_pandas_dtype() for leaf in leaves] or [np.float32]
    return Feature(np.result_type(*dtypes).name, shapes.pop() if shapes else (1,))


def _shape_of(values: pa.Array) -> tuple[int, ...]:
    shape = []
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        elif _is_list(values.type):
            lengths = values.value_lengths().drop_null().unique().to_pylist()
            if len(lengths) > 1:
                raise _NoMemberError("its rows differ in length")
            shape.append(lengths[0] if lengths else 0)
            values = values.flatten()
        else:
            return tuple(shape) or (1,)


def _leaf_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _leaf_type(kind.storage_type)
    return _leaf_type(kind.value_type) if _is_list(kind) or pa.types.is_dictionary(kind) else kind


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
