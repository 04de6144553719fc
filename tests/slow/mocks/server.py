"""A server on loopback that counts its requests, and can be slow, fail and go down."""

import random
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

DROP = None  # in the place of a status: close the connection without an answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def self_signed_certificate(folder):
    """A file with a certificate for 127.0.0.1 and its key, for a server to show and its clients to trust."""
    path = folder / "loopback.pem"
    subject = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", path, "-out", path, *subject]
    subprocess.run(command, check=True, capture_output=True)
    return path


@dataclass
class Request:
    method: str
    target: str  # the path and the query, as they were sent
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class _Fault:
    kind: str | None
    when: object  # a test of the request, or None
    after: int
    count: int
    answer: object  # called with the request, in the place of `Server.answer`


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        status, headers, body = self.server.receive(request)
        if status is DROP:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`requests` counts by method, `kinds` by what `kind_of` says, and `bytes_read` by path. `reset` clears them.

    A fault takes `kind`, to strike only such requests, and `after`, to let so many of them through first.
    """

    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", free_port()), _Handler)  # a port given by number stays ours while we are down
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.certificate = certificate
        self.grpc_connections = 0
        self.is_down = True
        self._random = random.Random(0)
        self._lock = threading.RLock()
        self._recovery = None
        self.reset()

    def kind_of(self, request):
        raise NotImplementedError

    def answer(self, request):
        """The status, the headers and the body."""
        raise NotImplementedError

    def reset(self, failure_rate=0.0, delay=0.0):
        """From now on, fail this share of the requests, and hold each for `delay` seconds."""
        self.failure_rate = failure_rate
        self.delay = delay
        self.failures = 0
        self.requests = Counter()
        self.kinds = Counter()
        self.bytes_read = Counter()
        self._faults = []
        self.come_back()

    def fail(self, count, status=503, kind=None, after=0):
        """Fail `count` requests in a row."""
        self.interfere(lambda request: (status, {}, b""), count, kind, after)

    def lose_answer(self, kind, after=0):
        """Carry a request out, and then drop the connection, so that the client sends it again."""

        def carry_out(request):
            self.answer(request)
            return DROP, {}, b""

        self.interfere(carry_out, 1, kind, after)

    def go_down_for(self, seconds, kind=None, after=0):
        """Go down at a request, and come back that much later."""

        def begin(request):
            self.go_down()
            self._recovery = threading.Timer(seconds, self.come_back)
            self._recovery.start()
            return DROP, {}, b""

        self.interfere(begin, 1, kind, after)

    def interfere(self, answer, count=1, kind=None, after=0, when=None):
        """Let `answer` answer `count` requests. `when` chooses among them more finely than `kind`."""
        self._faults.append(_Fault(kind, when, after, count, answer))

    def go_down(self):
        """Refuse new connections, and drop the open ones at their next request."""
        with self._lock:
            if not self.is_down:
                self.is_down = True
                self.shutdown()
                self.socket.shutdown(socket.SHUT_RDWR)

    def come_back(self):
        self._cancel_recovery()
        with self._lock:
            if self.is_down:
                self.is_down = False
                self.server_activate()
                threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def receive(self, request):
        if self.is_down:
            return DROP, {}, b""
        kind = self.kind_of(request)
        with self._lock:
            self.requests[request.method] += 1
            self.kinds[kind] += 1
            failing_answer = self._failing_answer(request, kind)
            self.failures += bool(failing_answer)
        time.sleep(self.delay)
        status, headers, body = (failing_answer or self.answer)(request)
        with self._lock:
            self.bytes_read[request.path] += len(body) if request.method != "HEAD" else 0
        return status, headers, body

    def finish_request(self, connection, client_address):
        if not self.certificate:
            return super().finish_request(connection, client_address)
        # The first message of TLS names the protocols that the client speaks, and only gRPC's has HTTP/2.
        self.grpc_connections += b"\x00\x03\x02h2" in connection.recv(4096, socket.MSG_PEEK)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate)
        with context.wrap_socket(connection, server_side=True) as secured:
            return super().finish_request(secured, client_address)

    def handle_error(self, request, client_address):
        pass  # a client that is killed drops its connections

    def __exit__(self, *_):
        self._cancel_recovery()
        self.go_down()
        self.server_close()

    def _failing_answer(self, request, kind):
        for fault in self._faults:
            if fault.kind not in (None, kind) or not fault.count or (fault.when and not fault.when(request)):
                continue
            if fault.after:
                fault.after -= 1
                continue
            fault.count -= 1
            return fault.answer
        if self._random.random() < self.failure_rate:
            status = self._random.choice([500, 503, DROP])
            return lambda request: (status, {}, b"")
        return None

    def _cancel_recovery(self):
        if self._recovery:
            self._recovery.cancel()
