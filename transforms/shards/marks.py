"""What the tasks of one run tell each other about a part, through the staging folder."""

from msgspec import Struct

from robobake.schemas.manifest import PartFiles, Shard
from robobake.transforms.output.folder import Folder, read_record
from robobake.transforms.shards.layout import PartLayout


class FinishedPart(Struct, frozen=True):
    """A part's files, at the paths that they have until they are published."""

    shards: list[Shard]
    files: PartFiles


def mark_finished(folder: Folder, part: PartLayout, finished: FinishedPart) -> None:
    """After this, the part's encoded samples may be removed."""
    folder.write_record(_finished_path(folder, part), finished)


def read_finished(folder: Folder, part: PartLayout) -> FinishedPart | None:
    """None if it is not."""
    return read_record(folder.store, _finished_path(folder, part), FinishedPart)


def is_finished(folder: Folder, part: PartLayout) -> bool:
    """Whether a task of this part has come too late to be of use."""
    return folder.store.stat(_finished_path(folder, part)) is not None


def mark_spoilt(folder: Folder, part: PartLayout) -> None:
    """One of its episodes does not decode, so the part cannot be written as it is laid out."""
    folder.write(_spoilt_path(folder, part), b"spoilt")


def is_spoilt(folder: Folder, part: PartLayout) -> bool:
    """See `mark_spoilt`."""
    return folder.store.stat(_spoilt_path(folder, part)) is not None


def _finished_path(folder: Folder, part: PartLayout) -> str:
    return folder.in_run(f"finished-{part.staged.name}")


def _spoilt_path(folder: Folder, part: PartLayout) -> str:
    return folder.in_run(f"spoilt-{part.staged.name}")
