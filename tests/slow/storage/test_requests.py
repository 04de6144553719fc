"""What each operation on a bucket costs, and that it keeps to the service's rules."""

import random

import numpy as np
import pytest

from robobake.schemas.errors import EnvironmentalError
from robobake.storage import buckets, uploads
from tests.slow.mocks.proxies import s3_error

PART = 5 << 20
CONTENT = random.Random(0).randbytes(2 * PART + 1000)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", PART)


@pytest.fixture
def store(bucket, name):
    """One whose bucket is known to be there."""
    store = bucket.open(name)
    store.list()
    bucket.proxy.reset()
    return store


def cost(bucket):
    """The requests since the last call."""
    kinds = dict(bucket.proxy.kinds)
    bucket.proxy.kinds.clear()
    return kinds


def create(store, path, data):
    """Written in uneven pieces. Gives how often it had to be written."""
    calls = []

    def fill(write):
        calls.append(path)
        write(np.zeros((0, 3)))
        for start in range(0, len(data), 3_000_001):
            write(data[start : start + 3_000_001])

    store.create(path, fill, "scratch")
    return len(calls)


@pytest.mark.parametrize("path", ["plain", "a b/ü+%20&[*]{}.tar"])
def test_a_small_file_takes_one_request_for_anything(path, bucket, store, name):
    create(store, path, b"0123456789")
    assert cost(bucket) == {"put": 1}
    assert store.stat(path).size == 10
    assert store.stat("missing") is None
    assert cost(bucket) == {"stat": 2}
    ranges = [(None, None), (2, 5), (7, None), (8, 99), (10, 20)]
    assert [store.read(path, *span) for span in ranges] == [b"0123456789", b"234", b"789", b"89", b""]
    assert store.read(path, 4, 4) == b""
    assert store.read_if_present("missing") is None
    assert cost(bucket) == {"read": 6}
    assert list(store.list()) == [path]
    assert store.list("missing") == {}
    assert cost(bucket) == {"list": 2}
    assert bucket.files(name) == {path: b"0123456789"}
    store.remove([path])
    assert cost(bucket) == {"delete": 1}
    assert bucket.files(name) == {}


def test_an_empty_file_is_written_and_read(store):
    create(store, "empty", b"")
    assert store.stat("empty").size == 0
    assert store.read("empty") == store.read("empty", 0, 10) == b""


def test_a_listing_leaves_out_folders_that_only_begin_alike(bucket, store, name):
    for path in ("train/a", "train-2/b", "train.json"):
        bucket.fs.pipe_file(f"bucket/{name}/{path}", b"data")
    assert list(store.list("train")) == ["train/a"]


def test_a_listing_goes_on_from_the_page_that_failed(s3, name, monkeypatch):
    monkeypatch.setattr(buckets, "_FILES_IN_A_PAGE", 2)
    for path in "abcde":
        s3.fs.pipe_file(f"bucket/{name}/{path}", b"data")
    s3.proxy.reset()
    s3.proxy.fail(1, after=2)
    assert list(s3.open(name).list()) == list("abcde")
    assert cost(s3) == {"list": 4}


@pytest.mark.parametrize(("size", "parts"), [(PART, 0), (2 * PART, 2), (2 * PART + 1000, 3)])
def test_a_large_file_is_sent_in_equal_parts(size, parts, bucket, store, name):
    create(store, "file", CONTENT[:size])
    parts_before_the_commit = parts - (bucket.protocol == "gs")  # there the last part is the commit
    assert cost(bucket) == ({"begin": 1, "part": parts_before_the_commit, "commit": 1} if parts else {"put": 1})
    assert bucket.files(name) == {"file": CONTENT[:size]}


@pytest.mark.parametrize("kind", ["begin", "part", "commit"])
def test_a_request_whose_answer_is_lost_is_repeated_without_the_rest_of_the_upload(kind, bucket, store, name):
    bucket.proxy.lose_answer(kind)
    assert create(store, "file", CONTENT) == 1
    assert bucket.proxy.failures == 1
    assert bucket.files(name) == {"file": CONTENT}


@pytest.mark.parametrize("kind", ["part", "commit"])
def test_an_upload_that_the_service_lost_is_made_again_though_a_file_of_its_size_is_there(kind, bucket, store, name):
    create(store, "file", CONTENT[::-1])
    lost = s3_error(404, "NoSuchUpload", "It does not exist.") if bucket.protocol == "s3" else (410, {}, b"")
    bucket.proxy.interfere(lambda request: lost, kind=kind)
    assert create(store, "file", CONTENT) == 2
    assert bucket.files(name) == {"file": CONTENT}


def test_gcs_is_sent_the_rest_of_a_part_that_it_kept_only_some_of(gcs, name):
    def keep_half(request):
        request.body = request.body[: PART // 2]
        request.headers.replace_header("Content-Length", str(PART // 2))
        request.headers.replace_header("Content-Range", f"bytes 0-{PART // 2 - 1}/*")
        return gcs.proxy.answer(request)

    gcs.proxy.reset()
    gcs.proxy.interfere(keep_half, kind="part")
    assert create(gcs.open(name), "file", CONTENT) == 1
    assert gcs.files(name) == {"file": CONTENT}


def test_an_error_of_the_writer_aborts_the_upload_and_stays_its_own(bucket, store, name):
    def fill(write):
        write(CONTENT)
        raise TimeoutError("not the store's")

    with pytest.raises(TimeoutError, match="not the store's"):
        store.create("file", fill, "scratch")
    assert cost(bucket) == {"begin": 1, "part": 2, "abort": 1}
    assert bucket.files(name) == {}


def test_files_are_deleted_in_the_largest_batches_that_the_service_takes(bucket, store, name):
    limit = {"s3": 1000, "gs": 100}[bucket.protocol]
    paths = [f"a b&<{number}>" for number in range(2 * limit)]
    for path in (paths[0], paths[limit], paths[-1], "kept"):
        bucket.fs.pipe_file(f"bucket/{name}/{path}", b"data")
    store.remove(paths)
    assert cost(bucket) == {"batch delete": 2}
    assert bucket.files(name) == {"kept": b"data"}


def test_a_service_that_takes_no_batches_gets_a_request_for_each_file(bucket, store, name):
    for path in "ab":
        create(store, path, b"data")
    bucket.proxy.fail(1, 501, kind="batch delete")
    store.remove(["a", "b"])
    assert bucket.files(name) == {}


def test_a_failure_inside_a_batch_is_not_taken_for_success(bucket, store, name):
    def answer(s3_code, gcs_status):
        if bucket.protocol == "s3":
            body = f"<DeleteResult><Error><Key>a</Key><Code>{s3_code}</Code></Error></DeleteResult>"
        else:
            body = f"--b\r\n\r\nHTTP/1.1 204 No Content\r\n--b\r\n\r\nHTTP/1.1 {gcs_status} No\r\n--b--"
        bucket.proxy.interfere(lambda request: (200, {}, body.encode()), kind="batch delete")

    create(store, "a", b"data")
    answer("AccessDenied", 403)
    with pytest.raises(EnvironmentalError, match="the credentials were refused"):
        store.remove(["a", "b"])
    answer("InternalError", 503)
    store.remove(["a", "b"])
    assert bucket.files(name) == {}


def test_a_move_is_one_copy_for_each_file_and_one_deletion_for_all(bucket, store, name):
    contents = {"a": CONTENT, "b": b"second", "c": b"third"}
    for path, data in contents.items():
        create(store, f"from/{path}", data)
    cost(bucket)
    store.move((f"from/{path}", f"to/{path}") for path in contents)
    assert cost(bucket) == {"copy": 3, "batch delete": 1}
    assert bucket.files(name) == {f"to/{path}": data for path, data in contents.items()}


def test_a_file_too_large_for_one_copy_is_still_moved(s3, name):
    s3.proxy.reset()
    store = s3.open(name)
    create(store, "from", b"data")
    s3.proxy.interfere(lambda request: s3_error(400, "InvalidRequest", "The copy source is too large."), kind="copy")
    store.move([("from", "to")])
    assert s3.files(name) == {"to": b"data"}


def test_a_bucket_in_another_region_is_found_though_botocore_does_not_retry(s3, name):
    s3.fs.pipe_file(f"bucket/{name}/file", b"data")
    status, headers, body = s3_error(301, "PermanentRedirect", "Use the specified endpoint.")
    s3.proxy.reset()
    s3.proxy.interfere(
        lambda request: (status, headers | {"x-amz-bucket-region": "eu-west-1"}, body),
        count=100,
        when=lambda request: "/eu-west-1/" not in request.headers["Authorization"],
    )
    store = s3.open(name, client_kwargs={"region_name": "us-west-2"})
    assert [store.read("file"), store.read("file", 2)] == [b"data", b"ta"]
    assert cost(s3) == {"read": 3}
    s3.proxy.reset()
