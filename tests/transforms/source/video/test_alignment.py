"""Rows and frames that are not simply one for one at an even rate."""

import pytest

from tests.edits import (
    DATA,
    EPISODES,
    FRONT_VIDEO,
    barcode_video,
    cut_short,
    edit_column,
    edit_table,
    replace_video,
    shift,
    to_v2,
)
from tests.support import FRONT, ONE_CAMERA, barcodes, build, check, manifest, records, refused, shards
from tests.video_edits import (
    LENGTHS,
    STARTS,
    end_clips_at_their_last_frames,
    episode_rows,
    episode_video,
    indices_of,
    timed_video,
    uneven_times,
)

pytestmark = pytest.mark.slow

NAME = "declared_types"
FRAMES = range(179)
ONE_LOST = (*range(60), *range(61, 179))
NEAREST = ("--align-frames", "nearest")


def bad_episodes(root, *options):
    return {problem["episode"] for problem in check(root, *ONE_CAMERA, *options)["problems"]}


def notes_on_spare_frames(report):
    return [note for note in report["notes"] if "more frames" in note]


@pytest.mark.parametrize("align_frames", ["time", "position", "nearest"])
@pytest.mark.parametrize("ends_at_last_frame", [False, True])
def test_a_frame_lost_from_a_shared_video_spoils_all_its_episodes(align_frames, ends_at_last_frame, copy, out):
    root = copy(NAME)
    replace_video(root, ONE_LOST)
    if ends_at_last_frame:
        end_clips_at_their_last_frames(root)
    assert bad_episodes(root, "--align-frames", align_frames) == {0, 1, 2, 3}
    assert "178 frames" in refused(root, out, "--episodes", "1", "--skip-bad-episodes", "--align-frames", align_frames)


def test_a_shared_video_that_shows_where_it_lost_frames_keeps_its_other_episodes(copy, out):
    root = copy(NAME)
    (root / FRONT_VIDEO).write_bytes(timed_video(ONE_LOST, tuple(index / 10 for index in ONE_LOST)))
    assert bad_episodes(root) == bad_episodes(root, *NEAREST) == {1}
    assert barcodes(build(root, out, *ONE_CAMERA, "--skip-bad-episodes")) == [*range(60), *range(91, 179)]
    cut_short(root)
    assert bad_episodes(root) == bad_episodes(root, *NEAREST) == {3}


def test_offsets_that_cannot_all_be_right_spoil_the_episodes_that_they_move(copy):
    root = copy(NAME)
    shift(root, 0.1, [2, 3])
    assert bad_episodes(root) == {2, 3}


@pytest.mark.parametrize("align_frames", ["time", "position", "nearest"])
def test_a_clip_may_end_at_its_last_frame(align_frames, copy, clean, out):
    root = copy(NAME)
    end_clips_at_their_last_frames(root)
    assert shards(build(root, out, *ONE_CAMERA, "--align-frames", align_frames)) == shards(clean(NAME, *ONE_CAMERA))


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_uneven_times_in_a_video_for_each_episode(format, copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    for episode, length in enumerate(LENGTHS):
        times = uneven_times(length, seed=episode)
        episode_video(root, episode).write_bytes(timed_video(indices_of(episode), times, format))
        edit_column(episode_rows(root, episode), "timestamp", lambda _, row, times=times: times[row["frame_index"]])
    assert barcodes(build(root, out, *ONE_CAMERA)) == list(FRAMES)
    assert notes_on_spare_frames(manifest(out)["findings"]) == []


def test_uneven_times_in_a_shared_video(copy, out):
    root = copy(NAME)
    times = uneven_times(180, seed=1)
    (root / FRONT_VIDEO).write_bytes(timed_video(FRAMES, times[:-1]))
    edit_column(root / DATA, "timestamp", lambda _, row: times[row["index"]] - times[STARTS[row["episode_index"]]])
    for edge in ("from", "to"):
        column = f"videos/{FRONT}/{edge}_timestamp"
        edit_column(root / EPISODES, column, lambda _, row, edge=edge: times[row[f"dataset_{edge}_index"]])
    assert barcodes(build(root, out, *ONE_CAMERA)) == list(FRAMES)


def test_a_slower_camera_needs_its_pictures_repeated(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    for episode in range(4):
        episode_video(root, episode).write_bytes(barcode_video(indices_of(episode)[::2], fps=5))
    message = refused(root, out, *ONE_CAMERA)
    assert "has 5 frames a second, and the rows have 10. --align-frames nearest" in message
    build(root, out, *ONE_CAMERA, *NEAREST)
    assert barcodes(out) == [record["index"] - record["frame_index"] % 2 for record in records(out)]
    assert notes_on_spare_frames(manifest(out)["findings"]) == []

    episode_video(root, 0).write_bytes(barcode_video(range(0, 50, 2), fps=5))
    assert bad_episodes(root, *NEAREST) == {0}


def test_a_slower_camera_never_lends_a_picture_of_another_episode(copy, out):
    root = copy(NAME)
    replace_video(root, FRAMES[::2], fps=5)
    shown = barcodes(build(root, out, *ONE_CAMERA, *NEAREST))
    assert shown[89:94] == [88, 90, 92, 92, 92]  # episode 2 starts at 91


def test_a_video_that_only_claims_to_be_slower_is_paired_by_position(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    episode_video(root, 1).write_bytes(barcode_video(indices_of(1), fps=5))
    assert "--align-frames position" in refused(root, out, *ONE_CAMERA, *NEAREST)
    assert barcodes(build(root, out, *ONE_CAMERA, "--align-frames", "position")) == list(FRAMES)


def test_more_frames_than_rows_get_a_note(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    assert notes_on_spare_frames(check(root)) == []
    edit_table(episode_rows(root, 2), lambda table: table.slice(0, 31))
    table = root / "meta/episodes.jsonl"
    table.write_text(table.read_text().replace('"length": 32', '"length": 31'))
    (note,) = notes_on_spare_frames(manifest(build(root, out))["findings"])
    assert note.startswith("1 ")
    assert note.endswith("episode 2.")


def test_spare_frames_in_a_shared_video_get_a_note_but_a_faster_camera_does_not(copy):
    root = copy(NAME)
    replace_video(root, range(200))
    assert notes_on_spare_frames(check(root))[0].startswith("4 ")
    replace_video(root, range(3 * 179), fps=30)
    assert notes_on_spare_frames(check(root)) == []


def test_clips_that_overlap_spoil_a_video_whose_frames_cannot_be_counted_out(copy):
    root = copy(NAME)
    replace_video(root, FRAMES[::2], fps=5)
    shift(root, -0.1, [1, 2, 3])
    assert bad_episodes(root, *NEAREST) == {0, 1, 2, 3}


def test_a_gap_in_a_shared_video_does_not_hide_wrong_offsets(copy):
    root = copy(NAME)
    (root / FRONT_VIDEO).write_bytes(timed_video(ONE_LOST, tuple(index / 10 for index in ONE_LOST)))
    shift(root, -0.1, [2, 3])
    end_clips_at_their_last_frames(root)
    assert bad_episodes(root) == {1, 2, 3}
