"""A stored JPEG is copied as it is, so the loaders must read what Pillow reads."""

import numpy as np
import pytest

from robobake.loaders import ShardDataset
from tests.edits import DATA, edit_column, picture_bytes
from tests.support import FRONT, ONE_CAMERA, build, draw_barcode, pixels, samples

CLEAN = picture_bytes(draw_barcode(9), "JPEG")
ODD = {
    "before the scan": CLEAN.replace(b"\xff\xda", b"\0\0\0\xff\xda"),
    "before the end": CLEAN[:-2] + b"\1" * 20 + CLEAN[-2:],
    "unknown revision": CLEAN.replace(b"JFIF\0\1", b"JFIF\0\7"),
}


@pytest.mark.parametrize("oddity", ODD)
def test_every_format_loads_it(oddity, copy, out):
    root = copy("embedded_images")
    edit_column(root / DATA, FRONT, lambda *_: ODD[oddity])
    build(root, out, *ONE_CAMERA, "--episodes", "0")
    assert samples(out)[0][f"{FRONT}.jpg"] == ODD[oddity]

    def first(format):
        return next(iter(ShardDataset(out, format=format)))

    assert np.array_equal(first("raw")[f"{FRONT}.jpg"], pixels(CLEAN))
    assert np.array_equal(first("chat")["images"][0], pixels(CLEAN))
    assert np.allclose(first("lerobot")[FRONT].permute(1, 2, 0) * 255, pixels(CLEAN), atol=0.01)
