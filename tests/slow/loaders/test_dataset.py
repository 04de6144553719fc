"""`ShardDataset` across ranks, workers, epochs and restarts."""

import copy
import itertools
import json
import shutil
import tarfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision.io import decode_jpeg

from robobake.loaders import IndexedDataset, ShardDataset
from robobake.recipes import RobobakeError
from tests.edits import flip
from tests.slow.loaders.launching import torchrun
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


@settings(max_examples=12)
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


@settings(max_examples=12)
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


def epochs_by_number(location, workers, numbers):
    dataset = ShardDataset(location)
    epochs = []
    for number in numbers:
        dataset.set_epoch(number)
        epochs.append(indices(loader_of(dataset, workers)))
    return epochs


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_each_loop_is_the_next_epoch_even_if_it_is_cut_short(kind, workers, persistent, text):
    expected = epochs_by_number(text[3], workers, range(4))
    dataset = copy.deepcopy(ShardDataset(text[3]))
    next(iter(dataset))  # a look at one sample is no loop
    loader = loader_of(dataset, workers, kind=kind, persistent_workers=persistent)
    for epoch, batches in zip(expected, (None, 2, None, None)):
        torch.manual_seed(0)  # so that every loop's workers get the same seeds
        assert indices(itertools.islice(loader, batches)) == epoch[:batches]


def test_over_epochs_no_sample_is_always_the_one_dropped(text):
    ranks = [ShardDataset(text[3], rank=rank, world_size=2) for rank in (0, 1)]
    epochs = [{sample["json"]["index"] for dataset in ranks for sample in dataset} for _ in range(3)]
    assert [len(epoch) for epoch in epochs] == [SAMPLES - 1] * 3
    assert set.union(*epochs) == set(range(SAMPLES))


@pytest.mark.parametrize("workers", [0, 2])
def test_without_set_epoch_a_resumed_run_goes_on_through_the_same_epochs(workers, text):
    expected = epochs_by_number(text[3], workers, range(3))

    def resumed(state):
        dataset = ShardDataset(text[3])
        dataset.load_state_dict(json.loads(json.dumps(state)))
        loader = loader_of(dataset, workers)
        return [indices(loader), indices(loader)]

    dataset = ShardDataset(text[3])
    loader = loader_of(dataset, workers)
    indices(loader)
    assert resumed(dataset.state_dict(loader, 0)) == expected[1:]
    indices(itertools.islice(loader, 5))
    assert resumed(dataset.state_dict(loader, 5)) == [expected[1][5:], expected[2]]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("batches", [5, None])
def test_torchdatas_loader_resumes_by_itself_and_goes_on_through_the_same_epochs(workers, persistent, batches, text):
    def loader():
        return loader_of(ShardDataset(text[3]), workers, kind=StatefulDataLoader, persistent_workers=persistent)

    expected = epochs_by_number(text[3], workers, range(1, 4))
    first = loader()
    indices(first)
    indices(itertools.islice(first, batches))
    resumed = loader()
    resumed.load_state_dict(first.state_dict())
    assert [indices(resumed), indices(resumed)] == ([expected[0][5:], expected[1]] if batches else expected[1:])


def test_a_state_of_the_first_release_resumes_at_the_batches_that_it_gave_there():
    dataset = ShardDataset(FORMATS / "1", batch_size=2)
    identity = ["6d05fb6cf2ac30329d9cad0b9ff8b2db", "train", 0, 1, 2]
    dataset.load_state_dict({"epoch": 2, "taken": [2, 0], "next": 1, "identity": identity})
    assert indices(loader_of(dataset, 2, batch_size=2)) == [[87, 60], [69, 77], [86, 76]]


def test_a_loader_that_is_not_in_order_has_no_state(text):
    dataset = ShardDataset(text[3])
    with pytest.raises(RobobakeError, match="in_order=False"):
        dataset.state_dict(loader_of(dataset, 2, in_order=False), 3)


@pytest.mark.parametrize(
    ("variables", "options", "words"),
    [
        ({"WORLD_SIZE": "2"}, {}, "nothing says which this is"),
        ({}, {"world_size": 2}, "nothing says which this is"),
        ({"RANK": "1"}, {}, "RANK is set, but not WORLD_SIZE"),
        ({"RANK": "2", "WORLD_SIZE": "2"}, {}, "to rank 2 of 2"),
        ({"RANK": "", "WORLD_SIZE": "2"}, {}, "RANK is ''"),
    ],
)
def test_a_rank_is_never_guessed(variables, options, words, text, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(RobobakeError, match=words):
        iter(ShardDataset(text[3], **options))


@pytest.mark.parametrize("kind", [ShardDataset, IndexedDataset])
def test_a_flipped_bit_reaches_the_trainer_as_an_error_with_its_shard_and_key(kind, text, out):
    shutil.copytree(text[3], out)
    with tarfile.open(out / "train/shard-000001.tar") as tar:
        member = [member for member in tar if member.name.endswith(".action.npy")][7]
    flip(out / "train/shard-000001.tar", member.offset_data + member.size - 1, bit=6)
    key = member.name.split(".")[0]
    with pytest.raises(RobobakeError, match=rf"shard-000001\.tar is damaged in sample {key}\."):
        list(loader_of(kind(out), 0))


@pytest.mark.parametrize("format", ["raw", "lerobot"])
def test_without_decoding_pictures_are_the_stored_files(format, clean):
    folder = clean(NAME, "--window", "front=-1:1", "--window", "action=0:3")
    stored = samples(folder)
    dataset = ShardDataset(folder, format=format, decode=False)
    batch = next(iter(loader_of(dataset, 1)))
    if format == "raw":
        assert batch[f"{FRONT}_t0.jpg"] == [stored[fields["index"]][f"{FRONT}_t0.jpg"] for fields in batch["json"]]
        return
    chosen = [stored[index] for index in batch["index"]]
    window = [sample[f"{FRONT}_t{offset}.jpg"] for sample in chosen for offset in (-1, 0)]
    assert [file.numpy().tobytes() for file in batch[FRONT]] == window
    pictures = decode_jpeg(batch["observation.images.wrist"])
    assert [barcode(picture.permute(1, 2, 0).numpy()) for picture in pictures] == batch["index"].tolist()


def test_torchrun_finishes_and_resumes_an_epoch(text, tmp_path):
    torchrun("distributed_epoch.py", tmp_path, *text.values())
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    for build in map(str, text.values()):
        seen = [index for rank in ranks for batch in rank[build]["whole"] for index in batch]
        assert len(seen) == len(set(seen)) == SAMPLES - 1
        for rank in ranks:
            assert rank[build]["resumed"] == rank[build]["whole"]


@pytest.mark.parametrize("stored", [FORMATS / "1", FORMATS / "2/single"], ids=lambda path: path.name)
@pytest.mark.parametrize("format", ["raw", "lerobot", "chat"])
def test_a_build_of_every_format_version_still_loads(format, stored):
    streamed = ShardDataset(stored, format=format)
    for dataset in (streamed, streamed.to_huggingface(), IndexedDataset(stored, format=format)):
        assert len(list(dataset)) == len(samples(stored)) > 0


def test_batches_from_workers_are_plain_tensors_with_the_same_values(clean):
    dataset = ShardDataset(clean(NAME, "--window", "front=-1:1", "--window", "action=0:3"), format="lerobot")
    dataset.set_epoch(0)
    for alone, from_worker in zip(loader_of(dataset, 0), loader_of(dataset, 1), strict=True):
        for key, value in alone.items():
            other = from_worker[key]
            assert type(other) is type(value)
            if hasattr(value, "equal"):
                assert other.dtype == value.dtype
                assert other.equal(value)
            else:
                assert other == value
