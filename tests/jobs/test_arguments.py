"""The command line's help, and options that are wrong."""

import pytest

from tests.support import DATASETS, modules_loaded_by, refused


def test_help_imports_nothing_heavy():
    assert not modules_loaded_by("robobake.jobs.cli") & {"apache_beam", "pyarrow", "av"}


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--qualty", "80"], "Did you mean --quality?"),
        (["--num_workrs=3"], "Did you mean --num_workers?"),
        (["--qual", "80"], "unknown option"),
        (["--dry_run=true"], "robobake check"),
        (["stray"], "unknown option stray"),
        (["--quality", "0"], "--quality is out of range"),
        (["--size", "9000x10"], "--size is out of range"),
        (["--size", "224"], "224x224"),
        (["--size", "8x8", "--max-side", "8"], "not both"),
        (["--seed", "-1"], "--seed is out of range"),
        (["--val", "1"], "--val is out of range"),
        (["--val", "0.5", "--episodes", "3"], "at least two"),
        (["--cameras", "frnt"], "Did you mean 'front'?"),
        (["--window", "action=3:3"], "1 to 4096 steps"),
        (["--window", "front=0:100"], "at most 64"),
        (["--window", "front=0:64", "--size", "8192x8192"], "limit of 512 MiB"),
        (["--episodes", "20"], "no episode 20"),
        (["--shards", "600"], "more than the 576 samples"),
        (["--recipe", "subtsak"], "Did you mean 'subtask'?"),
    ],
)
def test_a_wrong_option_is_an_error(options, hint, out):
    assert hint in refused(DATASETS / "annotated_video", out, *options)
