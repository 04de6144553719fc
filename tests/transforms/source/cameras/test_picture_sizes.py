"""A camera's pictures reach the shards in one size."""

import pytest
from PIL import ExifTags, Image

from robobake.schemas.findings import Counts
from robobake.transforms.source.cameras.picture_checks import size_problems
from tests.edits import DATA, FRONT_VIDEO, edit_column, picture_bytes, to_v2
from tests.support import FRONT, ONE_CAMERA, barcodes, build, check, draw_barcode, pixels, refused, samples
from tests.video_edits import change_size_midway, drawn_video, episode_video, indices_of, with_rotation


def problems_with_sizes(root, *options):
    sizes = check(root, *ONE_CAMERA, *options)["picture_sizes"]
    return [problem.message for problem in size_problems(Counts(picture_sizes=sizes))]


def assert_one_size_builds_it(root, out, frames):
    assert problems_with_sizes(root, "--size", "128x96") == []
    build(root, out, *ONE_CAMERA, "--size", "128x96")
    assert barcodes(out) == list(range(frames))
    assert {pixels(sample[f"{FRONT}.jpg"]).shape for sample in samples(out)} == {(96, 128, 3)}


def test_videos_of_two_sizes(copy, out):
    root = copy("declared_types")
    to_v2(root, "v2.1")
    episode_video(root, 2).write_bytes(drawn_video(indices_of(2), size=(256, 192)))
    (message,) = problems_with_sizes(root)
    assert "128x96 in 3, 256x192 in 1" in message
    assert "--size 128x96" in message
    assert problems_with_sizes(root, "--max-side", "64") == []
    assert_one_size_builds_it(root, out, 179)


def test_a_video_counts_at_its_upright_size(copy):
    root = copy("declared_types")
    (root / FRONT_VIDEO).write_bytes(with_rotation(drawn_video(range(179), turns=1), 90))
    assert check(root, *ONE_CAMERA)["picture_sizes"] == {f"{FRONT} 128x96": 4}


def test_one_stored_picture_of_another_size(copy, out):
    root = copy("embedded_images")
    large = {"bytes": picture_bytes(draw_barcode(7, (160, 120)))}
    edit_column(root / DATA, FRONT, lambda picture, row: large if row["index"] == 7 else picture)
    (message,) = problems_with_sizes(root)
    assert "128x96 in 3, 160x120 in 1" in message
    assert_one_size_builds_it(root, out, 101)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_stored_picture_counts_at_its_upright_size(format, copy, out):
    root = copy("embedded_images")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = picture_bytes(draw_barcode(7), format, exif=exif)
    edit_column(root / DATA, FRONT, lambda *_: sideways)
    assert check(root, *ONE_CAMERA)["picture_sizes"] == {f"{FRONT} 96x128": 3}
    assert pixels(samples(build(root, out, *ONE_CAMERA, "--episodes", "0"))[0][f"{FRONT}.jpg"]).shape == (128, 96, 3)


def test_a_size_that_changes_inside_a_video(copy, out):
    root = copy("declared_types")
    change_size_midway(root / FRONT_VIDEO, range(179))
    assert "--size 128x96" in check(root, *ONE_CAMERA, "--deep")["problems"][0]["message"]
    assert "--size 128x96" in refused(root, out, *ONE_CAMERA, "--skip-bad-episodes")
    assert_one_size_builds_it(root, out, 179)
