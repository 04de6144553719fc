"""Standard readers open a build as it is, and the examples in the docs run."""

import json
import math
import re
import shutil
import subprocess
import sys

import datasets
import numpy as np
import pytest
import webdataset
import wids
from megatron import energon

from tests.edits import DATA, edit_column, edit_info
from tests.slow.models import shrunken_model
from tests.support import CONFORMANCE, DATASETS, FRONT, ROOT, barcode, build, read_shard, run, samples

EXAMPLES = dict(
    re.findall(r"(?s)## (\w+)\n(?:(?!\n## ).)*?```python\n(.*?)```", (ROOT / "docs/training.md").read_text())
)


@pytest.fixture(scope="module")
def tricky(tmp_path_factory):
    """A build whose first five samples show neither list content nor tool calls, with every kind of member."""
    root = shutil.copytree(DATASETS / "annotated_video", tmp_path_factory.mktemp("tricky") / "source")
    for path in (root / DATA, root / "data/chunk-000/file-001.parquet"):
        edit_column(path, "note", lambda _, row: str(row["index"]))
    edit_info(root, lambda info: info["features"].update(note={"dtype": "string", "shape": [1]}))
    out = build(
        root,
        root.parent / "out",
        "--val",
        "0.25",
        "--window",
        "action=0:3",
        "--window",
        "wrist=-1:1",
        "--seed",
        "1",
        "--recipe",
        CONFORMANCE / "recipes/uneven_blend.yaml",
    )
    for split in ("train", "val"):
        first = [it for sample in read_shard(out / split / "shard-000000.tar")[:5] for it in sample["json"]["messages"]]
        assert all(isinstance(message.get("content"), str) for message in first)
    messages = [it for sample in samples(out) for it in sample["json"]["messages"]]
    assert any("tool_calls" in it for it in messages) and any(isinstance(it.get("content"), list) for it in messages)
    return out


def with_webdataset(out, split):
    return (
        it["json"]
        for it in webdataset.WebDataset([str(it) for it in (out / split).glob("*.tar")], shardshuffle=False).decode()
    )


def with_datasets(out, split, streaming=False):
    for sample in datasets.load_dataset(
        str(out), split=split, streaming=streaming, cache_dir=str(out.parent / "cache")
    ):
        assert barcode(np.asarray(sample[f"{FRONT}.jpg"])) == sample["json"]["index"]
        assert (len(sample["action.npy"]), len(sample["action.npy"][0]), len(sample["action_is_pad.npy"])) == (3, 6, 3)
        yield sample["json"]


def with_datasets_streaming(out, split):
    return with_datasets(out, split, streaming=True)


def with_wids(out, split):
    dataset = wids.ShardListDataset(
        str(out / ("manifest.json" if split == "train" else f"{split}.wids.json")),
        cache_dir=str(out.parent / f"wids-{split}"),
    )
    return (dataset[number][".json"] for number in range(len(dataset)))


def with_energon(out, split):
    @energon.stateless
    def cook(sample):
        return energon.TextSample(**energon.basic_sample_keys(sample), text=json.dumps(sample["json"]))

    class Encoder(energon.DefaultTaskEncoder):
        cookers = (energon.Cooker(cook),)

    options = {
        "batch_size": 1,
        "worker_config": energon.WorkerConfig.default_worker_config(0),
        "task_encoder": Encoder(),
    }
    return (
        json.loads(it.text[0]) for it in energon.get_loader(energon.get_val_dataset(out, split_part=split, **options))
    )


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("reader", [with_webdataset, with_datasets, with_datasets_streaming, with_wids, with_energon])
def test_every_sample_comes_back_intact(reader, split, tricky):
    assert sorted(reader(tricky, split), key=lambda it: it["index"]) == [it["json"] for it in samples(tricky, split)]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder with the build that the docs' examples read."""
    folder = tmp_path_factory.mktemp("examples")
    assert run("demo", folder / "demo").status == 0
    options = re.search(r"robobake build DATASET shards (.*)", (ROOT / "docs/training.md").read_text())[1]
    build(folder / "demo/dataset", folder / "shards", *options.split())
    return folder


def run_example(name, folder, before="", after=""):
    (folder / "example.py").write_text(before + EXAMPLES[name] + after)
    ran = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


@pytest.mark.parametrize("name", ["webdataset", "datasets", "wids", "Energon"])
def test_the_examples_that_need_no_robobake(name, workplace):
    lines = run_example(name, workplace, before="import sys; sys.modules['robobake'] = None\n")
    assert len(lines) == (1 if name == "wids" else len(samples(workplace / "shards"))) and "role" in lines[-1]


def test_the_lerobot_example_learns(workplace):
    losses = [float(line) for line in run_example("LeRobot", workplace, before="import torch; torch.manual_seed(0)\n")]
    assert losses[-1] < losses[0] / 2


def test_the_trl_example_learns(workplace):
    shrunken_model().save_pretrained(workplace / "small")
    swap = "from transformers import AutoModelForImageTextToText as c\n"
    swap += "c.from_pretrained = lambda _, load=c.from_pretrained: load('small')\n"
    swap += "import trl; trl.SFTConfig = lambda *a, make=trl.SFTConfig, **k: make(*a, **k | {'learning_rate': 1e-3})\n"
    lines = run_example(
        "TRL", workplace, swap, "print([it['loss'] for it in trainer.state.log_history if 'loss' in it])"
    )
    losses = [loss for loss in json.loads(lines[-1]) if loss]
    assert all(map(math.isfinite, losses)) and np.mean(losses[-4:]) < np.mean(losses[:4]) - 1
