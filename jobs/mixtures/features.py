"""Which columns of each dataset make which feature of a mixture."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct, structs

from robobake.jobs.mixtures.document import Width
from robobake.jobs.mixtures.found import Found
from robobake.jobs.mixtures.keys import find_key, unknown_key
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.written import one_or_many, text_of
from robobake.recipes.document import Node
from robobake.schemas.dataset import BOOKKEEPING, Feature, matching_keys
from robobake.schemas.errors import nearest
from robobake.schemas.reshaping import SLOT_PREFIX, ColumnSlice
from robobake.transforms.source.rows.feature_types import is_numeric

_COMMON_DTYPE = "float32"
_FEATURE_NAME = re.compile(r"\w[\w -]*(\.[\w -]+)*")
_INDEX = r"\s*(-?\d{1,10})?\s*"
_SLICE = re.compile(rf"(.+?)\s*\[{_INDEX}(:)?{_INDEX}\]", re.ASCII)


class Features(Struct, frozen=True):
    """The features of every sample."""

    features: dict[str, Feature]
    sources: dict[str, dict[str, tuple[ColumnSlice, ...]]]  # by dataset, then by feature
    notes: list[str]


class _Joined(Struct, frozen=True):
    """One dataset's feature, before padding."""

    slices: tuple[ColumnSlice, ...]
    feature: Feature


def resolve_features(widths: Mapping[str, Width] | None, datasets: Sequence[Found]) -> Features:
    """Those of `widths`. Without it, those that all the datasets have in one shape."""
    if widths is None:
        return _shared_features(datasets)
    for name, width in widths.items():
        _check_name(name, width.node, datasets)
    features = {name: Feature(_COMMON_DTYPE, (width.values,)) for name, width in widths.items()}
    joined = {dataset.name: _to_be_padded(dataset, widths) for dataset in datasets}
    for name, width in widths.items():
        _check_width(name, width, joined)
    return Features(features, _sources(joined, features), [])


def vector_width(feature: Feature) -> int | None:
    """How many numbers a column holds, if it is one that can be joined, sliced and padded."""
    if not is_numeric(feature) or len(feature.shape) > 1:
        return None
    return feature.shape[0] if feature.shape else 1


def is_feature_name(name: str) -> bool:
    """Whether a feature that is joined or padded may be called this."""
    return bool(_FEATURE_NAME.fullmatch(name)) and name not in BOOKKEEPING and not name.startswith(SLOT_PREFIX)


def _check_name(name: str, node: Node, datasets: Sequence[Found]) -> None:
    if any(name in dataset.info.columns for dataset in datasets):
        return
    if not is_feature_name(name) or any(name in dataset.info.cameras for dataset in datasets):
        raise node.error(
            f"{name!r} cannot name a feature. Use letters, digits, dots, - and _, "
            f"and neither a camera's key nor one of: {', '.join(BOOKKEEPING)}."
        )


def _sources(
    joined: Mapping[str, Mapping[str, _Joined]], features: Collection[str]
) -> dict[str, dict[str, tuple[ColumnSlice, ...]]]:
    return {dataset: {name: offered[name].slices for name in features} for dataset, offered in joined.items()}


def _to_be_padded(dataset: Found, widths: Mapping[str, Width]) -> dict[str, _Joined]:
    joined = {}
    for written, node in dataset.listing.features.items():
        name = find_key(written, widths, node)
        if name is None:
            raise node.error(f"{unknown_key('feature', written, widths)} A feature to keep needs a line in `widths`.")
        if name in joined:
            raise node.error(f"the feature {name!r} is given twice. Remove one.")
        joined[name] = _join(name, node, dataset)
    for name, width in widths.items():
        if name in joined:
            continue
        if name not in dataset.info.columns:
            raise dataset.listing.node.error(_lacks_feature(dataset, name, width))
        joined[name] = _cut(name, None, dataset, width.node)
    return joined


def _lacks_feature(dataset: Found, name: str, width: Width) -> str:
    columns = dataset.info.columns
    matches = matching_keys(name, columns)
    likely = matches[0] if matches else nearest(name, columns)
    return (
        f"{dataset.name} has no column {name!r}, which `widths` asks for ({width.node.place}). Correct that name, or "
        f"give the dataset `features: {{{name}: [{likely or 'COLUMN'}]}}`. Its columns: {', '.join(columns) or 'none'}."
    )


def _check_width(name: str, width: Width, joined: Mapping[str, Mapping[str, _Joined]]) -> None:
    needed = {dataset: offered[name].feature.shape[0] for dataset, offered in joined.items()}
    too_wide = [f"{dataset} ({values})" for dataset, values in needed.items() if values > width.values]
    if too_wide:
        raise width.node.error(
            f"the width of {name!r}, {width.values}, is too small for {some_of(too_wide)}. "
            f"Raise it to {max(needed.values())}, or choose a slice under the dataset's `features`."
        )


def _join(name: str, node: Node, dataset: Found) -> _Joined:
    pieces = [_piece(item, name, dataset) for item in one_or_many(node)]
    if not pieces:
        raise node.error(f"the feature {name!r} has no columns. List at least one.")
    width = sum(piece.feature.shape[0] for piece in pieces)
    dtype = _common_dtype([piece.feature for piece in pieces])
    return _Joined(tuple(piece.slices[0] for piece in pieces), Feature(dtype, (width,)))


def _piece(node: Node, feature_name: str, dataset: Found) -> _Joined:
    """A column, or a slice of one."""
    text = text_of(node, f"a column of {feature_name!r}").strip()
    columns = dataset.info.columns
    sliced = None if matching_keys(text, columns) else _SLICE.fullmatch(text)
    name = sliced[1] if sliced else text
    column = find_key(name, columns, node)
    if column is None:
        hint = ' Write a slice like "action[0:7]".' if "[" in name else ""
        raise node.error(f"{dataset.name}: {unknown_key('column', name, columns)}{hint}")
    return _cut(column, sliced, dataset, node)


def _cut(column: str, sliced: re.Match[str] | None, dataset: Found, node: Node) -> _Joined:
    declared = dataset.info.features[column]
    width = vector_width(declared)
    if width is None:
        raise node.error(
            f"{column!r} of {dataset.name} is {declared.dtype or 'of no stated type'} of shape {list(declared.shape)}, "
            "and only a row of numbers can be joined or padded. Choose another column, or leave the feature out."
        )
    if sliced is None:
        return _Joined((ColumnSlice(column),), Feature(declared.dtype, (width,)))
    start, stop = _bounds(sliced, width, dataset, node)
    return _Joined((ColumnSlice(column, start, stop),), Feature(declared.dtype, (stop - start,)))


def _bounds(sliced: re.Match[str], width: int, dataset: Found, node: Node) -> tuple[int, int]:
    """As in Python, except that a slice past the end is refused instead of cut short."""
    _, first, colon, last = sliced.groups()
    if not colon and (last or not first):
        raise node.error(f'{sliced[0]!r} is not a slice. Write it like "action[0:7]".')
    start = _position(first, width) if first else 0
    stop = _position(last, width) if last else width
    if not colon:
        stop = start + 1
    if not 0 <= start < stop <= width:
        raise node.error(
            f"{sliced[0]!r} is empty or out of range: that column of {dataset.name} has {width} values. "
            f"Choose a slice within [0:{width}]."
        )
    return start, stop


def _position(index: str, width: int) -> int:
    return int(index) + width if int(index) < 0 else int(index)


def _common_dtype(features: Sequence[Feature]) -> str:
    dtypes = {"string" if feature.is_text else feature.dtype for feature in features}
    return dtypes.pop() if len(dtypes) == 1 else _COMMON_DTYPE


def _shared_features(datasets: Sequence[Found]) -> Features:
    joined = {dataset.name: _offered(dataset) for dataset in datasets}
    features = {}
    for name, first in joined[datasets[0].name].items():
        versions = [offered[name].feature for offered in joined.values() if name in offered]
        if len(versions) == len(datasets) and len({_form(version) for version in versions}) == 1:
            features[name] = structs.replace(first.feature, dtype=_common_dtype(versions))
    for dataset in datasets:
        for name, node in dataset.listing.features.items():
            if name not in features:
                raise node.error(_not_shared(name, joined[dataset.name][name].feature, joined))
    return Features(features, _sources(joined, features), _left_out_notes(datasets, joined, features))


def _offered(dataset: Found) -> dict[str, _Joined]:
    """The dataset's columns, and the features that the file joins from them."""
    offered = {}
    for name in dataset.info.columns:
        declared = dataset.info.features[name]
        if declared.is_text or is_numeric(declared):
            offered[name] = _Joined((ColumnSlice(name),), Feature(declared.dtype, declared.shape))
    for name, node in dataset.listing.features.items():
        _check_name(name, node, [dataset])
        offered[name] = _join(name, node, dataset)
    return offered


def _form(feature: Feature) -> tuple[int, ...] | None:
    """What must agree for a feature to be kept. Text has no shape."""
    return None if feature.is_text else feature.shape


def _not_shared(name: str, feature: Feature, joined: Mapping[str, Mapping[str, _Joined]]) -> str:
    lacking = [dataset for dataset, offered in joined.items() if name not in offered]
    if lacking:
        return f"the feature {name!r} is not in {some_of(lacking)}. Correct its name, or add it to their `features`."
    differing = [dataset for dataset, offered in joined.items() if _form(offered[name].feature) != feature.shape]
    return f"the feature {name!r} has another shape in {some_of(differing)}. To pad it, add a top-level `widths`."


def _left_out_notes(
    datasets: Sequence[Found], joined: Mapping[str, Mapping[str, _Joined]], kept: Collection[str]
) -> list[str]:
    left_out: dict[str, None] = {}  # a set that keeps its order
    for dataset in datasets:
        used = {piece.column for name in kept for piece in joined[dataset.name][name].slices}
        left_out |= dict.fromkeys(
            column for column in dataset.info.columns if column not in used and column not in kept
        )
    if not left_out:
        return []
    return [
        f"Features are left out, since not every dataset has them in one shape: {some_of(list(left_out))}. "
        "To keep them, add `widths`."
    ]
