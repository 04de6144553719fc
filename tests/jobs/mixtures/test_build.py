"""Building and updating a mixture."""

import shutil

import numpy as np
import pytest
import yaml

from tests.edits import DATA, FRONT_VIDEO, edit_column, overwrite_the_middle
from tests.support import DATASETS, FRONT, RECIPE, WRIST, build, files, manifest, pixels, rows_of, run, samples

pytestmark = pytest.mark.slow

BASE = "observation.images.base"
STATE = "observation.state"
MIXTURE_FIELDS = ("dataset", "embodiment", "fps", "missing_cameras", "widths")
OPTIONS = ("--recipe", "subtask", "--size", "64x48", "--window", "action=0:3")


def document(**changes):
    """Two robots: one with both cameras, and one with stored pictures, a narrower state and an empty slot."""
    return {
        "cameras": ["base", "wrist"],
        "widths": {STATE: 10, "action": 8},
        "options": {"recipe": "subtask", "size": "64x48", "window": "action=0:3"},
        "datasets": {
            "arm": {"path": str(DATASETS / "declared_types"), "weight": 3, "cameras": {"base": "front"}},
            "cart": {
                "path": str(DATASETS / "embedded_images"),
                "weight": 1,
                "embodiment": "cart",
                "cameras": {"base": "wrist"},
                "features": {STATE: ["action[4:6]", "observation.state[0:2]"]},
            },
        },
    } | changes


def save(folder, mixture):
    path = folder / "mixture.yaml"
    path.write_text(yaml.safe_dump(mixture, sort_keys=False))
    return path


def bake(command, folder, mixture, out, *options):
    ran = run(command, save(folder, mixture), out, *options)
    assert ran.status == 0, ran.err
    return ran.out


def stamps(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    bake("build", folder, document(), folder / "out")
    return folder / "out"


def test_each_datasets_samples_are_those_of_its_own_build_renamed_and_padded(mixed, clean):
    for in_mixture, alone in zip(samples(mixed / "arm"), samples(clean("declared_types", *OPTIONS)), strict=True):
        added = {name: in_mixture["json"].pop(name) for name in MIXTURE_FIELDS}
        assert in_mixture["json"] == alone["json"]
        assert in_mixture[f"{BASE}.jpg"] == alone[f"{FRONT}.jpg"]
        assert in_mixture[f"{WRIST}.jpg"] == alone[f"{WRIST}.jpg"]
        assert np.array_equal(in_mixture["action.npy"], np.pad(alone["action.npy"], [(0, 0), (0, 2)]))
        assert np.array_equal(in_mixture["action_is_pad.npy"], alone["action_is_pad.npy"])
        assert np.array_equal(in_mixture[f"{STATE}.npy"], np.pad(alone[f"{STATE}.npy"], (0, 4)))
    widths = {STATE: 6, "action": 6}
    assert added == {"dataset": "arm", "embodiment": "so101", "fps": 10, "missing_cameras": [], "widths": widths}


def test_columns_are_joined_and_an_empty_slot_is_black(mixed, clean):
    for in_mixture, alone in zip(samples(mixed / "cart"), samples(clean("embedded_images", *OPTIONS)), strict=True):
        joined = [*alone["action.npy"][0, 4:6], *alone[f"{STATE}.npy"][:2], *[0] * 6]
        assert in_mixture[f"{STATE}.npy"].tolist() == joined
        assert in_mixture[f"{BASE}.jpg"] == alone[f"{WRIST}.jpg"]
        black = pixels(in_mixture[f"{WRIST}.jpg"])
        assert black.shape == (48, 64, 3)
        assert not black.any()
    assert in_mixture["json"]["missing_cameras"] == [WRIST]
    assert in_mixture["json"]["widths"] == {STATE: 4, "action": 6}
    assert in_mixture.keys() == samples(mixed / "arm")[0].keys()


def test_a_question_follows_its_camera_into_the_slot_and_never_to_another_picture(tmp_path, clean, out):
    arm = {"path": str(DATASETS / "declared_types"), "cameras": {"wrist": "front"}}
    mixture = {"cameras": ["wrist"], "options": {"recipe": RECIPE}, "datasets": {"arm": arm}}
    bake("build", tmp_path, mixture, out)

    def questions(built, branch, camera):
        asked = [sample for sample in built if sample["json"]["branch"] == branch]
        return {
            sample["json"]["index"]: (sample["json"]["messages"][1]["content"], sample[f"{camera}.jpg"])
            for sample in asked
        }

    about_front = questions(samples(clean("declared_types")), "ask_vqa_top", FRONT)
    in_slot = questions(samples(out / "arm"), "ask_vqa_wrist", WRIST)
    assert about_front
    assert about_front.items() <= in_slot.items()
    asked_of_front = {
        row["index"]
        for row in rows_of("declared_types")
        for event in row["language_events"]
        if event["camera"] == FRONT
    }
    assert in_slot.keys() == asked_of_front


def test_statistics_are_numpys_by_dataset_embodiment_and_whole_without_padding(mixed):
    arm = np.array([row[STATE] for row in rows_of("declared_types")])
    cart = np.array([[*row["action"][4:6], *row[STATE][:2]] for row in rows_of("embedded_images")])
    listed = manifest(mixed)
    by_name = {dataset["name"]: dataset for dataset in listed["datasets"]}
    assert [dataset["share"] for dataset in by_name.values()] == [0.75, 0.25]
    for own, values in ((by_name["arm"]["stats"], arm), (listed["embodiment_stats"]["cart"], cart)):
        width = values.shape[1]
        assert own[STATE]["mean"][:width] == pytest.approx(values.mean(axis=0))
        assert own[STATE]["std"][:width] == pytest.approx(values.std(axis=0))
        assert own[STATE]["q10"][:width] == pytest.approx(np.quantile(values, 0.1, axis=0))

    whole = listed["stats"][STATE]
    for dimension in range(6):
        having = [
            (values[:, dimension], share)
            for values, share in ((arm, 0.75), (cart, 0.25))
            if dimension < values.shape[1]
        ]
        values = np.concatenate([column for column, _ in having])
        weights = np.concatenate([np.full(len(column), share / len(column)) for column, share in having])
        mean = np.average(values, weights=weights)
        assert whole["mean"][dimension] == pytest.approx(mean)
        assert whole["std"][dimension] == pytest.approx(np.average((values - mean) ** 2, weights=weights) ** 0.5)
        assert (whole["min"][dimension], whole["max"][dimension]) == (values.min(), values.max())
        low, high = np.quantile(values, [0.89, 0.91], weights=weights, method="inverted_cdf")
        assert low <= whole["q90"][dimension] <= high
    assert whole["std"][6:] == whole["mean"][6:] == [0] * 4
    assert listed["stats"][WRIST]["mean"] == by_name["arm"]["stats"][WRIST]["mean"]


@pytest.mark.parametrize("command", ["build", "update"])
def test_a_new_weight_rewrites_no_dataset_and_a_new_dataset_builds_only_itself(command, tmp_path, out):
    mixture = document()
    bake("build", tmp_path, mixture, out)
    before = stamps(out / "arm") | stamps(out / "cart")
    assert "already built" in bake(command, tmp_path, mixture, out)

    mixture["datasets"]["cart"]["weight"] = 9
    assert "No dataset had to be built" in bake(command, tmp_path, mixture, out)
    assert [dataset["share"] for dataset in manifest(out)["datasets"]] == [0.25, 0.75]

    mixture["datasets"]["again"] = mixture["datasets"]["arm"] | {"options": {"recipe": "subtask_joint"}}
    assert "Only again had to be built" in bake(command, tmp_path, mixture, out)
    assert stamps(out / "arm") | stamps(out / "cart") == before
    bake("build", tmp_path, mixture, tmp_path / "fresh")
    assert files(out) == files(tmp_path / "fresh")


def test_update_follows_the_file_and_decodes_nothing_for_it(tmp_path, out):
    bake("build", tmp_path, document(), out)
    wider = document(widths={STATE: 12, "action": 8})
    assert "a different build" in run("build", save(tmp_path, wider), out).err
    assert " 0 encoded" in bake("update", tmp_path, wider, out)
    assert samples(out / "cart")[0][f"{STATE}.npy"].shape == (12,)


def test_swapping_two_slots_swaps_their_pictures(tmp_path, mixed, out):
    mixture = document()
    bake("build", tmp_path, mixture, out)
    mixture["datasets"]["arm"]["cameras"] = {"base": "wrist", "wrist": "front"}
    assert " 0 encoded" in bake("update", tmp_path, mixture, out)
    for swapped, original in zip(samples(out / "arm"), samples(mixed / "arm"), strict=True):
        assert swapped[f"{BASE}.jpg"] == original[f"{WRIST}.jpg"]


def test_a_dataset_that_leaves_the_file_keeps_its_folder(tmp_path, out):
    mixture = document()
    bake("build", tmp_path, mixture, out)
    before = files(out / "cart")
    del mixture["datasets"]["cart"]
    assert "No longer in the mixture: cart" in bake("update", tmp_path, mixture, out)
    assert [dataset["name"] for dataset in manifest(out)["datasets"]] == ["arm"]
    assert files(out / "cart") == before


@pytest.mark.parametrize(
    ("damage", "runner"),
    [
        (overwrite_the_middle, "with_beam"),
        (lambda root: (root / FRONT_VIDEO).unlink(), "inline"),
        (lambda root: shutil.rmtree(root / "meta"), "inline"),
    ],
    ids=["only decoding shows it", "a header shows it", "it does not open"],
)
def test_a_broken_dataset_is_named_and_the_others_stay_built(damage, runner, request, tmp_path, copy, mixed, out):
    request.getfixturevalue(runner)
    damage(copy("declared_types"))
    mixture = document()
    mixture["datasets"]["arm"]["path"] = "source/declared_types"
    ran = run("build", save(tmp_path, mixture), out)
    assert ran.status == 1
    assert ran.err.startswith("robobake: arm: ")
    assert not (out / "manifest.json").exists()
    finished = stamps(out / "cart")

    assert "Only arm had to be built" in bake("build", tmp_path, document(), out)
    assert stamps(out / "cart") == finished
    assert files(out) == files(mixed)


def test_a_failed_update_leaves_a_manifest_that_is_true(tmp_path, copy, out):
    mixture = document()
    for name, dataset in (("arm", "declared_types"), ("cart", "embedded_images")):
        mixture["datasets"][name]["path"] = str(copy(dataset))
    bake("build", tmp_path, mixture, out)
    overwrite_the_middle(tmp_path / "source/declared_types")
    edit_column(tmp_path / "source/embedded_images" / DATA, "action", lambda value, _: value[::-1])
    before = manifest(out / "cart")["fingerprint"]

    assert run("update", save(tmp_path, mixture), out).status == 1
    assert manifest(out / "cart")["fingerprint"] != before
    for dataset in manifest(out)["datasets"]:
        assert dataset["fingerprint"] == manifest(out / dataset["name"])["fingerprint"]


def test_a_mixture_and_a_single_build_never_share_a_folder(tmp_path, mixed, out):
    single = build(DATASETS / "edge_cases", out)
    assert "not a mixture" in run("build", save(tmp_path, document()), single, "--overwrite").err
    assert "that of a mixture" in run("build", DATASETS / "edge_cases", mixed, "--overwrite").err
    assert "one dataset of a mixture" in run("update", DATASETS / "declared_types", mixed / "arm").err


def test_an_edited_card_stays_and_a_lost_manifest_comes_back(tmp_path, out):
    mixture = document()
    bake("build", tmp_path, mixture, out)
    (out / "README.md").write_text("Our mixture.\n")
    (out / "manifest.json").unlink()
    mixture["datasets"]["cart"]["weight"] = 3
    assert "README.md has your edits" in bake("update", tmp_path, mixture, out)
    assert (out / "README.md").read_text() == "Our mixture.\n"
    assert [dataset["share"] for dataset in manifest(out)["datasets"]] == [0.5, 0.5]


def test_an_entry_chooses_its_own_frames(tmp_path, mixed, out):
    mixture = document()
    mixture["datasets"]["arm"]["options"] = {"where": "frame_index>=3", "exclude-episodes": "1"}
    bake("build", tmp_path, mixture, out)
    rows = rows_of("declared_types")
    wanted = [row["index"] for row in rows if row["frame_index"] >= 3 and row["episode_index"] != 1]
    assert sorted(sample["json"]["index"] for sample in samples(out / "arm")) == wanted
    assert len(samples(out / "cart")) == len(samples(mixed / "cart"))


@pytest.mark.parametrize("command", ["build", "check"])
def test_advice_to_leave_out_a_camera_can_be_followed_in_the_file(command, tmp_path, copy, out):
    mixture = document()
    root = copy("declared_types")
    shutil.rmtree(root / "videos" / FRONT)
    mixture["datasets"]["arm"]["path"] = str(root)
    ran = run(command, save(tmp_path, mixture), *([out] if command == "build" else []))
    assert ran.status == 1
    assert "set its slot to null under that dataset's `cameras`" in ran.out + ran.err
    assert "without the dashes" not in ran.out + ran.err

    mixture["datasets"]["arm"]["cameras"]["base"] = None
    bake("build", tmp_path, mixture, out)
    assert samples(out / "arm")[0]["json"]["missing_cameras"] == [BASE]
