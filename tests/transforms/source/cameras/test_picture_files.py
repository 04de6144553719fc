"""Pictures that are files of their own, with only their paths in the rows."""

import pytest

from tests.edits import DATA, edit_column, picture_bytes
from tests.support import FRONT, barcodes, build, check, draw_barcode, refused, run, shards
from tests.video_edits import move_pictures_out

NAME = "embedded_images"


def point_row_at(root, index, path):
    edit_column(root / DATA, FRONT, lambda picture, row: {"path": path} if row["index"] == index else picture)


@pytest.mark.parametrize(
    "form",
    [{}, {"folder": "frames/front"}, {"as_value": str}, {"moved": range(50, 60)}],
    ids=["under images", "elsewhere", "as text", "only some"],
)
def test_they_give_the_same_samples(form, copy, clean, out):
    root = copy(NAME)
    move_pictures_out(root, **form)
    assert shards(build(root, out)) == shards(clean(NAME))


@pytest.mark.parametrize("path", ["../secret.png", "images/../../secret.png", "{parent}/secret.png", "file://{parent}"])
def test_a_path_must_stay_inside_the_dataset(path, copy, out):
    root = copy(NAME)
    move_pictures_out(root)
    (root.parent / "secret.png").write_bytes(picture_bytes(draw_barcode(999)))
    point_row_at(root, 4, path.format(parent=root.parent))
    assert f"Episode 0, frame 4, {FRONT}" in check(root)["problems"][0]["message"]
    assert "outside the dataset" in refused(root, out)


def test_an_absolute_path_may_be_inside_it(copy, clean, out):
    root = copy(NAME)
    move_pictures_out(root, as_value=lambda path: {"bytes": None, "path": str(root / path)})
    assert shards(build(root, out)) == shards(clean(NAME))


def test_a_missing_file_is_found_without_decoding(copy, out):
    root = copy(NAME)
    move_pictures_out(root)
    (root / "images/100.png").unlink()
    assert [(problem["episode"], problem["fault"]) for problem in check(root)["problems"]] == [(2, "missing data")]
    assert "images/100.png is missing" in refused(root, out)


@pytest.mark.parametrize("folder", ["images", "frames"])
def test_an_update_notices_a_changed_file(folder, copy, out):
    root = copy(NAME)
    move_pictures_out(root, folder)
    build(root, out)
    (root / folder / "70.png").write_bytes(picture_bytes(draw_barcode(999)))
    ran = run("update", root, out)
    assert "1 episode changed" in ran.out
    assert barcodes(out) == [*range(70), 999, *range(71, 101)]
