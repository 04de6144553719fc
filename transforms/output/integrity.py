"""Whether a file is still as a build wrote it."""

from collections.abc import Iterable, Iterator, Mapping

from robobake.schemas.dataset import File
from robobake.schemas.hashing import Checksum
from robobake.schemas.manifest import ListedFile
from robobake.storage import RequestThreads, Store

_BYTES_AT_ONCE = 16 << 20
_FILES_AT_ONCE = 4


def read_in_chunks(store: Store, listed: ListedFile) -> Iterator[bytes]:
    """A file from start to end, a few megabytes at a time."""
    for start in range(0, listed.size, _BYTES_AT_ONCE):
        yield store.read(listed.path, start, min(start + _BYTES_AT_ONCE, listed.size))


def has_checksum(store: Store, listed: ListedFile) -> bool:
    """Read the whole file, and compare."""
    checksum = Checksum()
    try:
        for data in read_in_chunks(store, listed):
            checksum.update(data)
    except FileNotFoundError:
        return False
    return checksum.hexdigest() == listed.checksum


def looks_untouched(listed: ListedFile, file: File | None, witness: File | None) -> bool:
    """Judge without reading: it has its size, and has not changed since `witness`, which was written after it."""
    return bool(file and witness and file.size == listed.size and file.changed <= witness.modified)


def broken_files(
    store: Store, wanted: Iterable[ListedFile], listing: Mapping[str, File], witness: File | None
) -> set[str]:
    """The paths of those that are missing or damaged. Only a file that may have been touched is read."""

    def is_intact(listed: ListedFile) -> bool:
        file = listing.get(listed.path)
        return file is not None and file.size == listed.size and has_checksum(store, listed)

    doubtful = [listed for listed in wanted if not looks_untouched(listed, listing.get(listed.path), witness)]
    with RequestThreads(_FILES_AT_ONCE) as threads:
        verdicts = list(threads.map(is_intact, doubtful))
    return {listed.path for listed, intact in zip(doubtful, verdicts) if not intact}
