"""An opened dataset, in one shape for every layout."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from robobake.schemas.conditions import BoundCondition
from robobake.schemas.dataset import Episode, Feature, File, Info, Statistics
from robobake.schemas.hashing import digest
from robobake.schemas.reshaping import Reshaping
from robobake.schemas.settings import Settings
from robobake.storage import Store
from robobake.transforms.source.meta.stated_statistics import ValueRange

if TYPE_CHECKING:  # a reader is handed its dataset
    from robobake.transforms.source.annotations.reader import Reader


class Dataset(Struct, frozen=True):
    """What every worker needs to know."""

    store: Store
    info: Info
    features: dict[str, Feature]  # those that the settings choose
    task_table: File
    subtask_table: File | None
    absent_cameras: frozenset[str]  # chosen, but without a single video file
    notes: tuple[str, ...] = ()  # what opening it showed that the user should know
    readers: tuple["Reader", ...] = ()  # of annotations outside the language columns, in the order of precedence
    ranges: dict[str, ValueRange] = {}  # by feature, as its statistics state them
    conditions: tuple[BoundCondition, ...] = ()  # those of --where
    watched: tuple[str, ...] = ()  # columns that are read only to choose frames
    excluded_frames: int = 0  # of the episodes that --exclude-episodes names
    reshaping: Reshaping | None = None  # in a mixture, how `features` are made from those of `as_stored`
    as_stored: "Dataset | None" = None

    @property
    def stored(self) -> "Dataset":
        """The dataset with the cameras and columns that its files have."""
        return self.as_stored or self

    def stored_camera(self, name: str) -> str | None:
        """What the files call one of `cameras`. None for a mixture's empty slot."""
        return self.reshaping.cameras.get(name) if self.reshaping else name

    @property
    def marks(self) -> list[str]:
        """The names that `Frames.marks` may have. An episode without values for one lacks it."""
        return list(dict.fromkeys(name for reader in self.readers for name in reader.marks))

    @property
    def cameras(self) -> dict[str, Feature]:
        """The chosen features that are videos or pictures."""
        return {name: feature for name, feature in self.features.items() if feature.is_camera}

    @property
    def arrays(self) -> dict[str, Feature]:
        """The chosen features that are numbers."""
        return {name: feature for name, feature in self.features.items() if not (feature.is_camera or feature.is_text)}


class Source(Struct, frozen=True, weakref=True):
    """A dataset with the lists that grow with it, which only a few steps need."""

    dataset: Dataset
    settings: Settings  # with every default and short name resolved
    episodes: list[Episode]
    data_files: list[File]
    files: list[File]  # all that the build reads
    folders: list[str]  # where they are
    tasks: dict[int, str]
    first_tasks: dict[int, int]  # by episode: the index of the task that the episode table lists first for it
    statistics: Statistics

    @property
    def stamp(self) -> str:
        """A digest that changes when any file that the build reads does, or is so much as touched."""
        if not self.dataset.readers:
            return digest(self.files)
        return digest([self.files, self.dataset.readers, self.settings.as_published().annotations])

    @property
    def metadata_digest(self) -> str:
        """Of what a build takes from the dataset apart from its episodes."""
        info = self.dataset.info
        facts = [info.codebase_version, info.fps, info.robot_type, info.tools]
        return digest([facts, self.dataset.features, self.tasks, self.statistics])

    def without_episodes(self) -> "Source":
        """A lighter copy, for the step that needs only the files and the metadata."""
        return structs.replace(self, episodes=[], data_files=[])

    def has_files_like(self, earlier: "Source") -> bool:
        """Whether nothing suggests more than a new time on the files of an earlier opening."""
        store = self.dataset.store
        return list(map(store.content_hint, self.files)) == list(map(store.content_hint, earlier.files))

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
    for folder in dict.fromkeys(folders):
        listing |= store.list(folder)
    return listing
