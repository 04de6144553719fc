"""`ShardDataset` across ranks, workers, epochs and restarts."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from robobake.loaders import ShardDataset
from robobake.recipes import RobobakeError
from tests.edits import cut
from tests.slow.servers import ONLY_LOOPBACK, free_port
from tests.support import FORMATS, FRONT, barcode, modules_loaded_by, samples

NAME = "declared_types"
SAMPLES = 179
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def text(clean):
    """Builds without pictures, by their number of shards."""
    return {shards: clean(NAME, "--no-images", "--shards", str(shards)) for shards in (1, 3, 8)}


def indices(batches):
    return [[fields["index"] for fields in batch["json"]] for batch in batches]


def loader_of(dataset, workers, batch_size=8, kind=DataLoader, **options):
    return kind(dataset, batch_size=batch_size, num_workers=workers, collate_fn=dataset.collate, **options)


def test_raw_samples_are_the_members_decoded(clean):
    loaded = sorted(ShardDataset(clean(NAME)), key=lambda sample: sample["json"]["index"])
    for sample, stored in zip(loaded, samples(clean(NAME)), strict=True):
        assert sample.keys() == stored.keys()
        assert sample["json"] == stored["json"]
        assert np.array_equal(sample["action.npy"], stored["action.npy"])
        assert barcode(sample[f"{FRONT}.jpg"]) == stored["json"]["index"]


def test_loaders_import_neither_beam_nor_pyav():
    assert not modules_loaded_by("robobake.loaders") & {"apache_beam", "av"}


@settings(max_examples=25)
@given(st.sampled_from([1, 3, 8]), st.integers(1, 5), st.integers(0, 4), st.integers(1, 70), st.booleans())
def test_ranks_get_equal_batches_and_no_sample_twice(text, shards, ranks, workers, batch_size, told):
    epochs = []
    for rank in range(ranks):
        dataset = ShardDataset(text[shards], rank=rank, world_size=ranks, batch_size=batch_size if told else 1)
        loader = loader_of(dataset, workers, batch_size)
        epochs.append(indices(loader))
        if told:
            assert len(epochs[-1]) == len(loader)
    assert len({tuple(map(len, epoch)) for epoch in epochs}) == 1
    seen = [index for epoch in epochs for batch in epoch for index in batch]
    assert len(seen) == len(set(seen))
    assert len(seen) == ranks * len(dataset)
    assert len(seen) == SAMPLES - SAMPLES % ranks


def test_each_epoch_has_its_own_order_even_with_persistent_workers(text):
    dataset = ShardDataset(text[3])
    orders = []
    loader = loader_of(dataset, 2, persistent_workers=True, multiprocessing_context="spawn")
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        orders.append(indices(loader))
    assert orders[0] == orders[2]
    assert not set(map(frozenset, orders[0])) & set(map(frozenset, orders[1]))


@settings(max_examples=20)
@given(st.integers(0, 3), st.integers(0, 10), st.integers(0, 10), st.booleans(), st.booleans())
def test_an_epoch_can_be_resumed_twice(text, workers, first, second, told, drop_last):
    def start(state=None):
        dataset = ShardDataset(text[3], batch_size=8 if told else 1)
        if state is None:
            dataset.set_epoch(2)
        else:
            dataset.load_state_dict(json.loads(json.dumps(state)))
        return dataset, loader_of(dataset, workers, drop_last=drop_last)

    _, loader = start()
    whole = indices(loader)
    seen = []
    state = None
    for batches in (first, second):
        dataset, loader = start(state)
        seen += indices(itertools.islice(loader, batches))
        state = dataset.state_dict(loader, batches) if workers else dataset.state_dict()
    dataset, loader = start(state)
    assert seen + indices(loader) == whole
    assert indices(loader) == whole  # a further pass starts from the beginning


@pytest.mark.parametrize("workers", [0, 2])
def test_torchdatas_loader_resumes_by_itself(workers, text):
    whole = indices(loader_of(ShardDataset(text[3]), workers))
    loader = loader_of(ShardDataset(text[3]), workers, kind=StatefulDataLoader)
    first = indices(itertools.islice(loader, 5))
    resumed = loader_of(ShardDataset(text[3]), workers, kind=StatefulDataLoader)
    resumed.load_state_dict(loader.state_dict())
    assert first + indices(resumed) == whole


def test_a_state_that_would_be_wrong_is_refused(text):
    dataset = ShardDataset(text[3])
    loader = loader_of(dataset, 2)
    next(iter(loader))
    with pytest.raises(RobobakeError, match="read ahead"):
        dataset.state_dict()
    with pytest.raises(RobobakeError, match="another build"):
        ShardDataset(text[8]).load_state_dict(dataset.state_dict(loader, 1))
    dataset.load_state_dict(dataset.state_dict(loader, 1))
    with pytest.raises(RobobakeError, match="2 workers"):
        next(iter(dataset))


def test_a_cut_shard_is_an_error_and_not_a_shorter_epoch(text, out):
    shutil.copytree(text[3], out)
    cut(out / "train/shard-000001.tar", -2000)
    with pytest.raises(RobobakeError, match=r"shard-000001\.tar is damaged"):
        list(ShardDataset(out))


def test_huggingface_workers_share_the_whole_split(text):
    loader = DataLoader(ShardDataset(text[1], format="chat").to_huggingface(), batch_size=None, num_workers=2)
    assert sorted(sample["index"] for sample in loader) == list(range(SAMPLES))


def test_torchrun_finishes_and_resumes_an_epoch(text, tmp_path):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    script = [Path(__file__).with_name("distributed_epoch.py"), tmp_path, *text.values()]
    subprocess.run(
        [*ONLY_LOOPBACK, sys.executable, *launch, *script],
        check=True,
        timeout=240,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    for build in map(str, text.values()):
        seen = [index for rank in ranks for batch in rank[build]["whole"] for index in batch]
        assert len(seen) == len(set(seen)) == SAMPLES - 1
        for rank in ranks:
            assert rank[build]["resumed"] == rank[build]["whole"]


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
@pytest.mark.parametrize("format", ["raw", "lerobot", "chat"])
def test_a_build_of_every_format_version_still_loads(format, stored):
    assert len(list(ShardDataset(stored, format=format))) == len(samples(stored)) > 0


def test_batches_from_workers_are_plain_tensors_with_the_same_values(clean):
    dataset = ShardDataset(clean(NAME, "--window", "front=-1:1", "--window", "action=0:3"), format="lerobot")
    for alone, from_worker in zip(loader_of(dataset, 0), loader_of(dataset, 1), strict=True):
        for key, value in alone.items():
            other = from_worker[key]
            assert type(other) is type(value)
            if hasattr(value, "equal"):
                assert other.dtype == value.dtype
                assert other.equal(value)
            else:
                assert other == value
