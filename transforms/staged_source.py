"""Getting a source to a cluster's workers without its label files in the job's graph: each may be 64 MB."""

from msgspec import Struct, structs

from robobake.schemas.settings import LabelFile
from robobake.transforms.output.folder import Folder
from robobake.transforms.source import Source
from robobake.transforms.source.opening import SourceAddress


class StagedSource(Struct, frozen=True):
    """The address of a source whose label files are in a run's folder, where `stage_labels` puts them."""

    address: SourceAddress
    folder: Folder

    @classmethod
    def of(cls, source: Source, folder: Folder) -> "StagedSource":
        """That of an open source."""
        return cls(structs.replace(SourceAddress.of(source), settings=source.settings.as_published()), folder)

    def open(self) -> Source:
        """The same source, or an error if its files have changed."""
        settings = self.address.settings
        labels = tuple(
            structs.replace(file, compressed=self.folder.store.read(_path(self.folder, file)))
            for file in settings.label_files
        )
        return structs.replace(self.address, settings=structs.replace(settings, annotations=labels)).open()


def stage_labels(source: Source, folder: Folder) -> None:
    """Write what `StagedSource` reads."""
    for file in source.settings.label_files:
        folder.write(_path(folder, file), file.compressed)


def _path(folder: Folder, file: LabelFile) -> str:
    return folder.in_run(f"labels/{file.checksum}")
