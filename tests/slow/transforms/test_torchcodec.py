"""Rotation tags, against LeRobot's default decoder."""

import pytest
from torchcodec.decoders import VideoDecoder

from tests.edits import FRONT_VIDEO
from tests.support import FRONT, ONE_CAMERA, build, pixels, psnr, samples
from tests.video_edits import drawn_video, with_matrix, with_rotation

TAGS = {
    **{f"{angle} degrees": (with_rotation, angle) for angle in (0, 30, 60, 90, 170, 180, 270)},
    "mirrored": (with_matrix, -1, 0, 0, 1),
    "mirrored upright": (with_matrix, 1, 0, 0, -1),
    "transposed": (with_matrix, 0, 1, 1, 0),
    "stretched and turned": (with_matrix, 0, 2, -1, 0),
}


@pytest.mark.parametrize("tag", TAGS)
def test_a_tagged_video_is_turned_as_torchcodec_turns_it(tag, copy, out):
    root = copy("declared_types")
    with_tag, *arguments = TAGS[tag]
    (root / FRONT_VIDEO).write_bytes(with_tag(drawn_video(range(179)), *arguments))
    first = samples(build(root, out, *ONE_CAMERA, "--episodes", "1", "--image-format", "png"))[0]
    theirs = VideoDecoder(root / FRONT_VIDEO, dimension_order="NHWC")[60].numpy()
    assert psnr(pixels(first[f"{FRONT}.png"]), theirs) > 35
