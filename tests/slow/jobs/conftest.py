from pathlib import Path
from typing import NamedTuple

import pytest

from tests.slow.recordings import record_episodes
from tests.support import build, files


class Built(NamedTuple):
    source: Path
    files: dict[str, bytes]


@pytest.fixture(scope="session")
def longer(tmp_path_factory):
    """A dataset of 1,800 frames, whose build has many tasks, and that build."""
    folder = tmp_path_factory.mktemp("longer")
    source = record_episodes(folder / "source", episodes=6, frames=300)
    return Built(source, files(build(source, folder / "whole")))
