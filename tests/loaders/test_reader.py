"""Reading samples by byte range, and what happens when the bytes are not the build's."""

import re
import shutil
import tarfile

import fsspec
import pytest

from robobake.loaders import extents
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from tests.edits import cut, flip
from tests.support import DATASETS, FORMATS, build, files, modules_loaded_by

NAME = "declared_types"
OPTIONS = ("--no-images", "--shards", "2")


def stored(path):
    """Each sample as `tarfile` finds it, and the offset at which each key begins."""
    samples = {}
    starts = {}
    with tarfile.open(path) as tar:
        for entry in tar:
            key, suffix = entry.name.split(".", 1)
            starts.setdefault(key, entry.offset)
            samples.setdefault(key, {"__key__": key})[suffix] = tar.extractfile(entry).read()
    return list(samples.values()), starts


def plain(samples):
    return [{key: value for key, value in sample.items() if key != "__url__"} for sample in samples]


def opened(location):
    reader = BuildReader.at(location)
    return reader, reader.manifest().splits["train"].shards


@pytest.fixture
def text(clean, out):
    return shutil.copytree(clean(NAME, *OPTIONS), out)


@pytest.fixture
def first_format(out):
    return shutil.copytree(FORMATS / "1", out)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(extents, "_PAGE_SAMPLES", 8)
    monkeypatch.setattr(extents, "_KEPT_PAGES", 3)


def test_it_imports_neither_torch_nor_webdataset():
    assert not modules_loaded_by("robobake.loaders.reader, robobake.loaders.numbering") & {"torch", "webdataset"}


@pytest.mark.parametrize("folder", ["text", "first_format"])
def test_samples_are_those_of_the_tar(folder, request, small_pages):
    folder = request.getfixturevalue(folder)
    reader, shards = opened(folder)
    for shard in shards:
        expected, _ = stored(folder / shard.path)
        assert plain(reader.samples(shard, 0, shard.samples)) == expected
        assert plain(reader.samples(shard, 1, shard.samples - 1)) == expected[1:-1]


@pytest.mark.parametrize("is_remote", [False, True])
def test_picked_samples_come_in_the_order_asked_for(is_remote, text, small_pages):
    location = text
    if is_remote:
        location = f"memory://{text}"
        fsspec.filesystem("memory").pipe({f"{text}/{path}": data for path, data in files(text).items()})
    reader, shards = opened(location)
    expected = [stored(text / shard.path)[0] for shard in shards]
    places = [(1, 88), (0, 8), (0, 7), (1, 9), (0, 8), (0, 0), (0, 88), (1, 40)]
    picked = reader.pick([(shards[shard], number) for shard, number in places])
    assert plain(picked) == [expected[shard][number] for shard, number in places]


def test_a_flipped_bit_anywhere_in_a_sample_is_reported_with_its_shard_and_key(text):
    reader, (_, shard) = opened(text)
    _, starts = stored(text / shard.path)
    key, next_key = list(starts)[5:7]
    for offset in [*range(starts[key], starts[next_key], 37), starts[next_key] - 1]:
        flip(text / shard.path, offset, offset % 8)
        with pytest.raises(RobobakeError, match=re.escape(f"train/shard-000001.tar is damaged in sample {key}.")):
            reader.samples(shard, 3, 9)
        flip(text / shard.path, offset, offset % 8)
    assert len(reader.samples(shard, 3, 9)) == 6


def test_a_cut_shard_is_an_error(text):
    reader, (shard, _) = opened(text)
    cut(text / shard.path, -2000)
    with pytest.raises(RobobakeError, match=r"shard-000000\.tar is damaged"):
        reader.samples(shard, 0, shard.samples)


@pytest.mark.parametrize("was_read_before", [False, True])
def test_a_damaged_table_is_named(was_read_before, text, small_pages):
    reader, (shard, _) = opened(text)
    if was_read_before:
        reader.samples(shard, 80, 81)
    flip(text / shard.table_path, shard.table_size - 40 * shard.samples + 3)
    for read in (lambda: reader.samples(shard, 0, 1), lambda: reader.table(shard)):
        with pytest.raises(RobobakeError, match=r"shard-000000\.tar\.npy is damaged"):
            read()


def test_no_flipped_bit_in_an_index_of_the_first_format_gives_a_wrong_sample(first_format):
    (shard,) = opened(first_format)[1]
    expected, _ = stored(first_format / shard.path)
    for bit in range(24):
        flip(first_format / shard.index_path, 2 * 8 + bit // 8, bit % 8)
        reader = BuildReader.at(first_format)
        for number in (1, 2):
            with pytest.raises(RobobakeError, match=r"shard-000000\.tar(\.idx)? is damaged"):
                reader.samples(shard, number, number + 1)
        flip(first_format / shard.index_path, 2 * 8 + bit // 8, bit % 8)
    assert plain(BuildReader.at(first_format).samples(shard, 1, 3)) == expected[1:3]


def test_a_damaged_header_of_the_first_format_is_an_error(first_format):
    reader, (shard,) = opened(first_format)
    flip(first_format / shard.path, 2)
    with pytest.raises(RobobakeError, match="damaged in sample number 0"):
        reader.samples(shard, 0, 1)


def test_a_replaced_build_is_an_error_whether_or_not_the_shard_was_read_before(text):
    reader, shards = opened(text)
    reader.samples(shards[0], 0, 1)
    build(DATASETS / NAME, text, *OPTIONS, "--seed", "1", "--overwrite")
    for shard in shards:
        with pytest.raises(RobobakeError, match="has been replaced"):
            reader.samples(shard, 4, 5)


def test_a_replaced_build_of_the_first_format_is_an_error(first_format):
    reader, (shard,) = opened(first_format)
    reader.samples(shard, 0, 1)
    manifest = first_format / "manifest.json"
    manifest.write_text(manifest.read_text().replace(shard.checksum, "0"))
    for read in (lambda: reader.samples(shard, 0, 1), lambda: reader.pick([(shard, 0)])):
        with pytest.raises(RobobakeError, match="has been replaced"):
            read()
