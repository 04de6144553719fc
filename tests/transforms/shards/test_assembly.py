"""How the work is divided does not show in the shards."""

from tests.support import DATASETS, build, files, shards

END_OF_TAR = 1024


def test_any_number_of_workers_gives_the_same_bytes(clean):
    default = files(clean("annotated_video"))
    assert files(clean("annotated_video", "--workers", "1")) == default
    assert files(clean("annotated_video", "--workers", "3")) == default


def test_a_shard_larger_than_memory_allows_is_assembled_in_parts(tmp_path):
    root = DATASETS / "declared_types"
    options = ("--no-images", "--window", "action=0:4096", "--window", "state=0:4096")
    one = shards(build(root, tmp_path / "one", *options, "--shards", "1"))
    many = shards(build(root, tmp_path / "many", *options))

    whole = one["train/shard-000000.tar"]
    assert len(whole) > 35_000_000
    assert whole[:-END_OF_TAR] == b"".join(data[:-END_OF_TAR] for data in many.values())
