"""From a mixture file to a `Mixture`, or to an error that gives the line.

`document` and `options` read what the file says, and `found` reads each dataset's `meta/info.json`. From those,
`slots` and `features` decide how each dataset is reshaped, and `likeness` checks that the samples come out alike.
"""

import argparse
import os

from msgspec import structs

from robobake.jobs.mixtures.document import Document, parse_document
from robobake.jobs.mixtures.entries import Entry, Mixture
from robobake.jobs.mixtures.features import Features, resolve_features
from robobake.jobs.mixtures.found import Found, Search, find_datasets
from robobake.jobs.mixtures.likeness import check_pictures, check_windows, window_notes
from robobake.jobs.mixtures.locations import Home, read_small_file
from robobake.jobs.mixtures.names import key_prefixes
from robobake.jobs.mixtures.options import OptionReader
from robobake.jobs.mixtures.slots import Slots, resolve_slots
from robobake.schemas.errors import RecipeError, RobobakeError
from robobake.schemas.reshaping import Reshaping
from robobake.schemas.settings import Settings
from robobake.storage import Location, StorageOptions, is_local, open_store
from robobake.transforms.source.selection import resolve_settings

_EXTENSIONS = (".yaml", ".yml", ".json")
_NO_ROBOT_TYPE = ("", "unknown")  # what converters write, and no reason to pool statistics


def is_mixture_file(location: Location) -> bool:
    """Whether it is a file, and so no dataset. A URL, or a path that does not exist, is judged by its extension."""
    if is_local(location):
        path = open_store(location).url
        if os.path.exists(path):
            return not os.path.isdir(path)
        return path.lower().endswith(_EXTENSIONS)
    return os.fspath(location).partition("?")[0].lower().endswith(_EXTENSIONS)


def load_mixture(
    location: Location, storage_options: StorageOptions | None = None, overrides: argparse.Namespace | None = None
) -> Mixture:
    """Read the file, and each dataset's `meta/info.json`.

    `overrides` is the command line. Those of its options that differ from their defaults replace the common ones.
    """
    home = Home.of(location, storage_options)
    try:
        document = parse_document(*read_small_file(location, storage_options))
        options = OptionReader(document.options, overrides, home)
        mixture = _resolve(document, find_datasets(document.listings, options, home))
        return structs.replace(mixture, storage_options=storage_options)
    except RecipeError as error:  # the parser is the recipes'
        raise RobobakeError(error.message, "mixture") from None


def _resolve(document: Document, search: Search) -> Mixture:
    datasets = search.datasets
    if not datasets:
        return Mixture(entries=[], alpha=document.alpha, notes=search.notes, broken=search.broken)
    slots = resolve_slots(document.slots, search)
    features = resolve_features(document.widths, datasets)
    check_pictures(datasets, slots)
    settings = {dataset.name: _settings(dataset, slots, features) for dataset in datasets}
    check_windows(datasets, settings, slots)
    prefixes = key_prefixes(settings, slots.blanks | features.features, settings[datasets[0].name])
    entries = [
        Entry(
            name=dataset.name,
            place=dataset.listing.node.place,
            store=dataset.store,
            recipe=dataset.options.recipe,
            settings=structs.replace(settings[dataset.name], name=prefixes[dataset.name]),
            group=dataset.listing.key,
            weight=dataset.listing.weight,
        )
        for dataset in datasets
    ]
    notes = [*search.notes, *slots.notes, *features.notes, *window_notes(datasets, settings)]
    return Mixture(entries=entries, alpha=document.alpha, notes=notes, broken=search.broken)


def _settings(dataset: Found, slots: Slots, features: Features) -> Settings:
    """The dataset's options, resolved against the slots and features that all the samples have."""
    cameras = slots.filled[dataset.name]
    reshaping = Reshaping(
        dataset=dataset.name,
        embodiment=_embodiment(dataset),
        cameras=cameras,
        empty_slots={slot: blank for slot, blank in slots.blanks.items() if slot not in cameras},
        sources=features.sources[dataset.name],
        features=features.features,
    )
    reshaped = structs.replace(dataset.info, features=slots.blanks | features.features)
    try:
        settings = resolve_settings(dataset.options.settings, reshaped, dataset.name)
    except RobobakeError as error:
        place = dataset.options.places.get("window", dataset.listing.node.place)
        raise RobobakeError(f"{place}: {error} A window names a slot, or a feature that the mixture keeps.") from None
    return structs.replace(settings, reshaping=reshaping)


def _embodiment(dataset: Found) -> str:
    if dataset.listing.embodiment:
        return dataset.listing.embodiment
    robot_type = (dataset.info.robot_type or "").strip()
    return dataset.name if robot_type.lower() in _NO_ROBOT_TYPE else robot_type
