"""Pictures are found again in the datasets that LeRobot 0.7.1's own tools make from an old one."""

import os
import shutil

import numpy as np
import pytest
from lerobot.configs import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets

from tests.support import FRONT, barcodes, build, draw_barcode, run, samples

os.environ["SVT_LOG"] = "0"

FRAMES = 11  # odd, so that an episode ends in the middle of the usual group of two
OPTIONS = ("--recipe", "subtask", "--name", "cubes")


def record(root, episodes, encoder):
    """Each frame shows a number that no other has."""
    features = {
        FRONT: {"dtype": "video", "shape": (96, 128, 3), "names": ["height", "width", "channels"]},
        "action": {"dtype": "float32", "shape": (2,), "names": None},
    }
    dataset = LeRobotDataset.create(f"local/{root.name}", 10, features, root=root, rgb_encoder=encoder)
    for episode in episodes:
        for number in numbers_in([episode]):
            action = np.full(2, number, np.float32)
            dataset.add_frame({"task": "Look", FRONT: draw_barcode(number), "action": action})
        dataset.save_episode()
    dataset.finalize()
    return LeRobotDataset(dataset.repo_id, root=root)


def numbers_in(episodes):
    return [episode * FRAMES + frame for episode in episodes for frame in range(FRAMES)]


@pytest.fixture(scope="module", params=["default", "h264"])
def encoder(request):
    return RGBEncoderConfig() if request.param == "default" else RGBEncoderConfig(vcodec=request.param)


@pytest.fixture(scope="module")
def old(encoder, tmp_path_factory):
    """A dataset of three episodes, and its build."""
    folder = tmp_path_factory.mktemp("old")
    dataset = record(folder / "source", range(3), encoder)
    return dataset, build(dataset.root, folder / "out", *OPTIONS)


def update(built, root, out):
    """Gives what the command said, having compared its samples with a fresh build's."""
    shutil.copytree(built, out)
    ran = run("update", root, out)
    assert ran.status == 0, ran.err
    np.testing.assert_equal(samples(out), samples(build(root, out.with_name("fresh"), *OPTIONS)))
    return ran.out


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 1, 2)], ids=["appended", "prepended"])
def test_after_a_merge_only_the_new_episode_is_encoded(order, old, encoder, tmp_path, out):
    dataset, built = old
    new = record(tmp_path / "new", [3], encoder)
    merged = merge_datasets([new, dataset] if order[0] else [dataset, new], "local/merged", tmp_path / "merged")
    assert f"reused, {FRAMES} encoded" in update(built, merged.root, out)
    assert barcodes(out) == numbers_in(order)


def test_after_an_episode_is_deleted_nothing_is_encoded(old, tmp_path, out):
    dataset, built = old
    rest = delete_episodes(dataset, [1], tmp_path / "rest", "local/rest")
    assert f"{2 * FRAMES} pictures reused, 0 encoded" in update(built, rest.root, out)
    assert barcodes(out) == numbers_in([0, 2])
