"""`robobake mixture` prints a file that loads as it stands."""

import json
import shutil

import pytest

from robobake.jobs.mixtures.file import load_mixture
from robobake.jobs.mixtures.guesses import guess_features, guess_slots
from robobake.jobs.mixtures.starter import starter_text
from robobake.schemas.dataset import Feature
from robobake.schemas.errors import RobobakeError
from tests.support import DATASETS


@pytest.fixture
def started(tmp_path):
    def load(*folders):
        path = tmp_path / "mix.yaml"
        path.write_text(starter_text([str(folder) for folder in folders]), "utf-8")
        mixture = load_mixture(path)
        assert not mixture.broken
        assert [entry.store.url for entry in mixture.entries] == [str(folder) for folder in folders]
        return mixture

    return load


def declared(folder):
    return json.loads((folder / "meta/info.json").read_text())["features"]


def test_every_camera_of_unlike_datasets_gets_a_slot(started):
    folders = sorted(DATASETS.iterdir())
    for folder, entry in zip(folders, started(*folders).entries, strict=True):
        cameras = {name for name, feature in declared(folder).items() if feature["dtype"] in ("video", "image")}
        assert set(entry.settings.reshaping.cameras.values()) == cameras
        assert entry.name == folder.name


def test_like_datasets_keep_their_names_and_lose_nothing(started):
    folder = DATASETS / "annotated_video"
    mixture = started(folder, folder)
    assert [entry.name for entry in mixture.entries] == ["annotated_video", "annotated_video-2"]
    settings = mixture.entries[1].settings
    assert all(slot == camera for slot, camera in settings.reshaping.cameras.items())
    assert settings.pictures.size is None
    assert mixture.notes == []


@pytest.mark.parametrize("text", ["no", "1:30", "a, b: {c} #d", "x\nalpha: 0\u2028'\"", "日本 [1] *", "default"])
def test_a_users_text_stays_text(started, tmp_path, text):
    folder = shutil.copytree(DATASETS / "annotated_video", tmp_path / text)
    info = json.loads((folder / "meta/info.json").read_text())
    info["features"][f"action.{text}"] = info["features"].pop("action")
    (folder / "meta/info.json").write_text(json.dumps(info))
    mixture = started(folder, DATASETS / "annotated_video")
    assert mixture.entries[0].settings.reshaping.sources["action"][0].column == f"action.{text}"
    assert mixture.alpha == 1


def test_a_folder_that_is_no_dataset_is_named(tmp_path):
    with pytest.raises(RobobakeError, match=f"{tmp_path.name} is not a LeRobot dataset"):
        starter_text([str(tmp_path)])


def test_cameras_are_matched_by_their_roles():
    colour = Feature("video")
    depth = Feature("video", info={"is_depth_map": True})
    guessed = guess_slots([{"left": colour, "top": colour, "in_hand": colour}, {"wrist": colour, "range": depth}])
    assert guessed == [{"base": "top", "base_2": "left", "wrist": "in_hand"}, {"base_depth": "range", "wrist": "wrist"}]


def test_the_state_and_the_action_are_joined_from_their_pieces():
    row = Feature("float32", (3,))
    pieces = dict.fromkeys(["observation.states.arm", "observation.states.grip", "actions.arm", "statement"], row)
    guessed = guess_features([pieces, {"action": row, "action.raw": row}])
    assert guessed == [
        {"observation.state": ["observation.states.arm", "observation.states.grip"], "action": ["actions.arm"]},
        {"action": ["action"]},
    ]


def test_public_datasets_load_as_printed(started, real):
    names = ["cr5-v21", "fractal-v3", "groot-gr1-v20", "robomind-franka-v3"]
    groot = started(*map(real, names)).entries[2].settings.reshaping
    assert groot.cameras == {"observation.images.base": "observation.images.ego_view"}  # its other has no videos
    assert groot.features == {"observation.state": Feature("float32", (44,)), "action": Feature("float32", (44,))}
