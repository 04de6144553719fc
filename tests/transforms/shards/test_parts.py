"""Builds of many parts and many render batches, and the files that describe each part and shard."""

import io
import json
import tarfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash

from robobake.jobs.build import build
from robobake.schemas.settings import Settings
from robobake.transforms.render.batches import render_batch
from robobake.transforms.render.statistics import Distribution, RunningDistribution
from tests.edits import DATA, edit_table
from tests.inline import RepeatingRunner
from tests.support import FRONT, manifest, read_shard
from tests.takes import RECIPE, Takes, published, seen

OPTIONS = ("--part-samples", "10", "--shards", "7", "--stride", "2", "--window", "front=-1:1")
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def in_small_row_groups(dataset):
    edit_table(dataset.root / DATA, lambda table: table, row_group_size=5)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    dataset = Takes(tmp_path_factory.mktemp("parts") / "takes", 4, joined=True)
    dataset.append(4, frames=7)
    dataset.append(4, frames=9)
    in_small_row_groups(dataset)
    return dataset


@pytest.fixture(scope="module")
def built(dataset):
    dataset.build(dataset.root.parent / "out", *OPTIONS)
    return dataset.root.parent / "out"


def hash63(data):
    return xxhash.xxh3_64_intdigest(data) >> 1


def test_many_batches_and_parts_hold_every_sample_once(dataset, out):
    runner = RepeatingRunner()
    build(dataset.root, out, RECIPE, Settings(part_samples=10), runner=runner)
    assert sum(step is render_batch for step, _, _ in runner.tasks) >= 5
    assert len(manifest(out)["parts"]) >= 5
    assert seen(out) == dataset.expected()


def test_beam_builds_and_updates_many_parts_as_the_steps_alone_do(tmp_path, request):
    dataset = Takes(tmp_path / "takes", 8, joined=True)
    dataset.edit(5, is_damaged=True)
    in_small_row_groups(dataset)
    options = ("--part-samples", "8", "--val", "0.3", "--skip-bad-episodes")
    dataset.build(tmp_path / "inline", *options)
    request.getfixturevalue("with_beam")
    dataset.build(tmp_path / "beam", *options)
    assert published(tmp_path / "beam") == published(tmp_path / "inline")
    dataset.remove(6)
    dataset.append(3)
    assert "reused, 12 encoded" in dataset.update(tmp_path / "beam")
    assert seen(tmp_path / "beam") == dataset.expected()


def test_a_part_has_whole_episodes_in_shards_of_its_own(built):
    document = manifest(built)
    shards = document["splits"]["train"]["shards"]
    assert len(document["parts"]) >= 3
    assert sorted(number for part in document["parts"] for number in part["shards"]) == list(range(7))
    assert sorted(episode for part in document["parts"] for episode in part["episodes"]) == list(range(12))
    for part in document["parts"]:
        held = [read_shard(built / shards[number]["path"]) for number in part["shards"]]
        assert {sample["json"]["episode_index"] for shard in held for sample in shard} == set(part["episodes"])
        assert sum(map(len, held)) == part["samples"] >= 10
        assert max(map(len, held)) - min(map(len, held)) <= 1


def test_a_table_gives_each_samples_place_and_pictures(built):
    for shard in manifest(built)["splits"]["train"]["shards"]:
        path = built / shard["path"]
        data = path.read_bytes()
        table = np.load(f"{path}.npy")
        for entry, sample in zip(table, read_shard(path), strict=True):
            stored = data[entry["offset"] : entry["offset"] + entry["size"]]
            with tarfile.open(fileobj=io.BytesIO(stored)) as tar:
                assert tar.getnames() == [f"{sample['__key__']}.{name}" for name in sample if name != "__key__"]
            assert entry["checksum"] == hash63(stored)
            assert entry["episode"] == sample["json"]["episode_index"]
            assert entry["frame"] == sample["json"]["frame_index"]
            assert entry["pictures"]["row"].tolist() == [max(entry["frame"] - 1, 0), entry["frame"]]
            pictures = [sample[name] for name in sample if name.startswith(FRONT) and name.endswith(".jpg")]
            for place, picture in zip(entry["pictures"], pictures, strict=True):
                assert data[place["offset"] : place["offset"] + place["size"]] == picture
                assert place["checksum"] == hash63(picture)


def test_the_columns_hold_every_frame_in_order_samples_or_not(built, dataset):
    rows = pq.read_table(dataset.root / DATA).to_pylist()
    for part in manifest(built)["parts"]:
        columns = np.load(built / part["files"]["columns"]["path"])
        wanted = [row for row in rows if row["episode_index"] in part["episodes"]]
        assert len(wanted) > part["samples"]
        for name in ("index", "episode_index", "frame_index", "timestamp"):
            assert columns[name].tolist() == [row[name] for row in wanted]
        assert columns["action.npy"].tolist() == [row["action"] for row in wanted]


def test_the_parts_counts_add_up_to_the_manifests(built):
    document = manifest(built)
    total = document["findings"]["counts"]
    counts = [json.loads((built / part["files"]["record"]["path"]).read_text())["counts"] for part in document["parts"]]
    assert (total["episodes"], total["frames"], total["samples"]) == (12, 80, 44)
    for name in ("episodes", "frames", "samples"):
        assert sum(count[name] for count in counts) == total[name]
    for name in ("branches", "left_out"):
        assert {key: sum(count[name].get(key, 0) for count in counts) for key in total[name]} == total[name]


def test_the_merged_statistics_of_a_small_build_are_exact(built, dataset):
    actions = np.array([sample.action for sample in dataset.expected()])
    statistics = manifest(built)["stats"]["action"]
    wanted = {name: getattr(actions, name)(axis=0) for name in ("min", "max", "mean", "std")}
    wanted |= {name: np.quantile(actions, level, axis=0) for name, level in QUANTILES.items()}
    assert statistics["count"] == [len(actions)]
    for name, values in wanted.items():
        np.testing.assert_allclose(statistics[name], values, rtol=1e-9, err_msg=name)


def test_the_merged_statistics_of_a_large_build_are_close():
    generator = np.random.default_rng(0)
    parts = [
        generator.normal([1e6, number], [1, 1 + number % 5], (generator.integers(10, 6000), 2)) for number in range(100)
    ]
    running = RunningDistribution()
    for values in parts:
        running.add(Distribution.of(values))
    statistics = running.total().in_lerobots_form()
    values = np.concatenate(parts)
    assert statistics["count"] == [len(values)]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(statistics[name], getattr(values, name)(axis=0), rtol=1e-9, err_msg=name)
    for name, level in QUANTILES.items():
        np.testing.assert_allclose((values < statistics[name]).mean(axis=0), level, atol=0.002, err_msg=name)
