"""A build of format version 1 opens, lends its pictures, and is brought to version 2 by `update`."""

import json
import os
import shutil

import numpy as np
import pytest

from robobake.transforms.job import CODECS, LIBRARIES
from tests.edits import FRONT_VIDEO
from tests.support import DATASETS, ROOT, attempt, build, manifest, run, samples, shards
from tests.takes import succeeded
from tests.watching import decoding, verify

pytestmark = pytest.mark.usefixtures("inline")

STORED = ROOT / "tests/formats/1"
DATASET = DATASETS / "declared_types"
USUAL_JPEG = ("--quality", "95", "--subsampling", "420")
OPTIONS = ("--max-side", "32", "--window", "action=0:2", "--episodes", "1", "--stride", "100", *USUAL_JPEG)

# What release 0.1.0 listed for the stored build's pictures, with this isal, when the dataset's files had this time.
TIME = 1_000_000_000
ISAL = "1.9.1"
KEYS = """
    4be522591d46bb4f 739cef8939d33e11 24368b5e819a2d7f 1c7654fc383f5ce7
    031f6b99892cf7a6 0e83d494941b1776 22375128d1e153a6 51432e9fa88ad20b
    40a0d6129d8988f4 044e1f30daa6ccc6 5e723057b4b122e1 58e46cae904bfdf8
    2b66cbfdc6cfa056 65848fdb044b040d 24de631eb412b2d2 673c3699413336e0
"""


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED, tmp_path / "old")


def test_verify_names_a_damaged_shard_and_advises_update(old):
    assert verify(old).status == 0
    (old / "train/shard-000000.tar").unlink()
    ran = verify(old)
    assert ran.out == "train/shard-000000.tar is missing.\n"
    assert "`robobake update`" in ran.err


def test_preview_shows_its_samples(tmp_path):
    succeeded(run("preview", STORED, "--output", tmp_path / "page.html"))
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text()


def test_update_brings_it_to_version_2_with_the_same_samples(old):
    assert "No episode was added, changed or removed" in succeeded(run("update", DATASET, old))
    assert manifest(old)["format_version"] == 2
    assert [sample["json"] for sample in samples(old)] == [sample["json"] for sample in samples(STORED)]
    assert not (old / ".robobake-pictures").exists()
    assert verify(old).status == 0
    assert "has been edited" not in verify(old).out
    assert "is up to date" in run("update", DATASET, old).out


@pytest.fixture
def its_dataset(old, copy, monkeypatch):
    """The dataset as it was when `old` was built from it, with the codecs of that day."""
    root = copy("declared_types")
    for path in root.rglob("*"):
        os.utime(path, (TIME, TIME))
    catalogue = old / ".robobake-pictures/train/shard-000000.tar.npy"
    entries = np.load(catalogue)
    entries["source"] = [int(key, 16) for key in KEYS.split()]
    np.save(catalogue, entries)

    document = manifest(old)
    robobake, av, *others = document["libraries"].items()
    document["libraries"] = dict([robobake, av, ("isal", ISAL), *others])
    (old / "manifest.json").write_text(json.dumps(document))
    for codec in CODECS:
        monkeypatch.setitem(LIBRARIES, codec, document["libraries"][codec])
    return root


def test_update_and_reuse_decode_none_of_its_pictures(its_dataset, old, out):
    with decoding() as decoded:
        build(its_dataset, out, *OPTIONS, "--reuse-images", old)
        succeeded(run("update", its_dataset, old))
    assert decoded == []
    assert shards(out) == shards(old) == shards(STORED)


def test_the_pictures_of_a_video_with_another_time_are_decoded_again(its_dataset, old, out):
    (its_dataset / FRONT_VIDEO).touch()
    assert "8 pictures reused, 8 encoded" in attempt(its_dataset, out, *OPTIONS, "--reuse-images", old).out
