"""`robobake verify`, and mending what it finds."""

import json
import shutil

import pytest
import xxhash

from tests.edits import cut, flip_bit
from tests.support import DATASETS, build, expected, manifest, run, shards

NAME = "annotated_video"


@pytest.fixture
def built(clean, tmp_path):
    """A build that a test may damage."""
    return shutil.copytree(clean(NAME), tmp_path / "built")


def shard(out, number):
    return out / f"train/shard-{number:06d}.tar"


def test_verify_passes_a_whole_build(built):
    ran = run("verify", built)
    assert ran.status == 0
    assert f"{len(expected(NAME))} samples" in ran.out


def test_verify_names_a_flipped_bit_a_cut_shard_and_a_missing_one(built):
    whole = shard(built, 1).read_bytes()
    shard(built, 1).write_bytes(flip_bit(whole, 200_000))
    cut(shard(built, 3), -512)
    shard(built, 5).unlink()
    shard(built, 6).with_suffix(".tar.idx").unlink()
    shard(built, 9).write_bytes(whole)

    ran = run("verify", built)
    assert ran.status == 1
    assert len(ran.out.splitlines()) == 5
    assert "1.tar is damaged" in ran.out
    assert "3.tar is cut short" in ran.out
    assert "5.tar is missing" in ran.out
    assert "6.tar.idx is missing" in ran.out
    assert "9.tar is not in" in ran.out


def test_verify_looks_inside_shards_whose_checksums_match(built):
    document = manifest(built)
    listed = document["splits"]["train"]["shards"]

    def replace(number, data):
        shard(built, number).write_bytes(data)
        listed[number].update(size=len(data), checksum=xxhash.xxh128_hexdigest(data))

    replace(1, shard(built, 0).read_bytes())
    replace(2, shard(built, 2).read_bytes().replace(b".action.npy", b".motion.npy", 1))
    listed[3]["samples"] += 1
    (built / "manifest.json").write_text(json.dumps(document))

    printed = run("verify", built).out
    assert "1.tar has 72 repeated keys" in printed
    assert "2.tar has no action.npy member" in printed
    assert "3.tar has a count of 72 samples, not 73" in printed


def test_deleting_a_damaged_shard_and_building_again_mends_it(built, clean):
    shard(built, 2).unlink()
    build(DATASETS / NAME, built)
    assert shards(built) == shards(clean(NAME))


def test_a_newer_format_is_refused_by_name(built):
    newer = manifest(built) | {"format_version": 3}
    (built / "manifest.json").write_text(json.dumps(newer))
    assert "Upgrade robobake" in run("verify", built).err
