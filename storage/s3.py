"""S3 and the services that imitate it, through the session and the credentials of s3fs."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import fsspec
from botocore.exceptions import ClientError, NoCredentialsError
from botocore.parsers import ResponseParserError
from fsspec.config import apply_config

from robobake.schemas.dataset import File
from robobake.storage import failures
from robobake.storage.buckets import BucketClient
from robobake.storage.client import CONNECT_SECONDS, SILENCE_SECONDS, FileSystem, join, listed_file
from robobake.storage.uploads import Upload

_COPIED_PART_BYTES = 1 << 30
_PASSING_CODES = ("InternalError", "OperationAborted", "RequestTimeout", "ServiceUnavailable", "SlowDown")
_REFUSING_CODES = ("AccessDenied", "ExpiredToken", "InvalidToken", "TokenRefreshRequired")
_GIVING_CREDENTIALS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. A public bucket needs s3fs's option anon=true."
)


class S3Client(BucketClient):
    """A bucket at `s3://`."""

    keys_in_a_batch = 1000

    def make_filesystem(self) -> FileSystem:
        """The user's own `config_kwargs` come before these."""
        kind = fsspec.get_filesystem_class("s3")
        arguments = apply_config(kind, dict(self.arguments))
        config = {
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": self.requests_at_once,
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": SILENCE_SECONDS,
        }
        arguments["config_kwargs"] = config | (arguments.get("config_kwargs") or {})
        filesystem = kind(**arguments)
        filesystem.retries = 1
        return filesystem

    def diagnose(self, error: Exception) -> failures.StoreError | FileNotFoundError:
        """S3's own codes say more than its statuses."""
        for link in failures.causes(error):
            if isinstance(link, NoCredentialsError):
                return failures.NoCredentialsError(str(link), _GIVING_CREDENTIALS)
            if isinstance(link, ResponseParserError):  # an overloaded server may cut its XML short
                return failures.UnclearError(type(link).__name__)
            if isinstance(link, ClientError):
                return self._diagnose_answer(link.response.get("Error", {}), failures.http_status(link))
        return failures.diagnose(error)

    def call(self, method: str, **parameters: Any) -> Any:
        """One request about the bucket, by its name in botocore."""
        return self.send(lambda: self.filesystem.call_s3(method, Bucket=self.bucket, **parameters))

    def list_objects(self, prefix: str, page_size: int) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """A page that fails is asked for again by itself."""
        position: dict[str, str] = {}
        while True:
            page = self.call("list_objects_v2", Prefix=prefix, MaxKeys=page_size, **position)
            for entry in page.get("Contents", ()):
                yield entry["Key"], entry | {"size": entry["Size"]}
            if not page.get("IsTruncated"):
                return
            position["ContinuationToken"] = page["NextContinuationToken"]

    def stat(self, path: str) -> File:
        """One request."""
        return listed_file(path, self.describe(self.key(path)))

    def describe(self, key: str) -> Mapping[str, Any]:
        """What fsspec would say of an object."""
        try:
            head = self.call("head_object", Key=key)
        except (failures.RefusedError, failures.BadRequestError):
            # The answer to a HEAD has no body to give the reason.
            self.call("get_object", Key=key, Range="bytes=0-0")
            raise
        return {**head, "size": head["ContentLength"]}

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        """One request. Given no start, s3fs would first ask for the size."""
        full_path = join(self.bucket, self.key(path))
        return self.send(lambda: bytes(self.filesystem.cat_file(full_path, start=start or 0, end=end)))

    def put(self, key: str, data: bytes) -> None:
        """One request."""
        self.call("put_object", Key=key, Body=data)

    def begin_upload(self, key: str) -> Upload:
        """A multipart upload."""
        return _MultipartUpload(self, key)

    def copy(self, source: str, target: str) -> None:
        """One request, for a file of up to 5 GB."""
        try:
            self.call("copy_object", Key=self.key(target), CopySource={"Bucket": self.bucket, "Key": self.key(source)})
        except failures.BadRequestError:
            paths = [join(self.bucket, self.key(path)) for path in (source, target)]
            self.filesystem.invalidate_cache()
            self.send(lambda: self.filesystem.cp_file(*paths, block=_COPIED_PART_BYTES))

    def remove_batch(self, keys: Sequence[str]) -> None:
        """The request succeeds even when some keys are not deleted, and lists those."""
        deletion = {"Objects": [{"Key": key} for key in keys], "Quiet": True}

        def delete() -> None:
            answer = self.filesystem.call_s3("delete_objects", Bucket=self.bucket, Delete=deletion)
            for error in answer.get("Errors", ()):
                if error.get("Code") != "NoSuchKey":
                    raise self._diagnose_answer(error, status=None)

        self.send(delete)

    def _diagnose_answer(self, error: Mapping[str, str], status: int | None) -> failures.StoreError | FileNotFoundError:
        code = error.get("Code")
        words = f"{code}: {error.get('Message')}"
        if code == "NoSuchBucket":
            return failures.NoBucketError(self.bucket)
        if code == "NoSuchUpload":
            return failures.LostUploadError(words)
        if code in _PASSING_CODES:
            return failures.BusyError(words)
        if code in _REFUSING_CODES:
            return failures.RefusedError(words)
        return failures.diagnose_status(status, words) if status else failures.StoreError(words)


class _MultipartUpload:
    def __init__(self, client: S3Client, key: str) -> None:
        self._client = client
        self._key = key
        self._id = client.call("create_multipart_upload", Key=key)["UploadId"]
        self._parts: list[dict[str, Any]] = []

    def add(self, data: bytes) -> None:
        number = len(self._parts) + 1
        answer = self._call("upload_part", PartNumber=number, Body=data)
        part = {"PartNumber": number, "ETag": answer["ETag"]}
        if "ChecksumSHA256" in answer:
            part["ChecksumSHA256"] = answer["ChecksumSHA256"]
        self._parts.append(part)

    def commit(self, data: bytes) -> None:
        self.add(data)
        try:
            self._call("complete_multipart_upload", MultipartUpload={"Parts": self._parts})
        except failures.LostUploadError:
            # A commit whose answer was lost is sent again, and by then its upload has ended.
            if not self._has_landed():
                raise

    def abort(self) -> None:
        self._call("abort_multipart_upload")

    def _call(self, method: str, **parameters: Any) -> Any:
        return self._client.call(method, Key=self._key, UploadId=self._id, **parameters)

    def _has_landed(self) -> bool:
        """An older object may have the same size, but S3 makes the ETag from those of the parts."""
        with contextlib.suppress(FileNotFoundError, ValueError):  # another service's ETags may be any text
            digests = b"".join(bytes.fromhex(part["ETag"].strip('"')) for part in self._parts)
            expected = f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(self._parts)}"
            return bool(self._client.describe(self._key)["ETag"].strip('"') == expected)
        return False
