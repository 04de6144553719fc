"""How the work is divided does not show in the shards."""

import pytest

from tests.support import DATASETS, build, files, shards
from tests.watching import Killed, before_each_change

END_OF_TAR = 1024


def test_any_number_of_workers_gives_the_same_bytes(clean):
    default = files(clean("annotated_video"))
    assert files(clean("annotated_video", "--workers", "1")) == default
    assert files(clean("annotated_video", "--workers", "3")) == default


@pytest.mark.usefixtures("inline")
def test_staged_samples_that_a_power_cut_has_damaged_are_made_again(clean, out):
    def cut_the_power(path):
        if path.endswith(".tar"):
            raise Killed

    with pytest.raises(Killed), before_each_change(cut_the_power):
        build(DATASETS / "declared_types", out)
    staged = min(out.rglob("encoded-*"))
    data = staged.read_bytes()
    staged.write_bytes(data[:-9000] + bytes(4096) + data[-9000 + 4096 :])
    assert files(build(DATASETS / "declared_types", out)) == files(clean("declared_types"))


def test_a_shard_larger_than_memory_allows_is_assembled_in_parts(tmp_path):
    root = DATASETS / "declared_types"
    options = ("--no-images", "--window", "action=0:4096", "--window", "state=0:4096")
    one = shards(build(root, tmp_path / "one", *options, "--shards", "1"))
    many = shards(build(root, tmp_path / "many", *options))

    whole = one["train/shard-000000.tar"]
    assert len(whole) > 35_000_000
    assert whole[:-END_OF_TAR] == b"".join(data[:-END_OF_TAR] for data in many.values())
