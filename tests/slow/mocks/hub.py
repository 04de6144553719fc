"""The routes of the Hugging Face Hub that reading takes, over folders that stand for commits."""

import json
import math
import re
import time
from collections import Counter
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tests.slow.mocks.server import Server

_ROUTE = re.compile(r"(?:/api)?/(datasets|buckets)/([^/]+/[^/]+)(?:/([^/]+)(?:/(.*))?)?")
_KEPT_IN_GIT = (".json", ".jsonl", ".md", ".csv", ".yaml")
_BUCKET = "bucket"  # in the place of a commit


class Hub(Server):
    """The dataset `lab/cubes`, whose `main` is the first commit, and the bucket `lab/cubes` if `bucket` is set.

    The kinds of request are `api` and `resolvers`, which have a rate limit each, and `cdn`, to which a large file's
    resolver redirects. Set `token` to make both private.
    """

    def __init__(self, commits):
        self.commits = commits
        self.main = next(iter(commits))
        self.tags = {}  # commits, by name
        self.bucket = None
        self.token = None
        self.page_size = 1000
        self.signature = 0  # change it, and the links to the CDN that were given out have expired
        self.seen = []  # the route, the commit and the range of each request
        self.after_first_look = None  # a commit that is pushed to `main` when a file is first asked about
        self.limit_rate(5000, 300)
        super().__init__()

    def limit_rate(self, requests, seconds, used=0):
        """Allow so many requests of each kind in a fixed window. `rate_limited` counts those that are refused."""
        self.rate_limited = 0
        self._quota = requests
        self._window = seconds
        self._window_end = time.monotonic() + seconds
        self._used = Counter(api=used, resolvers=used)

    def kind_of(self, request):
        if request.path.startswith("/cdn/"):
            return "cdn"
        return "api" if request.path.startswith("/api/") else "resolvers"

    def answer(self, request):
        kind = self.kind_of(request)
        if kind == "cdn":
            return self._from_cdn(request)
        is_allowed, limit_headers = self._spend(kind)
        status, headers, body = self._from_hub(request) if is_allowed else (429, {}, b"")
        return status, headers | limit_headers, body

    def _spend(self, kind):
        with self._lock:
            now = time.monotonic()
            if now >= self._window_end:
                self._window_end = now + self._window
                self._used.clear()
            self._used[kind] += 1
            left = self._quota - self._used[kind]
            self.rate_limited += left < 0
            return left >= 0, {
                "RateLimit": f'"{kind}";r={max(left, 0)};t={math.floor(self._window_end - now)}',
                "RateLimit-Policy": f'"fixed window";"{kind}";q={self._quota};w={self._window}',
            }

    def _from_hub(self, request):
        authorization = request.headers.get("Authorization")
        if self.token and authorization not in (None, f"Bearer {self.token}"):
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        route = _ROUTE.fullmatch(urlsplit(request.target).path)
        is_there = route and route[2] == "lab/cubes" and (route[1] == "datasets" or self.bucket)
        if not authorization and (self.token or not is_there):
            return 401, {"X-Error-Message": "Invalid username or password."}, b""
        if not is_there:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if route[1] == "buckets":
            return self._about(request, route[3], _BUCKET, unquote(route[4] or ""))
        if route[3] == "refs":
            return _json({"branches": _refs({"main": self.main}), "tags": _refs(self.tags), "converts": []})
        revision, _, path = (route[4] or "main").partition("/")
        revision = unquote(revision)
        commit = ({"main": self.main} | self.tags).get(revision, revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        return self._about(request, route[3] or "revision", commit, unquote(path))

    def _about(self, request, route, commit, path):
        self.seen.append((route, commit, request.headers.get("Range")))
        root = self._root(commit)
        if route == "revision":
            return _json({"id": "lab/cubes", "sha": commit})
        if route is None:
            return _json({"id": "lab/cubes", "private": False, "createdAt": _time(root), "size": 0, "totalFiles": 0})
        self.main = self.after_first_look or self.main
        if route == "paths-info":
            is_json = request.headers["Content-Type"] == "application/json"
            paths = (json.loads(request.body) if is_json else parse_qs(request.body.decode()))["paths"]
            return _json([self._entry(commit, root / name) for name in paths if (root / name).exists()])
        if route == "tree" and commit == _BUCKET:  # a bucket has no folders, only names that begin alike
            files = [file for file in root.rglob("*") if str(file.relative_to(root)).startswith(path)]
            return self._page(request, commit, [file for file in files if file.is_file()])
        if not (root / path).exists():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        if route == "tree":
            is_recursive = request.query.get("recursive", "").lower() == "true"
            return self._page(request, commit, (root / path).glob("**/*" if is_recursive else "*"))
        if path.endswith(_KEPT_IN_GIT) and commit != _BUCKET:
            return _content(request, root / path)
        link = f"http://localhost:{self.server_port}/cdn/{commit}/{quote(path)}?Signature={self.signature}"
        return 302, {"Location": link}, b""

    def _from_cdn(self, request):
        if request.query["Signature"] != str(self.signature):
            return 403, {}, b"Request has expired"
        if "Authorization" in request.headers:
            return 400, {}, b"Only one auth mechanism allowed"
        commit, _, path = request.path.removeprefix("/cdn/").partition("/")
        self.seen.append(("cdn", commit, request.headers.get("Range")))
        return _content(request, self._root(commit) / path)

    def _root(self, commit):
        return self.bucket if commit == _BUCKET else self.commits[commit]

    def _page(self, request, commit, files):
        files = sorted(files)
        first = int(request.query.get("cursor", 0))
        end = first + self.page_size
        status, headers, body = _json([self._entry(commit, file) for file in files[first:end]])
        if end < len(files):
            query = f"recursive={request.query.get('recursive')}&cursor={end}"
            headers["Link"] = f'<{self.url}{urlsplit(request.target).path}?{query}>; rel="next"'
        return status, headers, body

    def _entry(self, commit, file):
        entry = {
            "type": "file" if file.is_file() else "directory",
            "path": str(file.relative_to(self._root(commit))),
            "size": file.stat().st_size,
        }
        if commit == _BUCKET:
            return entry | {"xetHash": f"{file.stat().st_mtime_ns:064x}", "uploadedAt": _time(file)}
        return entry | {"oid": commit}


def _json(value):
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()


def _refs(commits):
    return [{"name": name, "ref": f"refs/{name}", "targetCommit": commit} for name, commit in commits.items()]


def _time(file):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(file.stat().st_mtime))


def _content(request, file):
    span = request.headers.get("Range")
    if not span:
        return 200, {}, file.read_bytes()
    first, last = span.removeprefix("bytes=").split("-")
    with open(file, "rb") as opened:
        opened.seek(int(first))
        data = opened.read(int(last) + 1 - int(first) if last else -1)
    return (206 if data else 416), {}, data
