"""The quality that pictures get when none is asked for."""

import io

import av
import pytest
from PIL import Image, JpegImagePlugin

from tests.edits import FRONT_VIDEO, edit_feature
from tests.support import DATASETS, FRONT, WRIST, build, manifest, pixels, psnr, samples

NAME = "declared_types"
FULL_COLOUR = 0  # Pillow's number for 4:4:4
HALF_COLOUR = 2


def jpeg_settings(data):
    """The subsampling, and whether every quantiser is 1, as at quality 100."""
    picture = Image.open(io.BytesIO(data))
    return JpegImagePlugin.get_sampling(picture), max(picture.quantization[0]) == 1


def test_small_pictures_are_nearly_lossless(clean):
    with av.open(DATASETS / NAME / FRONT_VIDEO) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    for frame, sample in zip(frames, samples(clean(NAME)), strict=True):
        assert psnr(pixels(sample[f"{FRONT}.jpg"]), frame) > 48
    used = manifest(clean(NAME))["settings"]["pictures"]
    assert (used["quality"], used["subsampling"]) == (100, "444")


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        (("--size", "160x120"), (FULL_COLOUR, True)),
        (("--size", "162x120"), (HALF_COLOUR, False)),
        (("--quality", "95", "--subsampling", "420"), (HALF_COLOUR, False)),
    ],
)
def test_the_default_follows_the_size_as_written_and_gives_way_to_options(options, wanted, out):
    build(DATASETS / NAME, out, "--episodes", "1", "--stride", "50", *options)
    assert jpeg_settings(samples(out)[0][f"{FRONT}.jpg"]) == wanted


def test_each_camera_gets_the_default_of_its_own_size(copy, out):
    root = copy(NAME)
    edit_feature(root, WRIST, shape=[480, 640, 3])
    sample = samples(build(root, out, "--episodes", "1", "--stride", "50"))[0]
    assert jpeg_settings(sample[f"{FRONT}.jpg"]) == (FULL_COLOUR, True)
    assert jpeg_settings(sample[f"{WRIST}.jpg"]) == (HALF_COLOUR, False)
