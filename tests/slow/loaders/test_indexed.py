"""Samples by index: `IndexedDataset`, and `to_huggingface`."""

import datasets
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from robobake.loaders import IndexedDataset, ShardDataset
from tests.support import FRONT, barcode, samples

NAME = "declared_types"


def index_of(sample):
    return int(sample.get("json", sample)["index"])


@pytest.mark.parametrize("format", ["raw", "lerobot", "chat"])
def test_an_index_gives_the_sample_that_is_stored_there(format, clean):
    in_stored_order = list(ShardDataset(clean(NAME), format=format, shuffle=False))
    dataset = IndexedDataset(clean(NAME), format=format)
    assert len(dataset) == len(samples(clean(NAME)))
    wanted = [170, 3, np.int64(4), torch.tensor(3), -1]
    for index, sample in zip(wanted, dataset.__getitems__(wanted), strict=True):
        for found in (sample, dataset[index]):
            assert found.keys() == in_stored_order[index].keys()
            assert all(np.array_equal(found[key], value) for key, value in in_stored_order[index].items())
    with pytest.raises(IndexError):
        dataset[len(dataset)]


def test_a_shuffling_loader_gives_every_sample_once_with_its_own_picture(clean):
    dataset = IndexedDataset(clean(NAME), format="lerobot")
    seen = []
    for batch in DataLoader(dataset, 16, shuffle=True, num_workers=1, collate_fn=dataset.collate):
        assert [barcode(picture.permute(1, 2, 0).numpy()) for picture in batch[FRONT]] == batch["index"].tolist()
        seen += batch["index"].tolist()
    assert sorted(seen) == list(range(len(dataset)))


def test_the_huggingface_dataset_is_sized_and_stores_no_sample(clean):
    dataset = ShardDataset(clean(NAME), format="chat").to_huggingface()
    assert isinstance(dataset, datasets.Dataset)
    assert dataset.data.nbytes <= 4 * len(dataset)
    assert not dataset.cache_files
    assert sorted(map(index_of, dataset)) == list(range(len(samples(clean(NAME)))))


def test_the_huggingface_dataset_can_be_filtered_and_mapped(clean):
    dataset = ShardDataset(clean(NAME, "--no-images"), format="chat").to_huggingface()
    messages = {sample["index"]: sample["messages"] for sample in dataset}
    even = dataset.filter(lambda sample: sample["index"] % 2 == 0).shuffle(seed=1)
    changed = even.map(lambda sample: {"branch": f"of {sample['index']}"})
    assert sorted(map(index_of, changed)) == list(range(0, len(dataset), 2))
    for sample in changed:
        assert sample["branch"] == f"of {sample['index']}"
        assert sample["messages"] == messages[sample["index"]]
