"""What a reader can look at while a dataset is opened."""

from typing import Any

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.transforms.source.dataset import Source
from robobake.transforms.source.meta.meta_files import META_FOLDER, MetaFiles
from robobake.transforms.source.meta.metadata import Metadata


class Evidence:
    """The metadata that was read already, and the dataset's other files."""

    def __init__(self, source: Source, metadata: Metadata) -> None:
        self.store = source.dataset.store
        self.features = source.dataset.info.features
        self.tasks = source.tasks
        self.info = metadata.info_document  # all of `info.json`, unchecked
        self.used_info_keys: set[str] = set()
        self.files_read_before = metadata.used
        self.records = metadata.episode_table.records  # of every episode, chosen or not
        self.other_episode_columns = metadata.episode_table.other_columns
        self.chosen = [episode.index for episode in source.episodes]
        self.notes: list[str] = []  # for the user; a reader may add to them
        self._folders = {META_FOLDER: MetaFiles(self.store, listing=metadata.listing)}

    def folder(self, name: str) -> MetaFiles:
        """The files below a folder. The build depends on each one that is read or used through it."""
        if name not in self._folders:
            self._folders[name] = MetaFiles(self.store, name)
        return self._folders[name]

    def info_entry(self, key: str) -> Any:
        """A value of `info.json` that LeRobot does not define, or None."""
        self.used_info_keys.add(key)
        return self.info.get(key)

    def episode_column(self, key: str) -> dict[int, Any]:
        """The values that are not null in one of a form's `episode_keys`."""
        return {episode: record[key] for episode, record in self.records.items() if record.get(key) is not None}

    def lists_with_text(self, key: str, text_key: str) -> dict[int, list[Any]]:
        """Of those values, the lists of objects in which at least one has text under `text_key`."""
        lists = {}
        for episode, value in self.episode_column(key).items():
            if isinstance(value, list) and any(_has_text_under(text_key, entry) for entry in value):
                lists[episode] = value
            elif isinstance(value, str | dict) and text_key in value:
                raise RobobakeError(
                    f"{key} of episode {episode} is not a list. Restore the episode table", "annotation"
                )
        return lists

    @property
    def used_files(self) -> list[File]:
        """Each once, in the order of their use."""
        return list(dict.fromkeys(file for folder in self._folders.values() for file in folder.used))

    @property
    def used_folders(self) -> list[str]:
        """Those that hold `used_files`."""
        return [name for name, folder in self._folders.items() if folder.used]


def _has_text_under(key: str, entry: object) -> bool:
    text = entry.get(key) if isinstance(entry, dict) else None
    return isinstance(text, str) and bool(text.strip())
