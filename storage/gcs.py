"""Google Cloud Storage's JSON API, through the session and the credentials of gcsfs."""

import inspect
import io
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

import aiohttp
from fsspec.config import apply_config
from gcsfs.core import GCSFileSystem
from google.auth.exceptions import DefaultCredentialsError

from robobake.schemas.dataset import File
from robobake.storage import failures
from robobake.storage.buckets import BucketClient
from robobake.storage.client import CONNECT_SECONDS, SILENCE_SECONDS, FileSystem, join, listed_file
from robobake.storage.uploads import Upload

_BYTES = "application/octet-stream"
_STATUS_IN_A_BATCH = re.compile(rb"^HTTP/[\d.]+ (\d{3})", re.MULTILINE)
_SIGNS_OF_A_ZONAL_BUCKET = re.compile("appendable object|zonal (bucket|object)|rapid storage", re.IGNORECASE)
_GIVING_CREDENTIALS = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


class _FileSystem(GCSFileSystem):  # type: ignore[misc]
    """The class that `gs://` names opens a gRPC channel, on which a forked process hangs. This one speaks only HTTP."""

    # gcsfs has no option for the half minute of retries that it wraps around this method.
    _request = inspect.unwrap(GCSFileSystem._request)


class _ZonalBucketError(failures.StoreError):
    cause = "the bucket is zonal, and robobake cannot use its appendable objects"
    way_out = "Use a regional or multi-region bucket."


class GcsClient(BucketClient):
    """A bucket at `gs://`."""

    keys_in_a_batch = 100

    def make_filesystem(self) -> FileSystem:
        """The user's own timeout comes before this one."""
        arguments = apply_config(_FileSystem, dict(self.arguments))
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)
        return _FileSystem(**{"requests_timeout": timeout} | arguments)

    def diagnose(self, error: Exception) -> failures.StoreError | FileNotFoundError:
        """gcsfs keeps only the words of some answers, and goes on anonymously when it finds no credentials."""
        words = failures.describe(error)
        if isinstance(error, DefaultCredentialsError) or "Anonymous caller" in words:
            return failures.NoCredentialsError(words, _GIVING_CREDENTIALS)
        if str(error).startswith("Forbidden"):
            return failures.RefusedError(words)
        if not isinstance(error, FileNotFoundError) and _SIGNS_OF_A_ZONAL_BUCKET.search(words):
            return _ZonalBucketError(words)
        if failures.http_status(error) == 410:
            return failures.LostUploadError(words)
        return failures.diagnose(error)

    def call(self, method: str, address: str, *names: str, body: bytes | None = None, **options: Any) -> Any:
        """One request. `names` fill the address's `{}`, and most options are its query."""

        def request() -> Any:
            data = None if body is None else io.BytesIO(body)
            return self.filesystem.call(method, address, *names, data=data, **options)

        return self.send(request)

    def list_objects(self, prefix: str, page_size: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """A page that fails is asked for again by itself."""
        query: dict[str, Any] = {"prefix": prefix or None, "maxResults": page_size}
        while True:
            page = self.call("GET", "b/{}/o", self.bucket, json_out=True, **query)
            for resource in page.get("items", ()):
                yield resource["name"], _entry(resource)
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def stat(self, path: str) -> File:
        """One request."""
        return listed_file(path, _entry(self.call("GET", "b/{}/o/{}", self.bucket, self.key(path), json_out=True)))

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        """One request."""
        full_path = join(self.bucket, self.key(path))
        return self.send(lambda: bytes(self.filesystem.cat_file(full_path, start=start, end=end, concurrency=1)))

    def put(self, key: str, data: bytes) -> None:
        """One request."""
        self._upload(key, "media", data, {"Content-Type": _BYTES})

    def begin_upload(self, key: str) -> Upload:
        """A resumable upload."""
        headers, _ = self._upload(key, "resumable", b"{}", {"Content-Type": "application/json"})
        return _ResumableUpload(self, headers["Location"])

    def remove_batch(self, keys: Sequence[str]) -> None:
        """The answer holds a status for each key."""
        boundary = uuid.uuid4().hex
        calls = [
            f"--{boundary}\r\nContent-Type: application/http\r\n\r\n"
            f"DELETE /storage/v1/b/{self.bucket}/o/{quote(key, safe='')} HTTP/1.1\r\n\r\n\r\n"
            for key in keys
        ]
        body = "".join([*calls, f"--{boundary}--"]).encode()
        headers = {"Content-Type": f"multipart/mixed; boundary={boundary}"}

        def delete() -> None:
            _, answer = self.filesystem.call("POST", self.filesystem.batch_url_base, headers=headers, data=body)
            statuses = [int(status) for status in _STATUS_IN_A_BATCH.findall(answer)]
            if len(statuses) != len(keys):
                raise failures.BadRequestError("the answer to a batch is incomplete")
            for status in statuses:
                if status not in (200, 204, 404):
                    raise failures.diagnose_status(status, f"HTTP {status} for a file in a batch of deletions")

        self.send(delete)

    def _upload(self, key: str, kind: str, body: bytes, headers: dict[str, str]) -> Any:
        endpoint = self.filesystem.base.removesuffix("/storage/v1/")
        address = endpoint + "/upload/storage/v1/b/{}/o"
        with self.naming_the_bucket():
            return self.call("POST", address, self.bucket, body=body, headers=headers, uploadType=kind, name=key)


class _ResumableUpload:
    """GCS passes over bytes that it has already, so any request can be repeated, the last too."""

    def __init__(self, client: GcsClient, address: str) -> None:
        self._client = client
        self._address = address
        self._bytes_kept = 0

    def add(self, data: bytes) -> None:
        self._send(data, total="*")

    def commit(self, data: bytes) -> None:
        self._send(data, total=str(self._bytes_kept + len(data)))

    def abort(self) -> None:
        self._client.call("DELETE", self._address)

    def _send(self, data: bytes, total: str) -> None:
        """GCS may keep only the beginning of what it is sent, and says how much."""
        while data:
            first = self._bytes_kept
            headers = {"Content-Type": _BYTES, "Content-Range": f"bytes {first}-{first + len(data) - 1}/{total}"}
            try:
                answer, resource = self._client.call("PUT", self._address, body=data, headers=headers)
            except FileNotFoundError:
                raise failures.LostUploadError("HTTP 404") from None
            if "Range" not in answer and resource and total != "*":
                return
            self._bytes_kept = int(answer["Range"].partition("-")[2]) + 1 if "Range" in answer else 0
            if self._bytes_kept <= first:
                raise failures.LostUploadError("it kept none of a part")
            data = data[self._bytes_kept - first :]


def _entry(resource: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**resource, "mtime": datetime.fromisoformat(resource["updated"])}
