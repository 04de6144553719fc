"""The stored builds of each format version open, whole. See docs/development.md before changing one."""

import shutil

import pyarrow.parquet as pq
import pytest

from robobake.loaders.contents import contents_of
from robobake.loaders.reader import BuildReader
from tests.support import DATASETS, FORMATS, decode_member, manifest, read_shard, records, run
from tests.takes import succeeded

STORED = {"1": 1, "2/single": 2, "2/mixture": 2}
of_each_format = pytest.mark.parametrize("name", STORED)


def test_every_stored_version_is_tested():
    assert {int(folder.name) for folder in FORMATS.iterdir()} == set(STORED.values())


@of_each_format
def test_it_verifies_and_previews(name, tmp_path):
    assert manifest(FORMATS / name)["format_version"] == STORED[name]
    succeeded(run("verify", FORMATS / name))
    succeeded(run("preview", FORMATS / name, "--output", tmp_path / "page.html"))


@of_each_format
def test_the_reader_gives_every_sample_as_tarfile_does(name):
    reader = BuildReader.at(FORMATS / name)
    described = reader.any_manifest()
    read = {}
    for split in described.splits:
        for dataset in contents_of(described, split, weights=None).datasets:
            for shard in map(dataset.shard, range(len(dataset.stream.shards))):
                samples = reader.samples(shard, 0, shard.samples)
                read[FORMATS / name / shard.path] = [decode_member("json", bytes(one["json"])) for one in samples]
    assert read == {path: [one["json"] for one in read_shard(path)] for path in (FORMATS / name).rglob("*.tar")}


def test_the_mixture_exports(out):
    succeeded(run("export", FORMATS / "2/mixture", out))
    assert set(pq.read_table(out / "train")["dataset"].to_pylist()) == {"filmed", "stills"}


def test_a_build_of_version_2_can_be_updated_in_place(out):
    shutil.copytree(FORMATS / "2/single", out)
    succeeded(run("update", DATASETS / "declared_types", out))
    for split in ("train", "val"):
        assert records(out, split) == records(FORMATS / "2/single", split)
    succeeded(run("verify", out))
