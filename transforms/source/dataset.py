"""An opened dataset, in one shape for every layout."""

from collections.abc import Iterable

from msgspec import Struct

from robobake.schemas.dataset import Episode, Feature, File, Info, Statistics
from robobake.schemas.manifest import digest
from robobake.schemas.settings import Settings
from robobake.storage import Store


class Dataset(Struct, frozen=True):
    """What every worker needs to know."""

    store: Store
    info: Info
    features: dict[str, Feature]  # those that the settings choose
    tasks: dict[int, str]
    subtasks: dict[int, str] | None
    frames: int  # in the chosen episodes, as listed
    absent_cameras: frozenset[str]  # chosen, but without a single video file

    @property
    def cameras(self) -> dict[str, Feature]:
        """The chosen features that are videos or pictures."""
        return {name: feature for name, feature in self.features.items() if feature.is_camera}

    @property
    def arrays(self) -> dict[str, Feature]:
        """The chosen features that are numbers."""
        return {name: feature for name, feature in self.features.items() if not (feature.is_camera or feature.is_text)}


class Source(Struct, frozen=True):
    """A dataset with the lists that grow with it, which only a few steps need."""

    dataset: Dataset
    settings: Settings  # with every default and short name resolved
    episodes: list[Episode]
    data_files: list[File]
    files: list[File]  # all that the build reads
    folders: list[str]  # where they are
    statistics: Statistics

    @property
    def identity(self) -> str:
        """A digest that changes when any file that the build reads does."""
        return digest(self.files)

    def changed_files(self) -> list[str]:
        """The paths that have changed or gone since the dataset was opened."""
        store = self.dataset.store
        listing = list_folders(store, self.folders)
        changed = []
        for file in self.files:
            current = listing.get(file.path)
            if current is None or store.identify(current) != file:
                changed.append(file.path)
        return changed


def list_folders(store: Store, folders: Iterable[str]) -> dict[str, File]:
    """Every file below any of the folders, by path."""
    listing: dict[str, File] = {}
    for folder in folders:
        listing |= store.list(folder)
    return listing
