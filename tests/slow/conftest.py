import os

import pytest

from tests.slow import servers

os.environ.update(servers.OFFLINE)


@pytest.fixture(scope="session")
def s3():
    with servers.s3_bucket() as bucket:
        yield bucket


@pytest.fixture(scope="session")
def gcs():
    with servers.gcs_bucket() as bucket:
        yield bucket


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """A dataset with camera-like texture, whose files are large enough for ranges to matter."""
    from benchmarks.datasets import Shape, generate

    return generate(tmp_path_factory.mktemp("footage") / "footage", Shape(episodes=6, frames=300, size=(320, 240)))
