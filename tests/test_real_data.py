"""Public datasets, as their owners saved them."""

import pytest
import webdataset

from tests.support import build, check, manifest, pixels, refused, run, samples

SMALL = ("--recipe", "subtask", "--max-side", "160")
ALL_FIVE = """\
cameras: [base, wrist]
widths: {observation.state: 64, action: 64}
options: {recipe: subtask, size: 224x224, window: "action=0:16"}
datasets:
  cr5: {path: real/cr5-v21, weight: 3, cameras: {base: top}}
  fractal: {path: real/fractal-v3, weight: 1, cameras: {base: image}}
  franka:
    path: real/robomind-franka-v3
    weight: 1
    embodiment: franka
    cameras: {base: camera_top, wrist: camera_left}
    features:
      observation.state: [observation.states.joint_position]
      action: [actions.joint_position]
  gr1:
    path: real/groot-gr1-v20
    weight: 2
    cameras: {base: ego_view}
    options: {align-frames: position}
  hands:
    path: real/handpose-subtasks-v3
    weight: 1
    cameras: {base: main}
    features:
      observation.state: [observation.state.camera_position, observation.state.camera_rotation]
      action: [observation.state.hand_right_cam]
"""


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


def test_one_short_file_mixes_all_five(real, tmp_path, out):
    (tmp_path / "real").symlink_to(real(""))
    mixture = tmp_path / "five.yaml"
    mixture.write_text(ALL_FIVE)
    ran = run("build", mixture, out)
    assert ran.status == 0, ran.err
    assert "4,193 samples from 5 datasets" in ran.out
    shares = {dataset["name"]: dataset["share"] * 8 for dataset in manifest(out)["datasets"]}
    assert shares == pytest.approx({"cr5": 3, "fractal": 1, "franka": 1, "gr1": 2, "hands": 1})
    for name, width in {"cr5": 7, "fractal": 7, "franka": 8, "gr1": 44, "hands": 63}.items():
        sample = samples(out / name)[20]
        assert sample["json"]["widths"]["action"] == width
        assert sample["action.npy"].shape == (16, 64)
        assert sample["action.npy"][:, :width].any()
        assert not sample["action.npy"][:, width:].any()
        assert pixels(sample["observation.images.base.jpg"]).shape == (224, 224, 3)
        assert pixels(sample["observation.images.wrist.jpg"]).any() == (name == "franka")
    assert run("preview", out, "--output", tmp_path / "page.html").status == 0
    assert (tmp_path / "page.html").read_text().count('<h2 id="dataset-') == 5
