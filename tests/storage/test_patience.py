"""Which failures are waited out, and for how long. The clock is the test's own."""

import pickle
import random
import threading
import time
import uuid
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from robobake.schemas.errors import EnvironmentalError
from robobake.storage import open_store, patience, remote
from robobake.storage.failures import NoAnswerError, RateLimitError
from robobake.storage.patience import Contact
from robobake.storage.threads import in_threads

SECRET = "hunter22"


class HttpError(Exception):
    def __init__(self, status):
        super().__init__(f"HTTP {status} for {SECRET}")
        self.status = status


class Weather:
    """Until a time, every read of the `flaky://` filesystem raises an error."""

    def __init__(self):
        self.now = 0
        self.attempts = []
        self.error = None
        self.until = 0

    def fail(self, error, seconds=float("inf")):
        self.error = error
        self.until = self.now + seconds

    def read(self):
        self.attempts.append(self.now)
        if self.now < self.until:
            raise self.error
        return b"data"


@pytest.fixture
def weather(monkeypatch):
    weather = Weather()

    class Flaky(MemoryFileSystem):
        protocol = "flaky"

        def cat_file(self, path, **options):
            return weather.read()

    class InstantEvent(threading.Event):
        def wait(self, seconds):
            weather.now += seconds

    fsspec.register_implementation("flaky", Flaky, clobber=True)
    clock = SimpleNamespace(monotonic=lambda: weather.now)
    monkeypatch.setattr("tenacity.time", clock)
    monkeypatch.setattr(patience, "time", clock)
    monkeypatch.setattr(patience, "abandonment", InstantEvent)
    return weather


@pytest.fixture
def store(weather):
    return open_store(f"flaky://{uuid.uuid4().hex}", {"flaky": {"secret": SECRET}})


def caused_by(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        ConnectionResetError(),
        TimeoutError(),
        *map(HttpError, (408, 429, 500, 503)),
        caused_by(FileNotFoundError(), ConnectionRefusedError()),
    ],
)
def test_an_outage_of_a_minute_costs_that_minute_and_is_told_without_secrets(error, store, weather, capsys):
    store.read("file")
    weather.fail(error, 60)
    assert store.read("file") == b"data"
    assert 60 <= weather.now <= 64
    assert len(weather.attempts) < 40
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2
    assert lines[0].startswith(f"Waiting up to 10 minutes for {store}: ")
    assert SECRET not in lines[0]


def test_pauses_differ_between_runs_and_leave_the_shared_generator_alone(store, weather):
    state = random.getstate()
    durations = set()
    for _ in range(2):
        weather.now = 0
        weather.fail(HttpError(503), 10)
        store.read("file")
        durations.add(weather.now)
    assert len(durations) == 2
    assert random.getstate() == state


def test_a_store_is_given_up_after_ten_minutes_and_then_not_waited_for_until_it_answers(store, weather):
    weather.fail(HttpError(503))
    for earliest, latest in [(600, 604), (605, 613)]:
        with pytest.raises(EnvironmentalError, match=r"the service keeps failing .*HTTP 503 for \*\*\*"):
            store.read("file")
        assert earliest <= weather.now <= latest
    for seconds in (0, 60):
        weather.fail(HttpError(503), seconds)
        assert store.read("file") == b"data"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (HttpError(403), "the credentials were refused"),
        (PermissionError(), "the credentials were refused"),
        (HttpError(400), "the request failed"),
        (TypeError("unexpected keyword"), "unexpected keyword"),
    ],
)
def test_a_lasting_error_is_not_tried_again(error, words, store, weather):
    weather.fail(error)
    with pytest.raises(EnvironmentalError, match=words):
        store.read("file")
    assert weather.attempts == [0]


@pytest.mark.parametrize("error", [ConnectionRefusedError(), OSError("no reason")])
def test_an_address_that_never_answered_and_an_unclear_error_get_a_few_seconds(error, store, weather, capsys):
    weather.fail(error)
    with pytest.raises(EnvironmentalError):
        store.read("file")
    assert 5 <= weather.now <= 9
    assert not capsys.readouterr().err
    weather.fail(error, 4)
    assert store.read("file") == b"data"


def test_a_worker_that_starts_during_an_outage_waits_for_it(store, weather):
    remote._contact_with.cache_clear()
    remote._client_of.cache_clear()
    weather.fail(ConnectionRefusedError(), 60)
    assert pickle.loads(pickle.dumps(store)).read("file") == b"data"


def test_a_rate_limit_is_waited_out_however_often_it_comes(weather, capsys):
    weather.fail(RateLimitError("Waiting for the limit.", 300), 1000)
    assert Contact("the Hub", str).patiently(weather.read) == b"data"
    assert len(weather.attempts) == 5
    assert 1200 <= weather.now <= 1204
    assert capsys.readouterr().err.splitlines() == ["Waiting for the limit."] * 4


def test_tidying_up_after_ctrl_c_does_not_wait(store, weather):
    weather.fail(HttpError(503))
    with pytest.raises(EnvironmentalError):
        try:
            raise KeyboardInterrupt
        finally:
            store.read("file")
    assert weather.attempts == [0]


def test_requests_that_wait_give_up_when_one_beside_them_fails():
    is_waiting = threading.Event()
    deadline = time.monotonic() + 20
    was_left_waiting = []

    def unanswered():
        is_waiting.set()
        if time.monotonic() < deadline:
            raise NoAnswerError("silence")
        was_left_waiting.append(True)

    def failing():
        is_waiting.wait()
        raise KeyError

    with pytest.raises(KeyError):
        in_threads(Contact("bucket", str).patiently, [unanswered, failing], at_once=2)
    assert not was_left_waiting
