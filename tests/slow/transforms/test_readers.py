"""Standard readers open a build as it is."""

import json
import shutil

import datasets
import numpy as np
import pytest
import webdataset
import wids
from megatron import energon

from robobake.jobs.demo import scene
from robobake.loaders import ShardDataset
from tests.edits import DATA, edit_column, edit_feature, replace_video
from tests.slow.recordings import FRAMES, IN_PARTS, record_episodes
from tests.support import CONFORMANCE, DATASETS, FRONT, barcode, build, manifest, read_shard, records, run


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


@pytest.fixture(scope="module")
def updated(tmp_path_factory):
    """A build that has several parts in each split, after episodes were added and removed."""
    folder = tmp_path_factory.mktemp("updated")
    source = with_barcodes(folder / "source", episodes=6)
    out = build(
        source,
        folder / "out",
        "--val",
        "0.3",
        "--window",
        "action=0:3",
        "--recipe",
        "subtask",
        "--cameras",
        "front",
        *IN_PARTS,
    )
    for episodes in (12, 10):
        with_barcodes(source, episodes)
        assert run("update", source, out).status == 0

    splits = [part["split"] for part in manifest(out)["parts"]]
    assert splits.count("train") > 1
    assert splits.count("val") > 1
    indices = [record["index"] for split in ("train", "val") for record in records(out, split)]
    assert sorted(indices) == list(range(10 * FRAMES))
    return out


def with_barcodes(root, episodes):
    record_episodes(root, episodes)
    replace_video(root, range(episodes * FRAMES), fps=scene.RIG.fps, g=2)
    edit_feature(root, FRONT, shape=[96, 128, 3], info={})
    return root


def with_shard_dataset(out, split):
    for sample in ShardDataset(out, split=split):
        yield sample["json"]


def with_webdataset(out, split):
    paths = [str(path) for path in (out / split).glob("*.tar")]
    for sample in webdataset.WebDataset(paths, shardshuffle=False).decode():
        yield sample["json"]


def with_datasets(out, split, streaming=False):
    dataset = datasets.load_dataset(str(out), split=split, streaming=streaming, cache_dir=str(out.parent / "cache"))
    (joints,) = manifest(out)["features"]["action"]["shape"]
    for sample in dataset:
        assert barcode(np.asarray(sample[f"{FRONT}.jpg"])) == sample["json"]["index"]
        assert np.shape(sample["action.npy"]) == (3, joints)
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
@pytest.mark.parametrize(
    "reader", [with_shard_dataset, with_webdataset, with_datasets, with_datasets_streaming, with_wids, with_energon]
)
@pytest.mark.parametrize("kind", ["tricky", "updated"])
def test_every_sample_comes_back_intact(kind, reader, split, request):
    out = request.getfixturevalue(kind)
    read = sorted(reader(out, split), key=lambda record: record["index"])
    assert read == records(out, split)
