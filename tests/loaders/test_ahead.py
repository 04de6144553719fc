"""Fetching buffers before they are wanted."""

import shutil
import threading

import pytest

from robobake.loaders.ahead import read_ahead
from robobake.loaders.contents import contents_of
from robobake.loaders.order import Buffer, Run
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from tests.edits import flip
from tests.support import read_shard

SHARD = "train/shard-000000.tar"
# Four runs of one sample each, from the back of the shard to its front.
BUFFERS = [
    Buffer([Run(0, 0, number, number + 1) for number in range(first, first + 4)], []) for first in range(80, -1, -4)
]


@pytest.fixture
def text(clean, out):
    return shutil.copytree(clean("declared_types", "--no-images", "--shards", "2"), out)


def fetched_ahead(reader, buffers):
    return read_ahead(reader, contents_of(reader.manifest(), "train", None).datasets, buffers)


def test_buffers_come_in_order_with_their_samples(text):
    keys = [sample["__key__"] for sample in read_shard(text / SHARD)]
    for wanted, (buffer, samples) in zip(BUFFERS, fetched_ahead(BuildReader.at(text), BUFFERS), strict=True):
        assert buffer == wanted
        assert [sample["__key__"] for sample in samples] == [keys[run.first] for run in wanted.runs]


def test_later_buffers_are_fetched_at_the_same_time_but_only_a_few(text, monkeypatch):
    reader = BuildReader.at(text)
    three_buffers = threading.Barrier(12, timeout=60)
    asked_for = []

    def samples(shard, first, stop):
        asked_for.append(first)
        if first >= 72:
            three_buffers.wait()
        return []

    monkeypatch.setattr(reader, "samples", samples)
    threads_before = threading.active_count()
    fetched = fetched_ahead(reader, BUFFERS)
    next(fetched)
    fetched.close()
    assert 12 <= len(asked_for) <= 36
    assert threading.active_count() == threads_before


def test_damage_further_on_does_not_cost_the_buffers_before_it(text):
    flip(text / SHARD, 600)
    fetched = fetched_ahead(BuildReader.at(text), BUFFERS)
    assert [next(fetched)[0] for _ in BUFFERS[:-1]] == BUFFERS[:-1]
    with pytest.raises(RobobakeError, match="is damaged"):
        next(fetched)
