"""What the clients of S3 and GCS share."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from robobake.schemas.dataset import File
from robobake.storage.client import Client, FileSystem, join, listed_file
from robobake.storage.failures import BadRequestError, NoBucketError, RefusedError
from robobake.storage.store import Write
from robobake.storage.threads import in_threads
from robobake.storage.uploads import Upload, upload

T = TypeVar("T")

_FILES_IN_A_PAGE = 1000
_BATCHES_AT_ONCE = 3  # S3 counts each key of a batch towards its 3,500 writes a second


class BucketClient(Client):
    """A bucket of objects, each known by its key. Subclasses make the requests."""

    # A shard is read from hundreds of small ranges, so the time to the first byte counts for more than the bytes.
    requests_at_once = 32
    keys_in_a_batch: int

    def make_filesystem(self) -> FileSystem:
        """A filesystem that sends each request once."""
        raise NotImplementedError

    def list_objects(self, prefix: str, page_size: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """The keys that begin with `prefix`, each with what fsspec would say of it."""
        raise NotImplementedError

    def put(self, key: str, data: bytes) -> None:
        """Write an object in one request."""
        raise NotImplementedError

    def begin_upload(self, key: str) -> Upload:
        """Begin to write an object in parts."""
        raise NotImplementedError

    def remove_batch(self, keys: Sequence[str]) -> None:
        """Delete objects in one request."""
        raise NotImplementedError

    @functools.cached_property
    def filesystem(self) -> FileSystem:
        """The one of `make_filesystem`, which is made when it is first needed."""
        return self.make_filesystem()

    @property
    def bucket(self) -> str:
        """The bucket's name."""
        return self._bucket_and_root[0]

    def key(self, path: str) -> str:
        """A path's key in the bucket."""
        return join(self._bucket_and_root[1], path)

    def open_filesystem(self) -> tuple[FileSystem, str]:
        """`filesystem`, and `url` as it spells it."""
        return self.filesystem, join(*self._bucket_and_root)

    def list_files(self, folder: str) -> list[File]:
        """One request for each 1,000 files."""
        root = _as_prefix(self.key(""))
        with self.naming_the_bucket():
            objects = self.list_objects(_as_prefix(self.key(folder)), _FILES_IN_A_PAGE)
            return [listed_file(key.removeprefix(root), entry) for key, entry in objects]

    def create(self, path: str, fill: Callable[[Write], T]) -> T:
        """After a passing error, only the request that failed is sent again."""
        key = self.key(path)
        return upload(fill, lambda data: self.put(key, data), lambda: self.begin_upload(key))

    def remove(self, paths: Sequence[str]) -> None:
        """In batches, unless the service only imitates S3 or GCS and does not take them."""

        def remove_paths(batch: Sequence[str]) -> None:
            if len(batch) > 1:
                with contextlib.suppress(BadRequestError, FileNotFoundError):
                    return self.remove_batch([self.key(path) for path in batch])
            return Client.remove(self, batch)

        size = self.keys_in_a_batch
        batches = [paths[first : first + size] for first in range(0, len(paths), size)]
        in_threads(remove_paths, batches, _BATCHES_AT_ONCE)

    def check_bucket(self) -> None:
        """A reader may lack the right to list, and then the file is taken to be missing."""
        with contextlib.suppress(RefusedError), self.naming_the_bucket():
            next(self.list_objects(_as_prefix(self.key("")), 1), None)

    @contextlib.contextmanager
    def naming_the_bucket(self) -> Iterator[None]:
        """For a request that needs no object to exist, so that only the bucket can be what was not found."""
        try:
            yield
        except FileNotFoundError:
            raise NoBucketError(self.bucket) from None

    @functools.cached_property
    def _bucket_and_root(self) -> tuple[str, str]:
        with self.diagnosing():
            bucket, root, _ = self.filesystem.split_path(self.url)
        return bucket, root


def _as_prefix(folder: str) -> str:
    return f"{folder}/" if folder else ""
