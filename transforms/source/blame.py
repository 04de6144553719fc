"""Telling a fault of a file from a fault of the moment, since only the first may cost an episode its place."""

from collections.abc import Iterable

from robobake.schemas.dataset import File
from robobake.schemas.errors import EpisodeError, SourceChangedError, UnreadableFileError
from robobake.storage import Store

_LARGEST_LFS_POINTER = 1024


def unreadable(store: Store, path: str, reason: str | None) -> UnreadableFileError:
    """The error for a listed file that the system will not hand over."""
    return UnreadableFileError(
        f"Cannot read {store.show(path)}: {reason}. Finished work is kept: run the same command when it can be read."
    )


def changed(path: str) -> SourceChangedError:
    """The error for a file that was written while a build was reading it."""
    return SourceChangedError(f"{path} changed during the build. Finished work is kept: run the same command again.")


def check_unchanged(store: Store, files: Iterable[File]) -> None:
    """Raise unless the files are still those that were listed."""
    if store.revision:  # a commit never changes
        return
    for file in files:
        now = store.stat(file.path)
        if now is None:
            raise unreadable(store, file.path, "it is no longer there")
        if not now.is_version_of(file):
            raise changed(file.path)


def refuse_lfs_pointer(store: Store, file: File) -> None:
    """Raise if the file is what `git clone` leaves in the place of a large one."""
    if file.size < _LARGEST_LFS_POINTER and store.read(file.path).startswith(b"version https://git-lfs"):
        message = f"{file.path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in the dataset."
        raise EpisodeError(message, "damaged file")
