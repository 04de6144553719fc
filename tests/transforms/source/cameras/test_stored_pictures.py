"""Pictures that are stored in the parquet files, in the forms in which they arrive."""

import numpy as np
import pytest
from PIL import Image

from tests.edits import DATA, edit_column, edit_table, flip_bit, picture_bytes
from tests.support import FRONT, ONE_CAMERA, build, check, draw_barcode, pixels, psnr, refused, samples

NAME = "embedded_images"
FEW_PICTURES = (*ONE_CAMERA, "--episodes", "0")


def test_a_camera_that_the_parquet_lacks_is_found_without_decoding(copy):
    root = copy(NAME)
    edit_table(root / DATA, lambda table: table.drop_columns(FRONT))
    assert "--cameras" in check(root)["problems"][0]["message"]


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
def test_stored_pictures_as_bare_bytes_grey_or_with_alpha(mode, copy, tmp_path):
    def stored(index):
        return Image.fromarray(draw_barcode(index)).convert(mode)

    def original(sample):
        return stored(sample["json"]["index"]).convert("RGB")

    root = copy(NAME)
    edit_column(root / DATA, FRONT, lambda _, row: picture_bytes(stored(row["index"])))

    as_jpeg = build(root, tmp_path / "jpg", *FEW_PICTURES, "--quality", "100", "--subsampling", "444")
    for sample in samples(as_jpeg):
        assert psnr(pixels(sample[f"{FRONT}.jpg"]), original(sample)) > 45
    as_png = build(root, tmp_path / "png", *FEW_PICTURES, "--image-format", "png")
    for sample in samples(as_png):
        assert np.array_equal(pixels(sample[f"{FRONT}.png"]), original(sample))


def test_a_damaged_stored_png_is_an_error_when_it_is_encoded_again(copy, out):
    root = copy(NAME)
    whole = picture_bytes(draw_barcode(9))
    for broken in (flip_bit(whole, -40), whole[:-60]):
        edit_column(root / DATA, FRONT, lambda *_, broken=broken: broken)
        assert "its picture is damaged" in refused(root, out)


def replace_picture(root, index, data):
    edit_column(root / DATA, FRONT, lambda picture, row: {"bytes": data} if row["index"] == index else picture)


@pytest.mark.parametrize(("format", "extension"), [("JPEG", "jpg"), ("PNG", "png")])
def test_a_stored_picture_of_the_wanted_format_and_size_is_copied(format, extension, copy, tmp_path):
    root = copy(NAME)
    data = picture_bytes(draw_barcode(9), format, quality=50, compress_level=9)
    edit_column(root / DATA, FRONT, lambda *_: {"bytes": data, "path": None})
    options = (*FEW_PICTURES, "--image-format", extension)
    member = f"{FRONT}.{extension}"

    copied = samples(build(root, tmp_path / "copied", *options))[0]
    assert copied[member] == data
    resized = samples(build(root, tmp_path / "resized", *options, "--max-side", "64"))[0]
    assert pixels(resized[member]).shape == (48, 64, 3)
    for broken in (data[: len(data) // 2], None):
        replace_picture(root, 4, broken)
        assert f"Episode 0, frame 4, {FRONT}" in refused(root, tmp_path / "broken", *options)
