"""`robobake update`: what it writes, what it leaves alone, and what it refuses."""

import shutil

import pytest

from tests.edits import DATA, edit_column
from tests.support import bound, manifest, records, run
from tests.takes import PAIRS, SINGLES, STATE, Takes, published, seen, stamps, takes_in, touched
from tests.watching import decoding, verify

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 6)


def shards_holding(out, episodes):
    """The paths of the shards of the parts that have any of these episodes."""
    parts = [part for part in manifest(out)["parts"] if set(part["episodes"]) & set(episodes)]
    return {f"{part['split']}/shard-{number:06d}.tar" for part in parts for number in part["shards"]}


def tars(paths):
    return {path for path in paths if path.endswith(".tar")}


def assert_is_whole(out, dataset):
    assert seen(out) == dataset.expected()
    assert verify(out).status == 0


@pytest.mark.parametrize("joined", [False, True])
def test_added_episodes_become_new_parts_and_only_they_are_decoded(joined, tmp_path, out):
    dataset = Takes(tmp_path / "takes", 4, joined)
    dataset.build(out, *PAIRS)
    before = {path: stamp for path, stamp in stamps(out).items() if path.startswith(("train/", "parts/"))}
    dataset.append(4)
    with decoding() as decoded:
        printed = dataset.update(out)
    assert "4 episodes added (4:8)" in printed
    assert "2 shards written, in 2 of 4 parts" in printed
    assert sorted(decoded) == [index for take in dataset.takes[4:] for index in take.barcodes]
    assert before.items() < stamps(out).items()
    assert_is_whole(out, dataset)


def test_an_update_with_nothing_to_do_touches_nothing(dataset, out):
    dataset.build(out, *PAIRS)
    before = stamps(out)
    assert "is up to date" in dataset.update(out)
    assert touched(out, before) == set()


@pytest.mark.parametrize("change", [{"subtask": "grasp"}, {"gain": 2.0}, {"filmed": 1}], ids=str)
def test_an_edit_rewrites_its_own_part_and_decodes_only_new_footage(change, dataset, out):
    dataset.build(out, *PAIRS)
    before = stamps(out)
    dataset.edit(3, **change)
    with decoding() as decoded:
        assert "1 episode changed (3)." in dataset.update(out)
    assert decoded == (list(dataset.takes[3].barcodes) if "filmed" in change else [])
    assert tars(touched(out, before)) == shards_holding(out, [3])
    assert_is_whole(out, dataset)


@pytest.mark.parametrize("joined", [False, True])
def test_a_removal_rewrites_the_parts_of_the_episodes_that_it_renumbers(joined, tmp_path, out):
    dataset = Takes(tmp_path / "takes", 6, joined)
    dataset.build(out, *SINGLES)
    before = stamps(out)
    kept = shards_holding(out, [0, 1, 2])
    dataset.remove(3)
    with decoding() as decoded:
        dataset.update(out)
    assert decoded == []
    assert {before[path] for path in kept} <= set(stamps(out).values())
    assert_is_whole(out, dataset)


def test_when_a_whole_part_goes_the_last_shard_takes_its_number(dataset, out):
    dataset.build(out, *SINGLES)
    before = stamps(out)
    [gap] = shards_holding(out, [5])
    last = "train/shard-000005.tar"
    assert gap != last
    dataset.remove(5)
    assert "0 shards written" in dataset.update(out)
    assert tars(stamps(out)) == {f"train/shard-{number:06d}.tar" for number in range(5)}
    assert tars(touched(out, before)) == {gap, last}
    assert stamps(out)[gap] == before[last]
    assert len(list(out.glob("parts/*"))) == 3 * 5
    assert_is_whole(out, dataset)


def test_a_part_that_shrinks_below_its_count_of_shards_leaves_no_gap(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 3)
    dataset.build(out, *SINGLES, "--shards", "9", "--no-shuffle")
    dataset.edit(0, frames=2)
    dataset.update(out)
    assert tars(stamps(out)) == {f"train/shard-{number:06d}.tar" for number in range(8)}
    assert_is_whole(out, dataset)


def test_another_recipe_decodes_nothing_and_later_updates_keep_to_it(dataset, out, recipe, tmp_path):
    dataset.build(out, *PAIRS)
    options = recipe(bound("active_at(t, style=subtask)").replace("${x}", "Now ${x}"))
    with decoding() as decoded:
        assert "No episode was added, changed or removed" in dataset.update(out, *options)
    assert decoded == []
    dataset.build(tmp_path / "fresh", *PAIRS, *options)
    assert published(out) == published(tmp_path / "fresh")

    dataset.append()
    dataset.update(out)
    assert [sample.subtask for sample in seen(out)] == ["Now reach"] * 28


def test_overwrite_after_updates_gives_the_files_of_a_fresh_build(dataset, out, tmp_path):
    options = (*PAIRS, "--val", "0.3")
    dataset.build(out, *options)
    dataset.append(3)
    dataset.update(out)
    dataset.remove(1)
    dataset.update(out)
    dataset.build(tmp_path / "fresh", *options)
    assert published(out) != published(tmp_path / "fresh")
    with decoding() as decoded:
        dataset.build(out, *options, "--overwrite")
    assert decoded == []
    assert published(out) == published(tmp_path / "fresh")


def test_the_builds_own_command_accepts_the_updated_build(dataset, out):
    dataset.build(out, *PAIRS)
    dataset.append()
    dataset.update(out)
    (dataset.root / DATA).touch()
    before = stamps(out)
    assert "already built" in dataset.build(out, *PAIRS)
    assert touched(out, before) <= {STATE}


def test_an_episode_that_was_held_out_to_fill_the_side_stays_there(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 2)
    dataset.build(out, "--val", "0.1")
    [held_out] = takes_in(out, "val")
    dataset.append(10)
    dataset.update(out)
    dataset.build(tmp_path / "fresh", "--val", "0.1")
    assert held_out not in takes_in(tmp_path / "fresh", "val")
    assert takes_in(out, "val") == takes_in(tmp_path / "fresh", "val") | {held_out}


def rescale_actions(dataset, out):
    dataset.takes = [take._replace(gain=2.0) for take in dataset.takes]


def lose_the_records(dataset, out):
    for path in out.glob("parts/*.json"):
        path.unlink()


def make_the_actions_alike(dataset):
    edit_column(dataset.root / DATA, "action", lambda action, row: [0.0, 0.0])


@pytest.mark.parametrize("meanwhile", [lambda dataset, out: None, rescale_actions, lose_the_records])
def test_no_episode_changes_sides_when_episodes_are_numbered_anew(meanwhile, dataset, out):
    dataset.build(out, *PAIRS, "--val", "0.3")
    sides = {split: takes_in(out, split) - {0} for split in ("train", "val")}
    meanwhile(dataset, out)
    dataset.remove(0)
    dataset.update(out)
    assert {split: takes_in(out, split) for split in sides} == sides
    assert_is_whole(out, dataset)


def test_nor_does_one_that_only_its_pictures_tell_from_the_others(dataset, out):
    make_the_actions_alike(dataset)
    dataset.build(out, "--val", "0.3")
    held_out = takes_in(out, "val") - {0}
    dataset.remove(0)
    make_the_actions_alike(dataset)
    dataset.update(out)
    assert takes_in(out, "val") == held_out


def test_nor_one_of_a_build_without_pictures(dataset, out):
    dataset.build(out, "--val", "0.3", "--no-images")
    held_out = {record["episode_index"] - 1 for record in records(out, "val")}
    dataset.remove(0)
    dataset.update(out)
    assert {record["episode_index"] for record in records(out, "val")} == held_out


def test_a_side_that_loses_its_last_episode_goes_with_its_files(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 3)
    dataset.build(out, "--val", "0.1")
    dataset.remove(*takes_in(out, "val"))
    assert "One side of --val has no episode left" in dataset.update(out)
    assert [path for path in stamps(out) if "val" in path] == []
    assert_is_whole(out, dataset)


def test_an_update_needs_a_build(dataset, out):
    ran = run("update", dataset.root, out)
    assert ran.status == 1
    assert "`robobake build` makes one" in ran.err
    assert not out.exists()


def test_another_dataset_is_refused_but_a_moved_one_is_not(dataset, out, tmp_path):
    dataset.build(out)
    other = Takes(tmp_path / "other", 8)
    other.remove(*range(6))
    before = published(out)
    assert "seems to be another dataset" in run("update", other.root, out).err
    assert published(out) == before
    assert "is up to date" in run("update", shutil.move(dataset.root, tmp_path / "moved"), out).out


def test_an_episode_whose_video_is_away_is_not_dropped(dataset, out):
    dataset.build(out, "--skip-bad-episodes")
    before = published(out)
    dataset.video(2).unlink()
    ran = run("update", dataset.root, out)
    assert ran.status == 1
    assert "may only be away for a moment" in ran.err
    assert published(out) == before
