"""The datasets on S3, GCS and the Hub, as servers on loopback."""

import itertools
import os
import uuid

import pytest
from torch.utils.data import DataLoader

from robobake.loaders import IndexedDataset, ShardDataset
from robobake.recipes import RobobakeError
from robobake.storage import patience
from tests.slow.servers import DROP, Hub
from tests.support import FORMATS, files, records, total_size

NAME = "declared_types"
OPTIONS = ("--no-images", "--shards", "3")
KINDS = [ShardDataset, IndexedDataset]
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def text(clean):
    return clean(NAME, *OPTIONS)


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    bucket = request.getfixturevalue(request.param)
    yield bucket
    bucket.proxy.reset()


def uploaded(kind, bucket, folder):
    return kind(bucket.upload(folder, uuid.uuid4().hex), storage_options=bucket.storage_options)


def batches_of(dataset, workers=0):
    options = {"multiprocessing_context": "fork", "timeout": 120} if workers else {}
    for batch in DataLoader(dataset, 16, num_workers=workers, collate_fn=dataset.collate, **options):
        yield batch["json"]


@pytest.mark.parametrize("kind", KINDS)
def test_forked_workers_read_what_they_would_from_disk(kind, bucket, text):
    assert "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT" not in os.environ  # so that `gs://` is what users get
    dataset = uploaded(kind, bucket, text)
    next(iter(dataset))  # so that this process has connections when it forks
    assert list(batches_of(dataset, workers=2)) == list(batches_of(kind(text), workers=2))


def test_a_build_of_the_first_format_is_read_from_a_bucket(s3):
    for kind in KINDS:
        assert list(batches_of(uploaded(kind, s3, FORMATS / "1"))) == list(batches_of(kind(FORMATS / "1")))


@pytest.mark.parametrize("kind", KINDS)
def test_an_epoch_outlasts_failures_in_a_row_and_an_outage(kind, bucket, text):
    batches = batches_of(uploaded(kind, bucket, text))
    taken = [next(batches)]
    for status in (503, DROP):
        bucket.proxy.fail(2, status)
    bucket.proxy.go_down_for(1, after=1)
    taken += batches
    assert bucket.proxy.failures == 5
    assert taken == list(batches_of(kind(text)))


def test_a_store_that_stays_down_ends_the_epoch_with_its_name(s3, text, monkeypatch):
    monkeypatch.setattr(patience, "_LONG_PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(patience, "_SHORT_PATIENCE_SECONDS", 0.1)
    batches = batches_of(uploaded(ShardDataset, s3, text))
    next(batches)
    s3.proxy.go_down()
    try:
        with pytest.raises(RobobakeError, match=r"Cannot use s3://bucket/\w+/train/shard-"):
            list(batches)
    finally:
        s3.proxy.reset()


@pytest.mark.parametrize("kind", KINDS)
def test_the_hub_is_read_at_one_commit_and_each_byte_once(kind, text, clean):
    first = "a" * 40
    later = "b" * 40
    with Hub({first: text, later: clean(NAME, *OPTIONS, "--seed", "1")}) as hub:
        hub.after_first_look = later
        dataset = kind("hf://datasets/lab/cubes", storage_options={"endpoint": hub.url, "token": False})
        taken = list(itertools.chain.from_iterable(batches_of(dataset, workers=2)))
    assert sorted(taken, key=lambda fields: fields["index"]) == records(text)
    assert hub.main == later
    assert {commit for _, commit, _ in hub.seen} == {first}
    assert hub.kinds["api"] == 1
    tar_bytes = sum(count for path, count in hub.bytes_read.items() if path.endswith(".tar"))
    assert 0.95 < tar_bytes / total_size(files(text, "*.tar")) <= 1
