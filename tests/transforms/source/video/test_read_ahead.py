"""How many requests a remote video costs."""

import av
import numpy as np
import pytest

from tests.edits import FRONT_VIDEO
from tests.recorded import as_remote, sizes_read
from tests.support import ONE_CAMERA, build, check, shards

FRAMES = 179


@pytest.fixture
def dataset(copy):
    """Its front camera shows noise, which takes megabytes."""
    root = copy("declared_types")
    random = np.random.default_rng(0)
    with av.open(root / FRONT_VIDEO, "w") as container:
        stream = container.add_stream(
            "libx264", 10, {"qp": "1", "g": "2", "preset": "ultrafast"}, width=192, height=144
        )
        for _ in range(FRAMES):
            noise = random.integers(0, 256, (144, 192, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
        container.mux(stream.encode())
    assert (root / FRONT_VIDEO).stat().st_size > 6_000_000
    return root


@pytest.mark.usefixtures("inline")
def test_a_build_fetches_its_frames_in_a_few_large_pieces(dataset, tmp_path):
    options = (*ONE_CAMERA, "--max-side", 32)
    remote = build(as_remote(dataset), tmp_path / "remote", *options)
    reads = sizes_read(dataset, FRONT_VIDEO)
    assert shards(remote) == shards(build(dataset, tmp_path / "local", *options))
    assert len(reads) <= 12
    assert sum(reads) < 1.5 * (dataset / FRONT_VIDEO).stat().st_size


@pytest.mark.usefixtures("inline")
def test_checking_fetches_only_the_header(dataset):
    check(as_remote(dataset), *ONE_CAMERA)
    assert 0 < sum(sizes_read(dataset, FRONT_VIDEO)) < 0.3 * (dataset / FRONT_VIDEO).stat().st_size
