"""Depth maps become 16-bit PNGs in millimetres."""

import av
import numpy as np
import pytest

from tests.edits import DATA, FRONT_VIDEO, edit_column, edit_feature, picture_bytes, write_video
from tests.support import FRONT, ONE_CAMERA, build, pixels, samples


def bands(*values):
    """A 128 × 96 picture with an upright band of each value."""
    row = np.repeat(values, 128 // len(values))
    return np.tile(row, (96, 1)).astype(np.uint16)


def first_depth_map(root, out, *options):
    first = samples(build(root, out, "--episodes", "0", *options))[0]
    return pixels(first[f"{FRONT}.png"])


@pytest.mark.parametrize(
    ("info", "store"),
    [
        ({"is_depth_map": True, "depth_unit": "mm"}, lambda depth: picture_bytes(depth, "TIFF")),
        ({"is_depth_map": True, "depth_unit": "m"}, lambda depth: picture_bytes((depth / 1000).astype("f4"), "TIFF")),
        (None, picture_bytes),
    ],
    ids=["millimetres", "metres", "unmarked"],
)
def test_stored_depth_becomes_a_png_in_millimetres(info, store, copy, tmp_path):
    root = copy("embedded_images")
    depth = bands(300, 40_000)
    data = store(depth)
    edit_column(root / DATA, FRONT, lambda *_: data)
    edit_feature(root, FRONT, shape=[96, 128, 1], info=info)

    assert np.array_equal(first_depth_map(root, tmp_path / "whole"), depth)
    small = first_depth_map(root, tmp_path / "small", "--size", "33x20")
    assert small.shape == (20, 33)
    assert set(small.flat) == {300, 40_000}


def test_depth_video_is_dequantised(copy, out):
    root = copy("declared_types")
    codes = bands(0, 819, 2048, 4095)
    frames = [av.VideoFrame.from_ndarray(codes, "gray12le") for _ in range(60)]
    lossless = {"codec": "libx265", "pix_fmt": "gray12le", "x265-params": "lossless=1:log-level=none"}
    write_video(root / FRONT_VIDEO, frames, **lossless)
    info = {"is_depth_map": True, "video.depth_min": 1, "video.depth_max": 32, "video.shift": 0, "video.use_log": True}
    edit_feature(root, FRONT, shape=[96, 128, 1], info=info)

    depth = first_depth_map(root, out, *ONE_CAMERA)
    assert depth[0, ::32].tolist() == [1000, 2000, round(1000 * 32 ** (2048 / 4095)), 32000]
