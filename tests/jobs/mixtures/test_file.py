"""Reading a mixture file. Only `meta/info.json` is read, so these datasets have nothing else."""

import json
import textwrap

import fsspec
import pytest

from robobake.jobs.arguments import parse_arguments, settings_of
from robobake.jobs.mixtures import found
from robobake.jobs.mixtures.file import is_mixture_file, load_mixture
from robobake.jobs.mixtures.likeness import window_seconds
from robobake.recipes import load_recipe
from robobake.recipes.library import bundled_text
from robobake.schemas.dataset import Feature
from robobake.schemas.errors import EnvironmentalError, RobobakeError
from robobake.schemas.mixture import DATASET_NAME
from robobake.schemas.reshaping import ColumnSlice, Reshaping
from robobake.schemas.sample import key_prefix, name_members
from robobake.storage import LocalStore

IMAGES = "observation.images."


def camera(width=64, height=48, **info):
    return {"dtype": "video", "shape": [height, width, 3], "info": info}


def vector(*shape, dtype="float32"):
    return {"dtype": dtype, "shape": list(shape)}


ARM = {IMAGES + "top": camera(), IMAGES + "wrist": camera(), "observation.state": vector(6), "action": vector(7)}
HAND = {
    IMAGES + "head": camera(320, 240),
    IMAGES + "side": camera(),
    "observation.joints": vector(4, dtype="float64"),
    "observation.grip": vector(1, dtype="bool"),
    "action": vector(9),
    "grid": vector(2, 2),
}
MIXTURE = """\
cameras: [base, wrist]
widths: {observation.state: 8, action: 10}
options: {recipe: subtask, size: 32x24, window: "action=0:16"}
datasets:
  arm:
    path: arm
    weight: 3
    cameras: {base: top}
  hand:
    path: hand
    weight: 1
    embodiment: five-fingers
    cameras: {base: head}
    features:
      observation.state: ["joints[1:4]", grip]
    options: {window: "action=0:48:3"}
"""


def info_text(features, fps=10, **fields):
    return json.dumps({"codebase_version": "v3.0", "fps": fps, "features": features, **fields})


@pytest.fixture
def dataset(tmp_path):
    def write(name, features=ARM, **fields):
        (tmp_path / name / "meta").mkdir(parents=True, exist_ok=True)
        (tmp_path / name / "meta/info.json").write_text(info_text(features, **fields))

    write("arm", robot_type="so100")
    write("hand", HAND, fps=30)
    return write


@pytest.fixture
def load(tmp_path, dataset):
    def load_text(text, *words):
        (tmp_path / "mix.yaml").write_text(textwrap.dedent(text))
        return load_mixture(tmp_path / "mix.yaml", None, command_line(*words))

    return load_text


def command_line(*words):
    return parse_arguments(["build", "mix.yaml", "out", *words])


def settings_under(load, options, *words):
    return load(f"options: {options}\ndatasets: {{arm: {{path: arm}}}}", *words).entries[0].settings


def test_each_dataset_is_reshaped_as_the_file_says(load, tmp_path):
    mixture = load(MIXTURE)
    arm, hand = mixture.entries
    assert hand.settings.reshaping == Reshaping(
        dataset="hand",
        embodiment="five-fingers",
        cameras={IMAGES + "base": IMAGES + "head"},
        empty_slots={IMAGES + "wrist": Feature("video", (24, 32, 3))},
        sources={
            "observation.state": (ColumnSlice("observation.joints", 1, 4), ColumnSlice("observation.grip")),
            "action": (ColumnSlice("action"),),
        },
        features={"observation.state": Feature("float32", (8,)), "action": Feature("float32", (10,))},
    )
    assert arm.settings.reshaping.cameras == {IMAGES + "base": IMAGES + "top", IMAGES + "wrist": IMAGES + "wrist"}
    assert arm.settings.reshaping.embodiment == "so100"
    assert (arm.name, arm.weight, arm.store.url) == ("arm", 3, str(tmp_path / "arm"))
    assert hand.place.endswith("mix.yaml, line 9")
    assert hand.settings.cameras == (IMAGES + "base", IMAGES + "wrist")
    assert hand.settings.pictures == arm.settings.pictures
    assert hand.recipe.definition == load_recipe("subtask").definition
    assert window_seconds(arm.settings, 10) == window_seconds(hand.settings, 30) == {"action": 1.6}
    assert len(mixture.notes) == 1
    assert "hand (side)" in mixture.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("widths:", "widht:", 2, "Did you mean 'widths'"),
        ("weight: 3", "wieght: 3", 7, "Did you mean 'weight'"),
        ("base: top", "base: topp", 8, "Did you mean 'top'"),
        ("base: top", "bsae: top", 8, "Did you mean 'base'"),
        ("base: top", "base: top, wrist: top", 8, "fills two slots"),
        ("[base, wrist]", "[base, wirst]", 1, "no dataset fills the slot 'wirst'"),
        ("[base, wrist]", "[base, Base]", 1, "repeated"),
        ("[base, wrist]", "[base, ../up]", 1, "cannot name a slot"),
        ("[base, wrist]", "", 8, "Add a top-level `cameras`"),
        ("grip]", "gripp]", 15, "Did you mean 'grip'"),
        ("grip]", "grid]", 15, "only a row of numbers"),
        ("[1:4]", "[1:5]", 15, "has 4 values"),
        ("[1:4]", "[2:2]", 15, "empty"),
        ("[1:4]", "[0:4:2]", 15, "Write a slice like"),
        ('"joints[1:4]"', "joints[1:4]", 15, "Put each slice in quotes"),
        ("      observation.state:", "      observation.stat:", 15, "Did you mean 'observation.state'"),
        ('observation.state: ["joints[1:4]", grip]', "", 9, "`features: {observation.state: ["),
        ("action: 10", "action: 8", 2, "too small for hand (9). Raise it to 9"),
        ("action: 10", "action: 10.5", 2, "whole number"),
        ("action: 10", "action: ", 2, "no value"),
        ("action: 10", "action: 10, timestamp: 1", 2, "cannot name a feature"),
        ("    weight: 1\n", "\n", 9, "Give every dataset one, or none"),
        *[("weight: 3", f"weight: {bad}", 7, "") for bad in ("0", "-1", ".inf", ".nan", "1e999", "yes", "1:30", "")],
        ("datasets:", "alpha: 0.5\ndatasets:", 4, "Remove it, or the weights"),
        *[("  arm:", f"  {bad}:", 5, "cannot name a dataset") for bad in ("../arm", "/arm", "manifest.json", "a b")],
        ("  arm:", "  default:", 5, "Rename it"),
        ("  arm:", "  Meta:", 5, "Rename it"),
        ("  hand:", "  ARM:", 9, "share its folder"),
        ("  hand:", "  empty:\n  hand:", 9, "needs a `path`"),
        ("path: arm", "path: nowhere/*", 6, "matches no folder"),
        ("size: 32x24", "sise: 32x24", 3, "Did you mean 'size'"),
        ("size: 32x24", "size: 32", 3, "write it like 224x224"),
        ("size: 32x24", "size: 32x24, max-side: 9", 3, "not both"),
        ("size: 32x24", "stride: 0", 3, "out of range"),
        ("size: 32x24", "stride: [1, 2]", 3, "one value"),
        ("size: 32x24", "keep: some", 3, "Choose from: all"),
        ("size: 32x24", "episodes: 0:1,3", 3, "in quotes"),
        ("size: 32x24", "no-shuffle: maybe", 3, "true or false"),
        ("size: 32x24", "no-shuffle", 3, "true or false"),
        ("size: 32x24", "shuffle: false", 3, "`no-shuffle: true`"),
        ("size: 32x24", "workers: 2", 3, "on the command line"),
        ("size: 32x24", "features: action", 3, "`widths`"),
        ("size: 32x24", "no-images: true", 3, "`cameras: []`"),
        ("recipe: subtask", "recipe: subtsk", 3, "Did you mean 'subtask'"),
        ("action=0:48:3", "acton=0:48:3", 16, "Did you mean 'action'"),
        ("size: 32x24, ", "", 9, "64x48 (arm), 320x240 (hand). Give one `size`"),
        ("0:48:3", "0:48", 9, "16 steps (arm), 48 steps (hand)"),
        ('"action=0:48:3"', '["action=0:16", "base=-1:1"]', 9, "none (arm), offsets [-1, 0] (hand)"),
        ('"action=0:48:3"', '"action=0:16", image-format: png', 9, "jpg (arm), png (hand)"),
    ],
)
def test_a_mistake_gives_its_line_and_the_fix(load, old, new, line, words):
    assert MIXTURE.count(old) == 1
    with pytest.raises(RobobakeError) as refusal:
        load(MIXTURE.replace(old, new))
    assert f"mix.yaml, line {line}: " in refusal.value.message
    assert words in refusal.value.message
    assert refusal.value.fault == "input"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("{episodes: 1:30}", "--episodes 1:30"),
        ("{episodes: 010}", "--episodes 10"),
        ("{episodes: [0:16, 1:30, 45]}", "--episodes 0:16,1:30,45"),
        ("{<<: {episodes: 2:10}, stride: 010}", "--episodes 2:10 --stride 10"),
        ("{val: 1e-1}", "--val 0.1"),
        ("{no-shuffle: yes, rephrase-tasks: no}", "--no-shuffle"),
        ("{no-shuffle: false, keep: targets}", "--keep targets"),
        ("{language: [task=a, subtask=b]}", "--language task=a --language subtask=b"),
    ],
)
def test_an_option_means_what_it_does_on_the_command_line(load, options, words):
    loaded = settings_under(load, options)
    expected = settings_of(command_line(*words.split()))
    for field in ("episodes", "stride", "val", "shuffle", "rephrase_tasks", "keep", "language"):
        assert getattr(loaded, field) == getattr(expected, field)


def test_a_choice_may_look_like_a_number(load):
    assert settings_under(load, "{subsampling: 420}").pictures.subsampling == "420"


def test_a_datasets_options_beat_the_command_lines_which_beat_the_common_ones(load):
    text = """
    options: {stride: 2, seed: 5, val: 0.5, size: 8x8, recipe: subtask}
    datasets:
      common: {path: arm}
      own: {path: arm, options: {stride: 4, val: null, recipe: subtask_mem}}
    """
    common, other = load(text, "--stride", "3", "--max-side", "32", "--recipe", "subtask_joint").entries
    assert (common.settings.stride, common.settings.seed, common.settings.val) == (3, 5, 0.5)
    assert (other.settings.stride, other.settings.seed, other.settings.val) == (4, 5, None)
    assert (common.settings.pictures.size, common.settings.pictures.max_side) == (None, 32)
    assert common.recipe.definition == load_recipe("subtask_joint").definition
    assert other.recipe.definition == load_recipe("subtask_mem").definition


@pytest.mark.parametrize("words", ["--cameras top", "--no-images", "--features action", "--name mine"])
def test_the_command_line_cannot_choose_what_the_files_keys_do(load, words):
    with pytest.raises(RobobakeError, match=f"{words.split()[0]} does not go with a mixture"):
        load(MIXTURE, *words.split())


def test_files_are_found_beside_the_mixture_file(load, tmp_path):
    (tmp_path / "mine.yaml").write_text(bundled_text("subtask_mem"))
    entry = load("datasets: {arm: {path: arm, options: {recipe: mine.yaml, annotations: labels.csv}}}").entries[0]
    assert entry.recipe.definition == load_recipe("subtask_mem").definition
    assert entry.settings.annotations == (str(tmp_path / "labels.csv"),)


def test_json_with_tabs_reads_as_the_same_yaml(load):
    document = {"widths": {"action": 9}, "datasets": {"7": {"path": "arm", "weight": 1e-05}}}
    entry = load(json.dumps(document, indent="\t")).entries[0]
    assert (entry.name, entry.weight, entry.settings.features) == ("7", 1e-05, ("action",))


def test_by_default_what_all_have_in_one_shape_is_kept(load, dataset):
    shared = {"done": vector(1, dtype="bool"), "grid": vector(2, 2, dtype="int64"), "remark": {"dtype": "string"}}
    dataset("one", ARM | shared)
    changed = {IMAGES + "top": camera(32, 32), "action": vector(8), "observation.state": vector(6, dtype="float64")}
    dataset("two", ARM | shared | changed)
    mixture = load("datasets: {one: {path: one}, two: {path: two}}")
    for entry in mixture.entries:
        assert entry.settings.reshaping.embodiment == entry.name
        assert entry.settings.reshaping.cameras == {IMAGES + "wrist": IMAGES + "wrist"}
        assert entry.settings.reshaping.sources["remark"] == (ColumnSlice("remark"),)
        assert entry.settings.reshaping.features == {
            "observation.state": Feature("float32", (6,)),
            "done": Feature("bool", (1,)),
            "grid": Feature("int64", (2, 2)),
            "remark": Feature("string"),
        }
    assert "one (top), two (top)" in mixture.notes[0]
    assert "one shape: action." in mixture.notes[1]


def test_a_joined_feature_needs_no_widths_if_its_shapes_agree(load):
    text = 'datasets: {arm: {path: arm}, hand: {path: hand, features: {action: "action[%s]"}}}'
    assert load(text % "-7:").entries[1].settings.reshaping.sources == {"action": (ColumnSlice("action", 2, 9),)}
    with pytest.raises(RobobakeError, match=r"another shape in arm. To pad it, add a top-level `widths`"):
        load(text % "3")


def test_a_camera_fills_its_namesake_unless_told_otherwise(load):
    text = """
    cameras: [top, wrist]
    datasets:
      plain: {path: arm}
      moved: {path: arm, cameras: {top: wrist}}
      emptied: {path: arm, cameras: {wrist: null}}
    """
    _, moved, emptied = (entry.settings.reshaping for entry in load(text).entries)
    assert moved.cameras == {IMAGES + "top": IMAGES + "wrist"}
    assert emptied.cameras == {IMAGES + "top": IMAGES + "top"}
    assert moved.empty_slots == emptied.empty_slots == {IMAGES + "wrist": Feature("video", (48, 64, 3))}


def test_a_slot_is_depth_everywhere_or_nowhere(load, dataset):
    dataset("deep", {IMAGES + "top": camera(is_depth_map=True)})
    text = "cameras: [top]\ndatasets: {deep: {path: deep}, other: {path: %s}}"
    assert load(text % "hand").entries[1].settings.reshaping.empty_slots[IMAGES + "top"].is_depth
    with pytest.raises(RobobakeError, match=r"depth \(deep\), colour \(other\)"):
        load(text % "arm")


def test_a_note_says_when_windows_differ_in_seconds(load):
    notes = load(MIXTURE.replace("0:48:3", "0:16")).notes
    assert "action lasts from 0.533 s in hand to 1.6 s in arm" in notes[-1]


def test_a_pattern_gives_its_datasets_in_order_under_safe_and_distinct_names(load, dataset, tmp_path):
    folders = ["A", "a", "b.1", "x" * 120 + "1", "x" * 120 + "2", "é"]
    for folder in reversed(folders):
        dataset(f"many/{folder}")
    (tmp_path / "many/scraps").mkdir()
    (tmp_path / "many/README.md").touch()
    mixture = load("cameras: [top]\ndatasets: {all: {path: many/*, weight: 2}}")
    assert [entry.store.url for entry in mixture.entries] == [str(tmp_path / "many" / folder) for folder in folders]
    assert {(entry.group, entry.weight) for entry in mixture.entries} == {("all", 2)}
    names = [entry.name for entry in mixture.entries]
    assert names[2] == "all-b-1"
    assert all(map(DATASET_NAME.fullmatch, names))
    assert len({name.lower() for name in names}) == len(folders)
    assert len({key_prefix(entry.settings.name) for entry in mixture.entries}) == len(folders)
    assert len(mixture.notes) == 2
    assert mixture.notes[0].endswith(": scraps.")
    assert "and 3 more are left out" in mixture.notes[1]


def test_a_match_may_not_take_another_datasets_name(load):
    with pytest.raises(RobobakeError, match="line 3: 'all-arm' would share its folder"):
        load("datasets:\n  all-arm: {path: hand}\n  all: {path: a*}")


def test_some_matches_may_lack_a_camera_that_is_named(load):
    mixture = load("cameras: [base]\ndatasets: {all: {path: '*', cameras: {base: top}}}")
    assert [list(entry.settings.reshaping.empty_slots) for entry in mixture.entries] == [[], [IMAGES + "base"]]
    assert "is not in all-hand" in mixture.notes[0]


def test_brackets_in_a_folders_name_are_no_pattern(load, dataset):
    dataset("take[1]")
    dataset("take1")
    assert load("datasets: {take: {path: 'take[1]'}}").entries[0].store.url.endswith("take[1]")


@pytest.mark.parametrize("length", [50, 90])
def test_members_are_named_alike_whatever_the_datasets_are_called(load, dataset, length):
    dataset("long", {"f" * length: vector(1)})
    entries = load(f"datasets: {{a: {{path: long}}, {'b' * 60}: {{path: long}}}}").entries
    first, second = (name_members(entry.settings.reshaping.features, entry.settings) for entry in entries)
    assert first == second
    assert all(key_prefix(entry.settings.name) == entry.settings.name for entry in entries)


def test_a_mixture_and_its_patterns_may_be_remote(tmp_path):
    memory = fsspec.filesystem("memory")
    root = f"/{tmp_path.name}"
    for folder in ("b", "a"):
        memory.pipe(f"{root}/data/{folder}/meta/info.json", info_text(ARM).encode())
    memory.pipe(f"{root}/files/mine.yaml", bundled_text("subtask").encode())
    memory.pipe(f"{root}/files/mix.yaml", b"options: {recipe: mine.yaml}\ndatasets: {all: {path: ../data/*}}")
    entries = load_mixture(f"memory://{root}/files/mix.yaml").entries
    assert [entry.store.url for entry in entries] == [f"memory://{root}/data/{folder}" for folder in "ab"]
    assert entries[0].recipe.definition == load_recipe("subtask").definition
    memory.rm(root, recursive=True)


def test_a_dataset_that_cannot_be_read_is_set_aside(load, tmp_path):
    (tmp_path / "arm/meta/info.json").write_text("{")
    mixture = load(MIXTURE)
    assert [entry.name for entry in mixture.entries] == ["hand"]
    assert "line 6: meta/info.json is not valid JSON" in mixture.broken["arm"].message
    assert list(load("datasets: {gone: {path: gone}}").broken) == ["gone"]


def test_an_error_of_the_environment_is_raised(load, monkeypatch):
    def fail(*_):
        raise EnvironmentalError("The disk is away.")

    monkeypatch.setattr(LocalStore, "list", fail)
    with pytest.raises(EnvironmentalError, match="line 6: The disk is away"):
        load(MIXTURE)


def test_limits_are_stated(load, monkeypatch):
    monkeypatch.setattr(found, "MAX_DATASETS", 2)
    with pytest.raises(RobobakeError, match=r"line 3: .* limit of 2 datasets"):
        load("datasets:\n  one: {path: arm}\n  all: {path: '*'}")
    with pytest.raises(RobobakeError, match="limit for a mixture file"):
        load("#" * 300_000)


def test_a_mixture_file_is_told_from_a_dataset(tmp_path):
    (tmp_path / "folder.yaml").mkdir()
    (tmp_path / "plain").touch()
    assert all(map(is_mixture_file, [tmp_path / "plain", tmp_path / "gone.YML", "s3://bucket/mix.json?version=2"]))
    assert not any(map(is_mixture_file, [tmp_path / "folder.yaml", tmp_path / "gone", "hf://datasets/org/name"]))
    with pytest.raises(RobobakeError, match=r"There is no file .*gone.yaml"):
        load_mixture(tmp_path / "gone.yaml")
