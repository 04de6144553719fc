"""The examples in docs/training.md run, and so does one that users may have copied. TRL's is in `test_trl.py`."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, build, records, run, samples, shards

PAGE = (ROOT / "docs/training.md").read_text()
EXAMPLES = dict(re.findall(r"(?s)## ([\w ]+)\n(?:(?!\n##).)*?```python\n(.*?)```", PAGE))


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder with the build that the docs' examples read."""
    folder = tmp_path_factory.mktemp("examples")
    assert run("demo", folder / "demo").status == 0
    options = re.search(r"robobake build DATASET shards (.*)", PAGE)[1]
    build(folder / "demo/dataset", folder / "shards", *options.split())
    return folder


def run_example(name, folder, before):
    (folder / "example.py").write_text(before + EXAMPLES[name])
    ran = subprocess.run([sys.executable, "example.py"], cwd=folder, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


@pytest.mark.parametrize("name", ["webdataset", "datasets", "wids", "Energon"])
def test_the_examples_that_need_no_robobake(name, workplace):
    lines = run_example(name, workplace, before="import sys; sys.modules['robobake'] = None\n")
    assert len(lines) == (1 if name == "wids" else len(samples(workplace / "shards")))
    assert "role" in lines[-1]


def test_the_examples_of_both_datasets_give_every_sample_in_each_epoch(workplace, monkeypatch, capsys):
    def printed(name):
        exec(EXAMPLES[name], {})
        return capsys.readouterr().out.splitlines()

    monkeypatch.chdir(workplace)
    stored = [str(record["index"]) for record in records(workplace / "shards")]
    batches = [line.split() for line in printed("ShardDataset")]
    epochs = [[index for number, *batch in batches if number == epoch for index in batch] for epoch in "01"]
    epochs.append(" ".join(printed("IndexedDataset")[1:]).split())
    assert [sorted(epoch, key=int) for epoch in epochs] == [stored] * 3
    assert epochs[0] != epochs[1]
    assert sum(int(line.split()[0]) for line in printed("Decoding on a GPU")) == len(stored)


def test_the_lerobot_example_learns(workplace):
    lines = run_example("LeRobot", workplace, before="import torch; torch.manual_seed(0)\n")
    losses = [float(line) for line in lines]
    assert losses[-1] < losses[0] / 2


FIRST_PIPELINE_EXAMPLE = """\
import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from robobake.recipes import load_recipe
from robobake.schemas.settings import Settings
from robobake.transforms.job import Job
from robobake.transforms.pipeline import Encode, GroupByEpisode, LayOut, Publish, Render, Shuffle, WriteShards
from robobake.transforms.source import open_source
from robobake.transforms.storage import open_store

source = open_source("robobake-demo/dataset", Settings(stride=5))
job = Job.create(source, load_recipe("subtask"), open_store("strided"))
with beam.Pipeline(FnApiRunner()) as pipeline:
    planned = pipeline | GroupByEpisode(job, source) | Render(job) | LayOut(job)
    receipts = planned["units"] | Encode(job) | Shuffle() | WriteShards(job)
    (planned["plan"], receipts) | Publish(job, source) | beam.Map(lambda manifest: print(manifest.findings.mix))
"""


def test_the_first_releases_example_of_the_transforms_still_runs(workplace, tmp_path):
    shutil.copytree(workplace / "demo", tmp_path / "robobake-demo")
    ran = subprocess.run([sys.executable, "-c", FIRST_PIPELINE_EXAMPLE], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "high_level_subtask" in ran.stdout
    by_command = build(workplace / "demo/dataset", tmp_path / "out", "--recipe", "subtask", "--stride", "5")
    assert shards(tmp_path / "strided") == shards(by_command)
