"""Builds that are handed to a cluster."""

import pytest

from tests.support import DATASETS, refused


@pytest.mark.parametrize(
    "runner", [["--runner=DataflowRunner"], ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]]
)
def test_paths_that_remote_workers_cannot_see_are_refused(runner, out):
    assert "workers cannot see" in refused(DATASETS / "edge_cases", out, *runner)
    assert not out.exists()
