"""Object stores and the Hub on loopback. `mocks/server.py` says how to count their requests and make them fail."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import fsspec

from robobake.storage import open_store
from tests.slow.mocks.hub import Hub
from tests.slow.mocks.proxies import SECRET, GcsProxy, S3Proxy
from tests.slow.mocks.server import DROP, free_port

__all__ = ["DROP", "OFFLINE", "ONLY_LOOPBACK", "SECRET", "Hub", "free_port", "gcs_bucket", "process", "s3_bucket"]

# No client may look for real credentials, or for a cloud's metadata service.
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "FETCH_RAW_TOKEN_EXPIRY": "false",  # or gcsfs would ask Google about a token
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Put before a command, runs it in a network namespace that has nothing else.
ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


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


class Bucket:
    """One bucket, with the options through which robobake reaches it by way of the proxy."""

    def __init__(self, protocol, proxy, direct, credentials):
        self.protocol = protocol
        self.proxy = proxy
        self.url = f"{protocol}://bucket"
        self.storage_options = {"endpoint_url": proxy.url, **credentials}
        self.options = [f"--storage-option={protocol}.{key}={value}" for key, value in self.storage_options.items()]
        self.fs = fsspec.filesystem(protocol, endpoint_url=direct, use_listings_cache=False, **credentials)

    def open(self, name, **changed_options):
        """A folder in the bucket, as robobake's store."""
        return open_store(f"{self.url}/{name}", {self.protocol: self.storage_options | changed_options})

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
    with process([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port), S3Proxy(port) as proxy:
        bucket = Bucket("s3", proxy, f"http://127.0.0.1:{port}", {"key": "dummy", "secret": SECRET})
        bucket.fs.mkdir("bucket")
        yield bucket


@contextlib.contextmanager
def gcs_bucket():
    os.environ.update(OFFLINE)
    port = free_port()
    command = ["-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}", "--in-memory"]
    with process([sys.executable, *command, "--default-bucket=bucket"], port), GcsProxy(port) as proxy:
        yield Bucket("gs", proxy, f"http://127.0.0.1:{port}", {"token": "anon", "project": "dummy"})
