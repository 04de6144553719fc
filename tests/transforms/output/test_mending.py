"""A build that has lost a file, or has a damaged one: `verify` names it, and the same command makes only that."""

import shutil

import pytest

from tests.edits import cut, flip_bit
from tests.support import files, run
from tests.takes import STATE, Takes, published, stamps, touched
from tests.watching import decoding, verify

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inline")]

OPTIONS = ("--val", "0.3", "--shards", "2")
SHARD = "train/shard-000001.tar"
EDITABLE = ["README.md", ".nv-meta/dataset.yaml"]  # a changed letter in these is an edit
OTHERS = [
    SHARD,
    f"{SHARD}.idx",
    f"{SHARD}.npy",
    "parts/train-000000.json",
    "parts/train-000000.columns.npy",
    "parts/train-000000.statistics.msgpack",
    "manifest.json",
    STATE,
    "val.wids.json",
    ".nv-meta/.info.json",
    ".nv-meta/split.yaml",
]


def delete(path):
    path.unlink()


def shorten(path):
    cut(path, -3)


def flip(path):
    data = path.read_bytes()
    path.write_bytes(flip_bit(data, len(data) // 2))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mending")
    dataset = Takes(folder / "takes", 3)
    dataset.build(folder / "out", *OPTIONS)
    return dataset, folder / "out"


@pytest.fixture
def dataset(original, out):
    """The dataset of the build that is now in `out`."""
    dataset, built = original
    shutil.copytree(built, out)
    return dataset


@pytest.mark.parametrize(
    ("path", "harm"),
    [(path, harm) for path in [*OTHERS, *EDITABLE] for harm in (delete, shorten)] + [(path, flip) for path in OTHERS],
)
def test_one_file_is_named_and_restored(path, harm, dataset, out):
    whole = files(out)
    harm(out / path)
    ran = verify(out)
    assert ran.status == 1
    assert path in ran.out + ran.err
    assert len(ran.out.splitlines()) <= 2

    before = stamps(out)
    with decoding() as decoded:
        printed = dataset.build(out, *OPTIONS)
    assert files(out) == whole
    assert touched(out, before) - {STATE} == {path} - {STATE}
    assert path == STATE or "already built" not in printed
    # Only a shard holds pictures, and only its table says where.
    assert len(decoded) <= (4 if path in (SHARD, f"{SHARD}.npy") else 0)


def test_damage_that_keeps_the_size_is_found_in_a_build_that_was_never_copied(original, out):
    dataset, _ = original
    dataset.build(out, *OPTIONS)
    whole = files(out)
    assert verify(out).status == 0
    flip(out / SHARD)
    assert "The first damaged sample is episode" in verify(out).out
    dataset.update(out)
    assert files(out) == whole


@pytest.mark.parametrize("text", [b'"samples": 4', b'"seed": 0', b'"checksum": "'])
def test_a_manifest_with_one_wrong_digit_is_restored(text, dataset, out):
    whole = files(out)
    data = whole["manifest.json"]
    (out / "manifest.json").write_bytes(flip_bit(data, data.index(text) + len(text) - 1))
    ran = verify(out)
    assert ran.status == 1
    assert "manifest.json" in ran.out + ran.err
    assert "shard-" not in ran.out, "a sound shard is named, and the user is told to delete it"
    dataset.update(out)
    assert files(out) == whole


def test_a_build_without_its_manifest_and_its_state_is_made_again(dataset, out):
    whole = files(out)
    (out / "manifest.json").unlink()
    (out / STATE).unlink()
    assert "`robobake build` makes one" in run("update", dataset.root, out).err
    dataset.build(out, *OPTIONS)
    assert files(out) == whole


def test_an_updated_build_is_mended_as_it_was(tmp_path, out):
    dataset = Takes(tmp_path / "takes", 2)
    dataset.build(out)
    dataset.append()
    dataset.update(out)
    whole = published(out)
    shutil.rmtree(out / "parts")
    (out / SHARD).unlink()
    dataset.build(out)
    assert published(out) == whole


def test_a_shard_and_its_index_are_both_named(dataset, out):
    (out / SHARD).unlink()
    (out / f"{SHARD}.idx").unlink()
    assert verify(out).out.splitlines() == [f"{SHARD} is missing.", f"{SHARD}.idx is missing."]
