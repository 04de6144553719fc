"""A video with a rotation tag is turned upright."""

import pytest

from robobake.transforms.source.video import packets
from tests.edits import FRONT_VIDEO
from tests.support import FRONT, ONE_CAMERA, barcodes, build, draw_barcode, pixels, psnr, samples
from tests.transforms.output.test_version1 import OPTIONS, its_dataset, old  # noqa: F401
from tests.video_edits import drawn_video, remuxed, with_rotation
from tests.watching import decoding

NAME = "declared_types"
FRAMES = range(179)
FEW = (*ONE_CAMERA, "--episodes", "1")


@pytest.mark.parametrize(("degrees", "turns"), [(90, 1), (180, 2), (-90, 3), (80, 1), (10, 0)])
@pytest.mark.parametrize("options", [(), ("--subsampling", "420")])
def test_it_is_turned_by_the_nearest_quarter(degrees, turns, options, copy, out):
    root = copy(NAME)
    (root / FRONT_VIDEO).write_bytes(with_rotation(drawn_video(FRAMES, turns=turns), degrees))
    build(root, out, *FEW, *options)
    assert barcodes(out) == list(range(60, 91))
    assert psnr(pixels(samples(out)[0][f"{FRONT}.jpg"]), draw_barcode(60)) > 25


def test_the_tag_of_a_matroska_file(copy, out):
    root = copy(NAME)
    (root / FRONT_VIDEO).write_bytes(remuxed([with_rotation(drawn_video(FRAMES, turns=1), 90)], "matroska"))
    assert barcodes(build(root, out, *FEW)) == list(range(60, 91))


def test_pictures_are_not_reused_once_only_the_tag_has_changed(copy, tmp_path, out):
    root = copy(NAME)
    upside_down = drawn_video(FRAMES, turns=2)
    (root / FRONT_VIDEO).write_bytes(upside_down)
    earlier = build(root, tmp_path / "old", *FEW)
    (root / FRONT_VIDEO).write_bytes(with_rotation(upside_down, 180))
    assert barcodes(build(root, out, *FEW, "--reuse-images", earlier)) == list(range(60, 91))


def test_the_pictures_of_a_version_1_build_are_not_reused(its_dataset, old, out, inline, monkeypatch):  # noqa: F811
    # That build knows a video by its file, so a real tag would make it another video.
    monkeypatch.setattr(packets, "quarter_turns", lambda degrees: 2)
    with decoding() as decoded:
        build(its_dataset, out, *OPTIONS, "--reuse-images", old)
    assert len(decoded) == 16
