"""Choosing episodes, cameras and features, and dividing episodes into splits."""

from tests.edits import edit_info
from tests.support import DATASETS, WRIST, build, episodes_in, expected, manifest, refused, rendered, samples

NAME = "annotated_video"


def test_subsets(out):
    chosen = ("--episodes", "1:3,7", "--cameras", "wrist", "--features", "state")
    build(DATASETS / NAME, out, "--recipe", "subtask", "--name", "few", *chosen)
    assert rendered(out) == [record for record in expected(NAME, "subtask") if record["episode_index"] in (1, 2, 7)]
    first = samples(out)[0]
    assert first["__key__"] == "few_1_0"
    assert set(first) == {"__key__", "json", "observation.state.npy", f"{WRIST}.jpg"}


def test_declared_splits_get_their_own_folders(copy, out):
    root = copy("partly_annotated")
    edit_info(root, splits={"train": "0:2", "validation": "2:3", "test": "3:4"})
    assert "--val" in refused(root, out, "--val", "0.2")

    build(root, out)
    assert episodes_in(out, "train") == {0, 1}
    assert episodes_in(out, "validation") == {2}
    assert episodes_in(out, "test") == {3}
    outside = sum(record["episode_index"] > 3 for record in expected("partly_annotated"))
    assert manifest(out)["findings"]["counts"]["left_out"] == {"outside the declared splits": outside}


def test_val_holds_out_whole_episodes_whatever_the_seed(clean):
    one = clean(NAME, "--no-images", "--val", "0.25", "--seed", "1")
    other = clean(NAME, "--no-images", "--val", "0.25", "--seed", "2")
    held_out = episodes_in(one, "val")
    assert len(held_out) == 2
    assert episodes_in(other, "val") == held_out
    assert episodes_in(one, "train") == set(range(8)) - held_out

    tiny_share = clean(NAME, "--no-images", "--val", "0.001")
    assert len(episodes_in(tiny_share, "val")) == 1
