"""Why a request to a store failed. The type decides whether it is sent again, and what the user is told."""

import errno
from collections.abc import Iterator

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, *range(520, 525))  # the last are Cloudflare's
_LASTING_ERRORS = (ImportError, IsADirectoryError, NotADirectoryError, NotImplementedError, TypeError, ValueError)

# The clients are extras, so their errors are known by the names of their classes.
_NO_ANSWER_CLASSES = {
    "ClientConnectionError",  # aiohttp
    "ClientPayloadError",
    "ConnectionError",  # Python, botocore and requests
    "HTTPClientError",  # botocore
    "IncompleteRead",
    "IncompleteReadError",
    "Timeout",  # requests
    "TimeoutError",
    "TransportError",  # httpx and google-auth
    "gaierror",
}


class StoreError(Exception):
    """A failed request. Its argument is what the client or the service said."""

    cause = "the request failed"
    way_out = "Check the address and the storage options."

    def explain(self) -> str:
        """The cause, the service's own words, and the way out."""
        return f"{self.cause} ({self}). {self.way_out}"


class PassingError(StoreError):
    """The same request may well succeed a little later."""


class BusyError(PassingError):
    """The service answered that it is overloaded or out of order."""

    cause = "the service keeps failing"
    way_out = "Run the same command again when it is back."


class NoAnswerError(PassingError):
    """There was no connection, or it broke."""

    cause = "nothing answers there"
    way_out = "Check the endpoint's address and the network, then run the same command again."


class UnclearError(PassingError):
    """A filesystem failed without saying whether that will pass."""


class RateLimitError(StoreError):
    """The service has said how long to wait."""

    def __init__(self, notice: str, seconds: float) -> None:
        super().__init__(notice)
        self.seconds = seconds


class LostUploadError(StoreError):
    """The service no longer knows an upload that was under way."""

    cause = "the service keeps losing the upload"
    way_out = "Check that no rule or program aborts the bucket's uploads, then run the same command again."


class BadRequestError(StoreError):
    """The service does not take such a request."""


class PastTheEndError(StoreError):
    """A range begins after the file's last byte."""


class NoBucketError(StoreError):
    """The bucket is missing, and not only a file in it."""

    way_out = "Check its name and the endpoint, or create it."

    def __init__(self, bucket: str) -> None:
        super().__init__("HTTP 404")
        self.cause = f"there is no bucket named {bucket!r}"


class RefusedError(StoreError):
    """The credentials are wrong, or lack a permission."""

    cause = "the credentials were refused"
    way_out = "Check that they are the right ones, have not expired, and give access to it."


class NoCredentialsError(StoreError):
    """The service wants credentials, and the client found none."""

    cause = "no credentials were found"

    def __init__(self, detail: str, way_out: str) -> None:
        super().__init__(detail)
        self.way_out = way_out


def diagnose(error: Exception) -> StoreError | FileNotFoundError:
    """What any client's error means. Its causes count too, since fsspec reports some outages as missing files."""
    for link in causes(error):
        status = http_status(link)
        if status:
            return diagnose_status(status, describe(link))
        if _NO_ANSWER_CLASSES & {kind.__name__ for kind in type(link).__mro__}:
            return NoAnswerError(describe(link))
    if isinstance(error, FileNotFoundError):
        return error
    if isinstance(error, PermissionError):
        return RefusedError(describe(error))
    if isinstance(error, _LASTING_ERRORS):
        return StoreError(describe(error))
    return UnclearError(describe(error))


def diagnose_status(status: int, detail: str) -> StoreError | FileNotFoundError:
    """What an HTTP status means."""
    if status in _PASSING_STATUSES:
        return BusyError(detail)
    if status == 404:
        return FileNotFoundError(errno.ENOENT, detail)
    if status == 416:
        return PastTheEndError(detail)
    if status in (401, 403):
        return RefusedError(detail)
    if status in (400, 405, 501):
        return BadRequestError(detail)
    return StoreError(detail)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, the one that it was raised from, and so on."""
    while error is not None:
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    """The status that an error of botocore, httpx, requests, aiohttp, gcsfs or Azure's client carries."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        candidates = [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
    else:
        candidates = [getattr(response, "status_code", None), getattr(error, "status", getattr(error, "code", None))]
    return next((status for status in candidates if isinstance(status, int) and 300 <= status < 600), None)


def describe(error: BaseException) -> str:
    """An error's type and words, on one line."""
    words = " ".join(str(error).split())
    return f"{type(error).__name__}: {words}".removesuffix(": ")
