"""Standard readers open a build as it is."""

import json
import shutil

import datasets
import numpy as np
import pytest
import webdataset
import wids
from megatron import energon

from tests.edits import DATA, edit_column, edit_feature
from tests.support import CONFORMANCE, DATASETS, FRONT, barcode, build, read_shard, records


@pytest.fixture(scope="module")
def tricky(tmp_path_factory):
    """A build whose first five samples show neither list content nor tool calls, with every kind of member."""
    root = shutil.copytree(DATASETS / "annotated_video", tmp_path_factory.mktemp("tricky") / "source")
    for path in (root / DATA, root / "data/chunk-000/file-001.parquet"):
        edit_column(path, "note", lambda _, row: str(row["index"]))
    edit_feature(root, "note", dtype="string", shape=[1])
    recipe = CONFORMANCE / "recipes/uneven_blend.yaml"
    windows = ("--window", "action=0:3", "--window", "wrist=-1:1")
    out = build(root, root.parent / "out", "--recipe", recipe, "--val", "0.25", "--seed", "1", *windows)

    for split in ("train", "val"):
        for sample in read_shard(out / split / "shard-000000.tar")[:5]:
            assert all(isinstance(message.get("content"), str) for message in sample["json"]["messages"])
    messages = [message for record in records(out) for message in record["messages"]]
    assert any("tool_calls" in message for message in messages)
    assert any(isinstance(message.get("content"), list) for message in messages)
    return out


def with_webdataset(out, split):
    paths = [str(path) for path in (out / split).glob("*.tar")]
    for sample in webdataset.WebDataset(paths, shardshuffle=False).decode():
        yield sample["json"]


def with_datasets(out, split, streaming=False):
    dataset = datasets.load_dataset(str(out), split=split, streaming=streaming, cache_dir=str(out.parent / "cache"))
    for sample in dataset:
        assert barcode(np.asarray(sample[f"{FRONT}.jpg"])) == sample["json"]["index"]
        assert np.shape(sample["action.npy"]) == (3, 6)
        assert len(sample["action_is_pad.npy"]) == 3
        yield sample["json"]


def with_datasets_streaming(out, split):
    return with_datasets(out, split, streaming=True)


def with_wids(out, split):
    index = "manifest.json" if split == "train" else f"{split}.wids.json"
    dataset = wids.ShardListDataset(str(out / index), cache_dir=str(out.parent / f"wids-{split}"))
    for number in range(len(dataset)):
        yield dataset[number][".json"]


def with_energon(out, split):
    @energon.stateless
    def cook(sample):
        return energon.TextSample(**energon.basic_sample_keys(sample), text=json.dumps(sample["json"]))

    class Encoder(energon.DefaultTaskEncoder):
        cookers = (energon.Cooker(cook),)

    workers = energon.WorkerConfig.default_worker_config(0)
    dataset = energon.get_val_dataset(
        out, split_part=split, batch_size=1, worker_config=workers, task_encoder=Encoder()
    )
    for batch in energon.get_loader(dataset):
        yield json.loads(batch.text[0])


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("reader", [with_webdataset, with_datasets, with_datasets_streaming, with_wids, with_energon])
def test_every_sample_comes_back_intact(reader, split, tricky):
    read = sorted(reader(tricky, split), key=lambda record: record["index"])
    assert read == records(tricky, split)
