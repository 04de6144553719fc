"""`robobake mixture`: a mixture file to start from."""

import argparse
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import yaml

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.mixtures.features import vector_width
from robobake.jobs.mixtures.found import MAX_DATASETS, READS_AT_ONCE
from robobake.jobs.mixtures.guesses import guess_features, guess_slots
from robobake.jobs.mixtures.names import names_for, some_of
from robobake.jobs.terminal.printing import say
from robobake.schemas.dataset import Feature, matching_keys
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import RequestThreads, StorageOptions, is_local
from robobake.transforms.source import Dataset, open_source
from robobake.transforms.source.meta.metadata import Metadata
from robobake.transforms.source.opening import folder_name

_USUAL_SIZE = "224x224"
_NO_ANNOTATIONS = Settings(imports=False)

_Sources = dict[str, list[str]]  # a dataset's columns for each feature


def command(arguments: argparse.Namespace) -> int:
    """Print a mixture file for the datasets."""
    say(starter_text(arguments.datasets, storage_options_of(arguments)))
    return 0


def starter_text(locations: Sequence[str], storage_options: StorageOptions | None = None) -> str:
    """The file's YAML. Its paths are absolute, so it can be saved anywhere."""
    if len(locations) > MAX_DATASETS:
        raise RobobakeError(f"A mixture may have at most {MAX_DATASETS:,} datasets. Give fewer.")
    with RequestThreads(READS_AT_ONCE) as threads:
        datasets = list(threads.map(lambda location: _open(location, storage_options), locations))
    names = _names(datasets)
    cameras = [_cameras(dataset) for dataset in datasets]
    columns = [_columns(dataset) for dataset in datasets]
    filled = guess_slots(cameras)
    slots = list(dict.fromkeys(slot for of_dataset in filled for slot in of_dataset))
    needs_widths = any(_shapes(of_dataset) != _shapes(columns[0]) for of_dataset in columns)
    sources = guess_features(columns) if needs_widths else [{} for _ in datasets]
    kept = [name for name in sources[0] if all(name in of_dataset for of_dataset in sources)]

    lines = [
        "# Slots and features are guessed from their names. Edit them, then try `robobake check` on this file.",
        "# Shares follow the datasets' sizes, unless you give each one a `weight`.",
        f"cameras: {_list(slots)}",
    ]
    if needs_widths:
        lines += _widths_lines(names, columns, sources, kept)
    lines.append("options:  # those of `robobake build`, without the dashes")
    if any(len(_sizes(slot, cameras, filled)) > 1 for slot in slots):
        lines.append(f"  size: {_USUAL_SIZE}")
    lines += ["  # recipe: subtask", "datasets:"]
    for position, dataset in enumerate(datasets):
        path = dataset.store.url if is_local(locations[position]) else locations[position]
        lines += [f"  {_scalar(names[position])}:", f"    path: {_scalar(path)}"]
        lines += _camera_lines(dataset, slots, filled[position])
        lines += _feature_lines(columns[position], sources[position], kept)
    return "\n".join(lines)


def _open(location: str, storage_options: StorageOptions | None) -> Dataset:
    """More than `info.json` is read, since it may declare a camera that has no videos, or a wrong shape."""
    try:
        return open_source(location, _NO_ANNOTATIONS, storage_options).dataset
    except RobobakeError as error:
        if is_local(location) and location not in error.message:
            raise error.at(location) from None
        raise


def _names(datasets: Sequence[Dataset]) -> list[str]:
    """Each folder's name, with a number where it is repeated."""
    seen: Counter[str] = Counter()
    texts = []
    for dataset in datasets:
        folder = folder_name(dataset.store)
        seen[folder.lower()] += 1
        count = seen[folder.lower()]
        texts.append(folder if count == 1 else f"{folder}/{count}")
    return names_for(texts)


def _cameras(dataset: Dataset) -> dict[str, Feature]:
    return {name: dataset.info.features[name] for name in dataset.info.cameras if name not in dataset.absent_cameras}


def _columns(dataset: Dataset) -> dict[str, Feature]:
    """Each column as it is stored or as it is declared, whichever asks more, since the file must suit both."""
    declared = Metadata(dataset.store).info().features
    columns = {}
    for name in dataset.info.columns:
        versions = (dataset.info.features[name], declared.get(name, Feature("")))
        columns[name] = max(versions, key=lambda version: vector_width(version) or math.inf)
    return columns


def _shapes(columns: dict[str, Feature]) -> dict[str, tuple[int, ...]]:
    return {name: feature.shape for name, feature in columns.items()}


def _sizes(slot: str, cameras: Sequence[dict[str, Feature]], filled: Sequence[dict[str, str]]) -> set[tuple[int, int]]:
    return {features[chosen[slot]].size for features, chosen in zip(cameras, filled, strict=True) if slot in chosen}


def _widths_lines(
    names: Sequence[str], columns: Sequence[dict[str, Feature]], sources: Sequence[_Sources], kept: Sequence[str]
) -> Iterator[str]:
    yield "widths:  # the features to keep, padded with zeros" if kept else "widths: {}"
    for feature in dict.fromkeys(name for of_dataset in sources for name in of_dataset):
        width = 0
        for features, of_dataset in zip(columns, sources, strict=True):
            width = max(width, sum(vector_width(features[column]) or 0 for column in of_dataset.get(feature, [])))
        lacking = [name for name, of_dataset in zip(names, sources, strict=True) if feature not in of_dataset]
        line = f"{_scalar(feature)}: {width}"
        if lacking:
            line = f"# {line}  # left out, since no column was found for it in {some_of(lacking)}"
        yield f"  {line}"


def _camera_lines(dataset: Dataset, slots: Sequence[str], filled: dict[str, str]) -> Iterator[str]:
    keys = dataset.info.cameras
    pairs = []
    for slot in slots:
        if slot in filled:
            pairs.append(f"{_scalar(slot)}: {_scalar(_shortest(filled[slot], keys))}")
        elif matching_keys(slot, keys):
            pairs.append(f"{_scalar(slot)}: null")
    if pairs:
        yield f"    cameras: {{{', '.join(pairs)}}}"
    if dataset.absent_cameras:
        yield f"    # cameras without videos: {_list(sorted(dataset.absent_cameras))}"


def _feature_lines(columns: dict[str, Feature], sources: _Sources, kept: Sequence[str]) -> Iterator[str]:
    described = []
    for name, feature in columns.items():
        shape = "text" if feature.is_text else list(feature.shape)
        described.append(f"{_scalar(name)} {shape}")
    yield f"    # columns: {', '.join(described) or 'none'}"
    joined = {name: joined_columns for name, joined_columns in sources.items() if joined_columns != [name]}
    if joined:
        yield "    features:"
    for name, joined_columns in joined.items():
        line = f"{_scalar(name)}: {_list(joined_columns)}"
        yield f"      {line}" if name in kept else f"      # {line}"


def _shortest(key: str, keys: Sequence[str]) -> str:
    last_part = key.rpartition(".")[2]
    return last_part if last_part.strip() and matching_keys(last_part, keys) == [key] else key


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, texts))}]"


def _scalar(text: str) -> str:
    """Text on one line, as it can stand anywhere in YAML, even in braces or a comment."""
    style = None if text.isascii() and text.isprintable() else '"'  # there, a terminal's escapes still mean the text
    in_list = yaml.safe_dump([text], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf)
    return in_list.strip()[1:-1]
