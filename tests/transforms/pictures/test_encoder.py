"""The colours, size and quality of the pictures that a build writes."""

import numpy as np
import pytest

from tests.edits import DATA, FRONT_VIDEO, edit_column, list_only_the_first_episode, picture_bytes, tagged_video
from tests.support import FRONT, ONE_CAMERA, PATCHES, barcode, build, manifest, pixels, samples, shards, total_size

NAME = "declared_types"


@pytest.mark.parametrize("options", [(), ("--size", "64x48"), ("--image-format", "png")], ids=["jpg", "resized", "png"])
@pytest.mark.parametrize(
    ("pix_fmt", "matrix", "full", "size"),
    [
        ("yuv420p", "bt601", False, (128, 96)),
        ("yuv420p", "bt601", True, (128, 96)),
        ("yuv420p", "bt709", False, (256, 64)),
        ("yuv420p", "bt709", True, (128, 96)),
        ("yuv444p", "bt709", False, (131, 97)),
        ("yuv420p10le", "bt709", False, (128, 96)),
    ],
)
def test_colours_follow_the_videos_tags(pix_fmt, matrix, full, size, options, copy, out):
    root = copy(NAME)
    (root / FRONT_VIDEO).write_bytes(tagged_video(range(60), pix_fmt, matrix, full, size, crf=8))
    list_only_the_first_episode(root)
    build(root, out, *ONE_CAMERA, "--episodes", "0", *options)

    extension = "png" if "png" in options else "jpg"
    picture = pixels(samples(out)[5][f"{FRONT}.{extension}"])
    height, width = picture.shape[:2]
    assert (width, height) == ((64, 48) if "--size" in options else size)
    assert manifest(out)["features"][FRONT]["shape"] == [height, width, 3]
    patch_centres = picture[height * 3 // 4, np.arange(1, 8, 2) * width // 8]
    assert abs(patch_centres.astype(int) - PATCHES).max() <= 4
    assert barcode(picture) == 5


def test_shrinking_keeps_proportions_and_does_not_alias(copy, out):
    root = copy("embedded_images")
    black_and_white = np.array([[0], [255]], np.uint8)
    stripes = picture_bytes(np.tile(black_and_white, (96, 64, 3)))
    edit_column(root / DATA, FRONT, lambda *_: stripes)
    build(root, out, *ONE_CAMERA, "--episodes", "0", "--max-side", "32")

    picture = pixels(samples(out)[0][f"{FRONT}.jpg"])
    assert picture.shape == (24, 32, 3)
    assert abs(picture.astype(int) - 128).max() < 6


def test_lower_quality_is_smaller(clean):
    lower = shards(clean(NAME, *ONE_CAMERA, "--quality", "30"))
    default = shards(clean(NAME, *ONE_CAMERA))
    assert total_size(lower) < total_size(default)
