"""Object stores on loopback, behind a proxy that counts requests and can fail some."""

import contextlib
import http.client
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec

# No client may look for real credentials, or for a cloud's metadata service.
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
}
SECRET = "s3cr3t-dummy-value"
# Put before a command, runs it in a network namespace that has nothing else.
ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def process(command, port, log=subprocess.DEVNULL, **options):
    """A server that is listening on `port` inside the block, and gone after it."""
    server = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, **options)
    try:
        deadline = time.monotonic() + 90
        while port:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert server.poll() is None, f"{command} ended"
            assert time.monotonic() < deadline, f"{command} did not start"
            time.sleep(0.1)
        yield server
    finally:
        server.kill()
        server.wait()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        status, headers, body = self.server.answer(self, self.body())
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # a client that is killed drops its connections

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(Server):
    def __init__(self, port):
        super().__init__()
        self.port = port
        self.random = random.Random(0)
        self.reset()

    def reset(self, failure_rate=0.0):
        self.failure_rate = failure_rate
        self.failures = 0
        self.requests = Counter()
        self.bytes_read = Counter()

    def answer(self, request, body):
        self.requests[request.command] += 1
        if self.random.random() < self.failure_rate:
            self.failures += 1
            return self.random.choice([500, 503, None]), {}, b""  # None drops the connection
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            headers = {name: value for name, value in request.headers.items() if name.lower() != "expect"}
            connection.request(request.command, request.path, body, headers)
            response = connection.getresponse()
            data = response.read()
        self.bytes_read[unquote(urlsplit(request.path).path)] += len(data)
        dropped = ("transfer-encoding", "connection", "server", "date")
        headers = {name.title(): value for name, value in response.getheaders() if name.lower() not in dropped}
        if "Location" in headers:
            headers["Location"] = self.url + "/" + headers["Location"].split("/", 3)[3]
        return response.status, headers, data


class Bucket:
    """One bucket, with the options through which robobake reaches it by way of the proxy."""

    def __init__(self, protocol, proxy, direct, credentials):
        self.proxy = proxy
        self.url = f"{protocol}://bucket"
        self.storage_options = {"endpoint_url": proxy.url, **credentials}
        self.options = [f"--storage-option={protocol}.{key}={value}" for key, value in self.storage_options.items()]
        self.fs = fsspec.filesystem(protocol, endpoint_url=direct, use_listings_cache=False, **credentials)

    def upload(self, folder, name):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.fs.pipe_file(f"bucket/{name}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{name}"

    def files(self, name):
        self.fs.invalidate_cache()
        return {path.removeprefix(f"bucket/{name}/"): self.fs.cat_file(path) for path in self.fs.find(f"bucket/{name}")}


@contextlib.contextmanager
def s3_bucket():
    os.environ.update(OFFLINE)
    port = free_port()
    with process([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port), Proxy(port) as proxy:
        bucket = Bucket("s3", proxy, f"http://127.0.0.1:{port}", {"key": "dummy", "secret": SECRET})
        bucket.fs.mkdir("bucket")
        yield bucket


@contextlib.contextmanager
def gcs_bucket():
    os.environ.update(OFFLINE)
    port = free_port()
    command = ["-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}", "--in-memory"]
    with process([sys.executable, *command, "--default-bucket=bucket"], port), Proxy(port) as proxy:
        yield Bucket("gs", proxy, f"http://127.0.0.1:{port}", {"token": "anon", "project": "dummy"})


class Hub(Server):
    """The few routes of the Hub that reading a dataset takes, over folders that stand for commits."""

    def __init__(self, commits):
        super().__init__()
        self.commits = commits
        self.main = next(iter(commits))
        self.seen = []
        self.after_first_look = None

    def answer(self, request, body):
        parts = unquote(urlsplit(request.path).path).strip("/").split("/")
        api = parts[0] == "api"
        if parts[api : api + 3] != ["datasets", "lab", "cubes"]:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        route, revision, *path = parts[api + 3 :] or ["revision", "main"]
        commit = self.main if revision == "main" else revision
        root = self.commits[commit]
        path = "/".join(path)
        self.seen.append((route, commit, request.headers.get("Range")))

        def entry(file):
            kind = "file" if file.is_file() else "directory"
            return {"type": kind, "path": str(file.relative_to(root)), "size": file.stat().st_size, "oid": commit}

        if route == "revision":
            return 200, {}, json.dumps({"id": "lab/cubes", "sha": commit}).encode()
        self.main = self.after_first_look or self.main
        if route == "paths-info":
            wanted = [root / name for name in parse_qs(body.decode())["paths"]]
            return 200, {}, json.dumps([entry(file) for file in wanted if file.exists()]).encode()
        if not (root / path).exists():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        if route == "tree":
            below = (root / path).glob("**/*" if "recursive=true" in request.path.lower() else "*")
            return 200, {}, json.dumps([entry(file) for file in sorted(below)]).encode()
        data = (root / path).read_bytes()
        span = request.headers.get("Range")
        if span:
            first, last = span.removeprefix("bytes=").split("-")
            return 206, {}, data[int(first) : int(last) + 1 if last else None]
        return 200, {}, data
