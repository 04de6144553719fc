"""`meta/` describes a build or a mixture to LeRobot, and is kept true."""

import json
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

from robobake.transforms.output import lerobot_episodes
from tests.jobs.mixtures.pair import PAIR, write_mixture
from tests.support import DATASETS, ROOT, build, files, manifest, records, refused, run
from tests.takes import Takes, succeeded
from tests.watching import verify

pytestmark = pytest.mark.usefixtures("inline")

EPISODES = "meta/episodes/chunk-000/file-000.parquet"
FILES = ["meta/info.json", "meta/stats.json", "meta/tasks.parquet", EPISODES, "meta/robobake.json"]
LEROBOTS_COLUMNS = ["episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index"]


def episodes(root, columns=None):
    return pq.read_table(root / EPISODES, columns=columns).to_pylist()


def info(root):
    return json.loads((root / "meta/info.json").read_text())


def lengths_by_dataset(out):
    lengths = Counter()
    for row in episodes(out):
        lengths[row["dataset"]] += row["length"]
    return lengths


@pytest.fixture
def mix(tmp_path, out):
    def build_with(text=PAIR):
        succeeded(run("build", write_mixture(tmp_path, text), out))
        return out

    return build_with


def test_a_whole_build_has_the_episodes_and_tasks_of_its_source(clean):
    source = DATASETS / "partly_annotated"
    out = clean("partly_annotated", "--render-unannotated")
    assert episodes(out, LEROBOTS_COLUMNS) == episodes(source, LEROBOTS_COLUMNS)
    assert pq.read_table(out / "meta/tasks.parquet").to_pylist() == pq.read_table(source / FILES[2]).to_pylist()
    for key in ("fps", "total_episodes", "total_frames", "total_tasks", "robot_type"):
        assert info(out)[key] == info(source)[key]
    assert info(out)["features"]["action"] == info(source)["features"]["action"]


def test_a_thinned_build_is_numbered_densely_and_its_episodes_keep_their_numbers(out):
    build(DATASETS / "edge_cases", out, "--episodes", "1,3", "--stride", "7")
    samples = Counter(record["episode_index"] for record in records(out))
    spans = [(row["dataset_from_index"], row["dataset_to_index"]) for row in episodes(out)]
    assert spans == [(0, 0), (0, samples[1]), (samples[1], samples[1]), (samples[1], samples.total())]


def test_episodes_with_very_high_numbers_are_numbered_anew(out, monkeypatch):
    monkeypatch.setattr(lerobot_episodes, "_MOST_ROWS", 3)
    build(DATASETS / "edge_cases", out, "--episodes", "1,3")
    assert [(row["episode_index"], row["source_episode_index"]) for row in episodes(out)] == [(0, 1), (1, 3)]


def test_an_update_lists_the_new_episodes(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 3)
    dataset.build(out)
    dataset.remove(2)
    dataset.update(out)
    assert info(out)["total_episodes"] == len(episodes(out)) == 2
    assert info(out)["total_frames"] == len(records(out))


@pytest.mark.parametrize("path", FILES)
def test_a_damaged_file_is_named_by_verify_and_mended(path, clean, out):
    sound = clean("edge_cases")
    shutil.copytree(sound, out)
    (out / path).write_bytes((sound / path).read_bytes()[:-9])
    assert verify(out).out == f"{path} is missing or damaged.\n"
    build(DATASETS / "edge_cases", out)
    assert files(out / "meta") == files(sound / "meta")


def test_a_build_is_not_taken_for_a_dataset(clean, tmp_path, out):
    assert "is a build, and not a dataset" in refused(clean("edge_cases"), out)
    shutil.copytree(clean("edge_cases"), tmp_path / "data/built")
    shutil.copytree(DATASETS / "edge_cases", tmp_path / "data/recorded")
    (tmp_path / "mixture.yaml").write_text("datasets:\n  all: {path: data/*}\n")
    succeeded(run("build", tmp_path / "mixture.yaml", out))
    assert [dataset["name"] for dataset in manifest(out)["datasets"]] == ["all-recorded"]


def test_a_users_own_meta_in_a_version_1_build_is_not_written_over(out):
    source = DATASETS / "declared_types"
    shutil.copytree(ROOT / "tests/formats/1", out)
    shutil.copytree(source / "meta", out / "meta")
    assert "meta/info.json is not part of the build" in run("update", source, out).err
    assert files(out / "meta") == files(source / "meta")


def test_a_mixtures_shares_are_repeats_of_whole_episodes(mix):
    out = mix()
    assert lengths_by_dataset(out) == {"filmed": 179, "stills": 3 * 179}
    rows = episodes(out)
    assert [row["length"] for row in rows[:7]] == [60, 31, 32, 56, 38, 24, 39]
    repeats = Counter(row["repeat_of"] for row in rows[7:])
    assert repeats.keys() == {4, 5, 6}
    assert set(repeats.values()) <= {4, 5}
    assert all(row["length"] == rows[row["repeat_of"]]["length"] for row in rows[7:-1])
    assert json.loads((out / "meta/stats.json").read_text()) == manifest(out)["stats"]


def test_an_extreme_weight_keeps_its_share_in_a_table_of_bounded_size(mix, monkeypatch):
    monkeypatch.setattr(lerobot_episodes, "_MOST_ROWS", 100)
    out = mix(PAIR.replace("weight: 3", "weight: 99"))
    lengths = lengths_by_dataset(out)
    assert len(episodes(out)) < 110
    assert lengths["stills"] / lengths["filmed"] == pytest.approx(99, rel=0.02)


def test_a_mixtures_meta_is_verified_and_mended(mix):
    out = mix()
    sound = files(out / "meta")
    (out / EPISODES).unlink()
    assert verify(out).out == f"{EPISODES} is missing or damaged.\n"
    assert files(mix() / "meta") == sound
