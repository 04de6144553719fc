"""Depth maps become 16-bit PNGs in millimetres."""

import json
import re

import av
import numpy as np
import pytest

from tests.edits import (
    DATA,
    FRONT_VIDEO,
    edit_column,
    edit_feature,
    list_only_the_first_episode,
    picture_bytes,
    write_video,
)
from tests.support import FRONT, ONE_CAMERA, WRIST, build, check, manifest, pixels, refused, samples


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
    list_only_the_first_episode(root)
    info = {"is_depth_map": True, "video.depth_min": 1, "video.depth_max": 32, "video.shift": 0, "video.use_log": True}
    edit_feature(root, FRONT, shape=[96, 128, 1], info=info)

    depth = first_depth_map(root, out, *ONE_CAMERA)
    assert depth[0, ::32].tolist() == [1000, 2000, round(1000 * 32 ** (2048 / 4095)), 32000]


def with_statistics(root, value):
    """State that every depth of the front camera is this."""
    path = root / "meta/stats.json"
    measures = {name: [[[value]]] for name in ("min", "max", "mean")}
    path.write_text(json.dumps(json.loads(path.read_text()) | {FRONT: measures}))


def with_depth_video(root, value, codec, pix_fmt, **options):
    """Every pixel is one 16-bit value, and nothing is declared but that it is depth."""
    frames = [av.VideoFrame.from_ndarray(bands(value), "gray16le") for _ in range(60)]
    list_only_the_first_episode(root)
    write_video(root / FRONT_VIDEO, frames, codec=codec, pix_fmt=pix_fmt, **options)
    edit_feature(root, FRONT, info={"is_depth_map": True})


@pytest.mark.parametrize("shape", [[96, 128, 1], [96, 128, 3]])
@pytest.mark.parametrize("recorded", [2.5, 2500.0], ids=["metres", "millimetres"])
def test_float_depth_without_a_unit_has_one_unit_in_pixels_and_statistics(recorded, shape, copy, out):
    root = copy("embedded_images")
    data = picture_bytes(np.full((96, 128), recorded, "f4"), "TIFF")
    edit_column(root / DATA, FRONT, lambda *_: data)
    edit_feature(root, FRONT, shape=shape, info={"is_depth_map": True})
    with_statistics(root, recorded)
    assert set(first_depth_map(root, out).flat) == {2500}
    assert manifest(out)["stats"][FRONT]["mean"] == [[[2500]]]


def test_depth_in_floats_and_in_whole_numbers_needs_a_unit(copy, out):
    root = copy("embedded_images")
    pictures = [picture_bytes(np.full((96, 128), 2.5, "f4"), "TIFF"), picture_bytes(bands(2500))]
    edit_column(root / DATA, FRONT, lambda _, row: pictures[row["episode_index"] == 1])
    edit_feature(root, FRONT, shape=[96, 128, 1])
    assert [problem["episode"] for problem in check(root)["problems"]] == [1]
    assert "depth_unit" in refused(root, out)


@pytest.mark.parametrize("info", [{"depth_unit": "cm"}, {"depth_min": "near"}, {"depth_min": 5, "depth_max": 1}])
def test_a_scale_that_makes_no_sense_is_found_without_decoding(info, copy):
    root = copy("declared_types")
    edit_feature(root, FRONT, info={"is_depth_map": True} | info)
    assert next(iter(info)) in check(root)["problems"][0]["message"]


def test_other_depth_video_needs_its_scale_declared(copy, out):
    root = copy("declared_types")
    code = round(np.log(5.5 / 3.5) / np.log(13.5 / 3.5) * 16383)  # 2 m, in 14 bits
    with_depth_video(root, code, "libx265", "gray10le", **{"x265-params": "lossless=1:log-level=none"})
    assert not check(root, "--episodes", "0")["ok"]
    message = refused(root, out, "--episodes", "0", "--skip-bad-episodes")
    assert "depth_max_code" in message
    assert f"--cameras {WRIST}" in message

    scale = {"depth_min": 0, "depth_max": 10, "shift": 3.5, "use_log": True, "depth_max_code": 16383}
    edit_feature(root, FRONT, info={"is_depth_map": True} | scale)
    assert np.allclose(first_depth_map(root, out, *ONE_CAMERA), 2000, atol=20)


def test_video_of_plain_millimetres_is_exact_once_declared_as_the_error_says(copy, out):
    root = copy("declared_types")
    with_depth_video(root, 40_001, "png", "gray16be")
    with_statistics(root, 0.6)
    advised = re.search(r"plain millimetres.*?({.*?})", refused(root, out, "--episodes", "0"))
    edit_feature(root, FRONT, info={"is_depth_map": True} | json.loads(advised[1]))
    assert set(first_depth_map(root, out, *ONE_CAMERA).flat) == {40_001}
    assert manifest(out)["stats"][FRONT]["mean"] == [[[40_001]]]
