"""Videos that are missing, damaged, or out of step with their rows."""

import pytest

from tests.edits import (
    DATA,
    FRONT_VIDEO,
    cut_short,
    edit_column,
    edit_info,
    overwrite_the_middle,
    shift,
    to_v2,
)
from tests.support import (
    FRONT,
    ONE_CAMERA,
    WRIST,
    barcodes,
    build,
    check,
    expected,
    manifest,
    refused,
    rendered,
    samples,
    shards,
)

NAME = "declared_types"
FRAMES = range(179)


def move_row(root, index, seconds):
    edit_column(root / DATA, "timestamp", lambda time, row: time + seconds if row["index"] == index else time)


@pytest.mark.parametrize(
    ("damage", "episode"),
    [
        pytest.param(lambda root: shift(root, 100, [3]), 3, id="offset past the end"),
        pytest.param(cut_short, 3, id="cut"),
        pytest.param(lambda root: move_row(root, 59, 0.1), 0, id="would be the next episode's"),
        pytest.param(lambda root: move_row(root, 70, -0.1), 1, id="would repeat a frame"),
    ],
)
def test_a_missing_frame_is_an_error_that_the_header_shows(damage, episode, copy, out):
    root = copy(NAME)
    damage(root)
    assert f"Episode {episode}, {FRONT}" in refused(root, out)
    assert {problem["episode"] for problem in check(root)["problems"]} == {episode}


def test_episodes_that_a_merge_left_at_the_same_offset_are_an_error(copy, out):
    root = copy(NAME)
    shift(root, -6, [1])
    assert "episode 1 also starts at 0.000 s" in refused(root, out)


def test_damage_that_only_decoding_shows(copy, tmp_path, out):
    root = copy(NAME)
    overwrite_the_middle(root)
    assert check(root)["ok"]
    assert [problem["episode"] for problem in check(root, "--deep")["problems"]] == [1]
    message = refused(root, out)
    assert "Episode 1, frame" in message
    assert FRONT_VIDEO in message
    assert "--skip-bad-episodes" in message

    build(root, out, "--skip-bad-episodes")
    chosen = build(root, tmp_path / "chosen", "--episodes", "0,2:4")
    assert shards(out) == shards(chosen)
    assert [problem["episode"] for problem in manifest(out)["skipped_episodes"]] == [1]
    report = check(root, "--deep", "--skip-bad-episodes", "--recipe", "subtask")
    assert report["samples"] == len(samples(out))


@pytest.mark.parametrize("layout", ["v2.0", "v3.0"])
def test_late_timestamps_need_pairing_by_position(layout, copy, out):
    root = copy(NAME)
    edit_column(root / DATA, "timestamp", lambda time, _: time + 0.1)
    if layout == "v2.0":
        to_v2(root, layout)
    assert "--align-frames position" in refused(root, out)
    build(root, out, *ONE_CAMERA, "--align-frames", "position")
    assert barcodes(out) == list(FRAMES)


def test_pairing_by_position_needs_equal_counts(copy, out):
    root = copy(NAME)
    cut_short(root)
    assert "a frame for each row" in refused(root, out, "--align-frames", "position")


def test_a_camera_without_files_names_the_option(copy, out):
    root = copy(NAME)
    edit_info(root, lambda info: info["features"].update(ghost=info["features"][FRONT]))
    to_v2(root, "v2.1")
    for video in root.glob("videos/*/ghost/*"):
        video.unlink()
    assert f"--cameras {FRONT},{WRIST}" in refused(root, out)
    assert rendered(build(root, out, "--cameras", "front,wrist")) == expected(NAME)
