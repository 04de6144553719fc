"""Finding the datasets that a mixture file lists, and reading each one's `meta/info.json`."""

from msgspec import Struct

from robobake.jobs.mixtures.document import Listing
from robobake.jobs.mixtures.locations import Home
from robobake.jobs.mixtures.names import check_distinct, names_for, some_of
from robobake.jobs.mixtures.options import OptionReader, Options
from robobake.schemas.dataset import Info
from robobake.schemas.errors import EnvironmentalError, Problem, RobobakeError
from robobake.schemas.lerobot import INFO
from robobake.storage import RequestThreads, Store, open_store
from robobake.transforms.output.lerobot_meta import holds_a_dataset
from robobake.transforms.source.meta.metadata import Metadata

MAX_DATASETS = 10_000
READS_AT_ONCE = 16


class Found(Struct, frozen=True):
    """A dataset whose metadata could be read."""

    name: str
    listing: Listing
    options: Options
    store: Store
    info: Info


class Search(Struct, frozen=True):
    """All that came of looking for a file's datasets."""

    datasets: list[Found]
    broken: dict[str, Problem]
    notes: list[str]


class _Wanted(Struct, frozen=True):
    name: str
    listing: Listing
    store: Store | None = None  # a pattern's matches are open already


def find_datasets(listings: list[Listing], options: OptionReader, home: Home) -> Search:
    """In the file's order. An error of the environment is raised, since the datasets may well be sound."""
    options_by_key = {listing.key: options.for_dataset(listing.options) for listing in listings}
    search = Search([], {}, [])
    wanted: list[_Wanted] = []
    with RequestThreads(READS_AT_ONCE) as threads:
        for listing in listings:
            if home.is_pattern(listing.path.value):
                wanted += _expand(listing, home, threads, search.notes)
            else:
                wanted.append(_Wanted(listing.key, listing))
            _check_count(len(wanted), listing)
        check_distinct([(dataset.name, dataset.listing.node) for dataset in wanted])
        results = threads.map(lambda dataset: _read(dataset, options_by_key[dataset.listing.key], home), wanted)
        for dataset, result in zip(wanted, results, strict=True):
            if isinstance(result, Problem):
                search.broken[dataset.name] = result
            else:
                search.datasets.append(result)
    return search


def _expand(listing: Listing, home: Home, threads: RequestThreads, notes: list[str]) -> list[_Wanted]:
    try:
        folders = home.matches(listing.path.value)
    except RobobakeError as error:
        raise error.at(listing.path.place) from None
    is_recursive = "**" in listing.path.value  # it also matches every folder inside a dataset
    if not is_recursive:
        _check_count(len(folders), listing)
    are_datasets = threads.map(holds_a_dataset, folders.values())
    datasets = {path: folders[path] for path, is_dataset in zip(folders, are_datasets, strict=True) if is_dataset}
    if not datasets:
        raise listing.path.error(
            f"the pattern of {listing.key!r} matches no folder with a dataset's {INFO}. "
            "Paths start from this file's folder."
        )
    others = [path for path in folders if path not in datasets]
    if others and not is_recursive:
        notes.append(f"The pattern of {listing.key} also matches folders that are no datasets: {some_of(others)}.")
    names = names_for([f"{listing.key}-{path}" for path in datasets])
    return [_Wanted(name, listing, store) for name, store in zip(names, datasets.values(), strict=True)]


def _check_count(count: int, listing: Listing) -> None:
    if count > MAX_DATASETS:
        raise listing.path.error(f"this goes past the limit of {MAX_DATASETS:,} datasets in a mixture. List fewer.")


def _read(dataset: _Wanted, options: Options, home: Home) -> Found | Problem:
    path = dataset.listing.path
    try:
        store = dataset.store or open_store(home.resolve(path.value), home.storage_options, as_dataset=True)
        return Found(dataset.name, dataset.listing, options, store, Metadata(store).info())
    except EnvironmentalError as error:
        raise error.at(path.place) from None
    except RobobakeError as error:
        return Problem.of(error.at(path.place))
