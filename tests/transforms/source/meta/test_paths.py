"""Path templates with other fields, and files whose names disagree with their rows."""

import shutil

import pytest

from tests.edits import EPISODES, FRONT_VIDEO, edit_info, edit_table, to_v2
from tests.support import FRONT, ONE_CAMERA, WRIST, barcodes, build, check, refused, shards
from tests.video_edits import episode_rows, swap_episode_files

NAME = "declared_types"
OTHER_FIELDS = "chunk-{episode_chunk:03d}/file-{episode_file:03d}"


def use_other_fields(root):
    edit_info(root, data_path=f"data/{OTHER_FIELDS}.parquet", video_path=f"videos/{{video_key}}/{OTHER_FIELDS}.mp4")


def drop_file_numbers(root):
    def is_file_number(name):
        return name.endswith(("chunk_index", "file_index"))

    edit_table(root / EPISODES, lambda table: table.drop_columns(list(filter(is_file_number, table.schema.names))))


@pytest.mark.parametrize("has_other_fields", [True, False])
def test_a_field_without_a_value_may_stand_for_the_only_file(has_other_fields, copy, clean, out):
    root = copy(NAME)
    drop_file_numbers(root)
    if has_other_fields:
        use_other_fields(root)
    assert shards(build(root, out)) == shards(clean(NAME))
    shutil.copy(root / FRONT_VIDEO, root / FRONT_VIDEO.replace("file-000", "file-001"))
    assert "file-001.mp4" in check(root)["problems"][0]["message"]


def test_other_names_for_the_numbers_in_the_episode_table(copy, out):
    root = copy("annotated_video")
    use_other_fields(root)
    assert barcodes(build(root, out, *ONE_CAMERA)) == list(range(576))


@pytest.mark.parametrize("has_file_numbers", [True, False])
def test_the_only_file_that_was_downloaded_is_not_taken_for_the_others(has_file_numbers, copy, out):
    root = copy("annotated_video")
    edit_info(root, video_path="videos/{video_key}/chunk-000/file-{number:03d}.mp4")
    if not has_file_numbers:
        drop_file_numbers(root)
    for video in root.glob("videos/*/*/file-00[1-9].mp4"):
        video.unlink()
    assert "video_path" in refused(root, out, "--skip-bad-episodes")


def test_another_name_for_the_camera(copy, clean, tmp_path, out):
    root = copy(NAME)
    edit_info(root, video_path="videos/{camera_key}/chunk-000/file-000.mp4")
    assert shards(build(root, tmp_path / "named")) == shards(clean(NAME))
    edit_info(root, video_path="videos/{view}/chunk-000/file-000.mp4")
    shutil.rmtree(root / "videos" / WRIST)
    assert "video_path" in refused(root, out)


def test_an_unknown_folder_beside_the_episode_number(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    edit_info(root, data_path="data/{session}/episode_{episode_index:06d}.parquet")
    edit_info(root, video_path="videos/{session}/{video_key}/episode_{episode_index:06d}.mp4")
    assert barcodes(build(root, out, *ONE_CAMERA, "--episodes", "1:4")) == list(range(60, 179))


def test_files_whose_names_and_rows_disagree(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    swap_episode_files(root, 1, 2)
    message = refused(root, out)
    assert "episode_000002.parquet" in message
    assert "disagree" in message
    assert "disagree" in refused(root, out, "--episodes", "1")
    assert [problem["episode"] for problem in check(root, "--cameras", FRONT)["problems"]] == [1, 2]
    assert barcodes(build(root, out, *ONE_CAMERA, "--skip-bad-episodes")) == [*range(60), *range(123, 179)]


def test_a_misnamed_file_spoils_only_the_episodes_that_it_concerns(copy, out):
    root = copy(NAME)
    to_v2(root, "v2.1")
    episode_rows(root, 3).replace(episode_rows(root, 2))
    kinds = [(problem["episode"], problem["kind"]) for problem in check(root)["problems"]]
    assert kinds == [(2, "misnamed file"), (3, "misnamed file")]
    assert barcodes(build(root, out, *ONE_CAMERA, "--episodes", "0:2")) == list(range(91))
