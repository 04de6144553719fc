"""Public datasets, as their owners saved them."""

import pytest
import webdataset

from tests.support import build, check, manifest, pixels, refused, samples

SMALL = ("--recipe", "subtask", "--max-side", "160")


@pytest.mark.parametrize(
    ("name", "frames", "cameras", "task"),
    [
        ("fractal-v3", 37, 1, "move orange near green rice chip bag"),
        ("robomind-franka-v3", 90, 3, "Close the trash can by pressing down from the back."),
        ("handpose-subtasks-v3", 1440, 1, "Assemble a small wooden object with a manual screwdriver"),
        ("cr5-v21", 530, 1, "grasp_cube"),
    ],
)
def test_it_builds_with_its_task(name, frames, cameras, task, real, out):
    build(real(name), out, *SMALL)
    paths = [str(path) for path in out.glob("train/*.tar")]
    read = list(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8"))
    assert len(read) == frames
    assert {sample["json"]["task"] for sample in read} == {task}
    assert [max(value.shape) for key, value in read[0].items() if key.endswith(".jpg")] == [160] * cameras
    assert manifest(out)["features"].keys() <= manifest(out)["stats"].keys()


def test_the_older_subtask_column(real, out):
    built = samples(build(real("handpose-subtasks-v3"), out, "--recipe", "subtask", "--no-images"))
    texts = [sample["json"]["messages"][-1]["content"] for sample in built]
    assert texts[286:288] == ["unscrew nut with screwdriver", "place screwdriver on the table, remove screw"]
    assert not any(sample["json"]["fallback"] for sample in built)


def test_a_camera_without_files_and_late_timestamps(real, out):
    root = real("groot-gr1-v20")
    assert {problem["kind"] for problem in check(root)["problems"]} == {"missing video", "no such frame"}
    assert "--cameras observation.images.ego_view" in refused(root, out, *SMALL)
    assert "--align-frames position" in refused(root, out, *SMALL, "--cameras", "ego_view")
    built = samples(build(root, out, *SMALL, "--cameras", "ego_view", "--align-frames", "position"))
    assert len(built) == 2096
    assert pixels(built[0]["observation.images.ego_view.jpg"]).shape == (160, 160, 3)
    assert built[0]["json"]["task"] == "pick the pear from the counter and place it in the plate"
