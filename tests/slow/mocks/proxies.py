"""Proxies in front of moto and the GCS emulator, which add the rules of the services that those leave out."""

import contextlib
import hashlib
import hmac
import http.client
import json
import re
from collections import defaultdict
from urllib.parse import urlsplit

from tests.slow.mocks.server import Request, Server

SECRET = "s3cr3t-dummy-value"

_S3_KEYS_IN_A_DELETE = 1000
_S3_SMALLEST_PART = 5 << 20
_GCS_CALLS_IN_A_BATCH = 100
_GCS_CHUNK_MULTIPLE = 256 << 10
_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)")


class Proxy(Server):
    """The kinds of request are `read`, `stat`, `list`, `put`, `begin`, `part`, `commit`, `abort`, `copy`, `delete`
    and `batch delete`."""

    def __init__(self, port, certificate=None):
        self.port = port
        super().__init__(certificate)

    def forward(self, request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            headers = {name: value for name, value in request.headers.items() if name.lower() != "expect"}
            connection.request(request.method, request.target, request.body, headers)
            response = connection.getresponse()
            data = response.read()
        dropped = ("transfer-encoding", "connection", "server", "date")
        headers = {name.title(): value for name, value in response.getheaders() if name.lower() not in dropped}
        if "Location" in headers:
            headers["Location"] = self.url + "/" + headers["Location"].split("/", 3)[-1]
        return response.status, headers, data


class S3Proxy(Proxy):
    """As strict as Amazon's S3 and Cloudflare's R2 together. The key is `dummy`, with `SECRET` or `dummy`."""

    def __init__(self, port):
        self.part_sizes = defaultdict(dict)  # by upload, then by part number
        self._ended_uploads = set()
        super().__init__(port)

    def kind_of(self, request):
        query = request.query
        if "x-amz-copy-source" in request.headers:
            return "copy"
        if "uploadId" in query:
            return {"PUT": "part", "POST": "commit", "DELETE": "abort", "GET": "list"}[request.method]
        if request.method == "POST":
            return "begin" if "uploads" in query else "batch delete"
        if "list-type" in query:
            return "list"
        return {"GET": "read", "HEAD": "stat", "PUT": "put", "DELETE": "delete"}[request.method]

    def answer(self, request):
        refusal = _check_signature(request)
        if refusal:
            return refusal
        kind = self.kind_of(request)
        upload = request.query.get("uploadId")
        if upload in self._ended_uploads:
            return s3_error(404, "NoSuchUpload", "The specified upload does not exist.")
        if kind == "batch delete" and request.body.count(b"<Key>") > _S3_KEYS_IN_A_DELETE:
            return s3_error(400, "MalformedXML", "The XML you provided was not well-formed.")
        if kind == "part":
            self.part_sizes[upload][int(request.query["partNumber"])] = len(request.body)
        if kind == "commit":
            refusal = _check_parts([size for _, size in sorted(self.part_sizes[upload].items())])
        if kind in ("commit", "abort") and not refusal:
            self._ended_uploads.add(upload)
        return refusal or self.forward(request)


def s3_error(status, code, message):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, {"Content-Type": "application/xml"}, body.encode()


def _check_parts(sizes):
    if any(size < _S3_SMALLEST_PART for size in sizes[:-1]):
        return s3_error(400, "EntityTooSmall", "Your proposed upload is smaller than the minimum allowed size.")
    if len(set(sizes[:-1])) > 1 or (sizes and sizes[-1] > sizes[0]):
        return s3_error(400, "InvalidPart", "All non-trailing parts must have the same length.")
    return None


def _check_signature(request):
    signed = _SIGNATURE.fullmatch(request.headers.get("Authorization", ""))
    if not signed:
        return s3_error(403, "AccessDenied", "Access Denied")
    key, scope, header_names, signature = signed.groups()
    if key != "dummy":
        return s3_error(403, "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records.")
    if signature not in (_signature(request, secret, scope, header_names) for secret in (SECRET, "dummy")):
        return s3_error(403, "SignatureDoesNotMatch", "The request signature we calculated does not match.")
    return None


def _signature(request, secret, scope, header_names):
    """AWS's Signature Version 4."""
    target = urlsplit(request.target)
    parameters = sorted(pair.partition("=")[::2] for pair in target.query.split("&") if pair)
    canonical_request = [
        request.method,
        target.path,
        "&".join(f"{name}={value}" for name, value in parameters),
        "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in header_names.split(";")),
        header_names,
        request.headers["x-amz-content-sha256"],
    ]
    digest = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


class GcsProxy(Proxy):
    """As strict as GCS's JSON API. Set `token` to make the bucket private, and `is_zonal` to make it zonal."""

    def __init__(self, port, certificate=None):
        self._answers_to_chunks = {}
        super().__init__(port, certificate)

    def reset(self, *arguments, **options):
        self.token = None
        self.is_zonal = False
        super().reset(*arguments, **options)

    def kind_of(self, request):
        query = request.query
        if "upload_id" in query:
            if request.method == "DELETE":
                return "abort"
            return "part" if request.headers.get("Content-Range", "").endswith("*") else "commit"
        if request.path.startswith("/upload/"):
            return "begin" if query["uploadType"] == "resumable" else "put"
        if request.method == "POST":
            return "batch delete" if request.path.startswith("/batch/") else "copy"
        if request.method == "DELETE":
            return "delete"
        if query.get("alt") == "media":
            return "read"
        return "list" if re.fullmatch("/storage/v1/b/[^/]+/o/?", request.path) else "stat"

    def answer(self, request):
        kind = self.kind_of(request)
        authorization = request.headers.get("Authorization")
        if self.token and not authorization:
            return gcs_error(401, "Anonymous caller does not have access to the Google Cloud Storage bucket.")
        if self.token and authorization != f"Bearer {self.token}":
            return gcs_error(401, "Invalid Credentials")
        if self.is_zonal and kind in ("put", "begin"):
            return gcs_error(400, "This bucket requires appendable objects.")
        if kind == "batch delete" and request.body.count(b"DELETE /") > _GCS_CALLS_IN_A_BATCH:
            return gcs_error(400, "Too many requests in the batch.")
        if kind == "part" and len(request.body) % _GCS_CHUNK_MULTIPLE:
            return gcs_error(400, "The number of bytes uploaded must be a multiple of 262144.")
        if kind == "abort":
            return 499, {}, b""
        if kind in ("part", "commit"):
            return self._take_chunk(request)
        if kind == "put" and not request.body:
            return self.forward(_as_multipart(request))
        status, headers, body = self.forward(request)
        if status == 206 and not body:
            return 416, {}, b"Request range not satisfiable"
        return status, headers, body

    def _take_chunk(self, request):
        """GCS passes over bytes that it has already."""
        chunk = (request.query["upload_id"], request.headers["Content-Range"])
        if chunk not in self._answers_to_chunks:
            self._answers_to_chunks[chunk] = self.forward(request)
        return self._answers_to_chunks[chunk]


def _as_multipart(request):
    """The emulator takes an empty file only in this form."""
    metadata = json.dumps({"name": request.query["name"]})
    body = f"--b\nContent-Type: application/json\n\n{metadata}\n--b\nContent-Type: text/plain\n\n\n--b--".encode()
    headers = {"Content-Type": 'multipart/related; boundary="b"'}
    return Request("POST", f"{urlsplit(request.target).path}?uploadType=multipart", headers, body)


def gcs_error(status, message):
    body = json.dumps({"error": {"code": status, "message": message}})
    return status, {"Content-Type": "application/json"}, body.encode()
