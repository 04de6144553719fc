"""`demo`, `check`, `preview` and `verify`."""

import json
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import xxhash

from tests.edits import DATA, FRONT_VIDEO, edit_column, edit_data
from tests.support import CONFORMANCE, DATASETS, RECIPE, ROOT, build, check, expected, manifest, run, samples, shards

NAME = "annotated_video"


def test_the_demo_and_all_that_it_suggests_work(tmp_path):
    ran = run("demo", tmp_path / "my demo")
    assert ran.status == 0 and "540 samples" in ran.out and "Previous memory" in ran.out
    suggestions = [shlex.split(line)[1:] for line in ran.out.partition("Try next:\n")[2].splitlines()]
    assert [run(*words).status for words in suggestions] == [0, 0, 0]
    assert "already built" in run("demo", tmp_path / "my demo").out


def test_the_demo_leaves_other_datasets_alone(tmp_path):
    shutil.copytree(DATASETS / "edge_cases", tmp_path / "dataset")
    assert "not the demo's" in run("demo", tmp_path).err


def test_help_imports_nothing_heavy():
    code = "import sys, robobake.jobs.cli; sys.exit(any(it in sys.modules for it in ('apache_beam', 'pyarrow', 'av')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (NAME, ()),
        (NAME, ("--keep", "targets", "--stride", "3", "--episodes", "2:7")),
        ("edge_cases", ()),
        ("partly_annotated", ()),
    ],
)
def test_check_predicts_a_builds_counts(name, options, clean):
    report, out = check(DATASETS / name, "--recipe", RECIPE, *options), clean(name, *options)
    built = [sample["json"] for sample in samples(out)]
    assert +Counter(report["branches"]) == Counter(it["branch"] for it in built if it["branch"])
    assert len(report["branches"]) == 6
    assert (report["samples"], report["fallbacks"]) == (len(built), sum(it["fallback"] for it in built))
    assert report["frames"] == len(built) + sum(report["left_out"].values())
    assert report["notes"] == manifest(out)["findings"]["notes"]
    assert 0.5 < report["estimated_bytes"] / sum(map(len, shards(out).values())) < 2


def test_check_describes_a_dataset_without_a_recipe():
    ran = run("check", DATASETS / NAME)
    assert ran.status == 0
    assert all(
        text in ran.out for text in ("8 episodes", "576 frames", "observation.images.wrist", "128 × 96", "task_aug")
    )


def test_check_lists_every_problem_at_once(copy, tmp_path):
    root = copy(NAME)
    edit_column(root / DATA, "language_events", lambda rows, it: [{"style": "vqa"}] if it["index"] == 200 else rows)
    edit_data(root, lambda table: table[:-1])
    (root / FRONT_VIDEO).unlink()
    recipe = CONFORMANCE / "ambiguous/no_camera.yaml"
    kinds = {problem["kind"] for problem in check(root, "--recipe", recipe)["problems"]}
    assert kinds == {"language row", "missing frames", "missing video", "ambiguous binding"}
    ran = run("check", root, "--recipe", recipe)
    assert ran.status == 1 and "missing frames (2)" in ran.out


def test_preview_prints_a_sample_of_each_branch(clean):
    of_dataset, of_build = run("preview", DATASETS / NAME, "--recipe", RECIPE), run("preview", clean(NAME))
    assert of_dataset.status == 0 and of_dataset.out == of_build.out
    assert all(f"{branch}: episode" in of_build.out for branch in manifest(clean(NAME))["recipe"]["blend"])


def test_annotations_cannot_steer_the_terminal(copy):
    edit_column(
        (root := copy("declared_types")) / DATA,
        "language_persistent",
        lambda rows, _: [it | {"content": "\x1b[2J"} for it in rows],
    )
    printed = run("preview", root, "--recipe", "subtask").out
    assert "\x1b" not in printed and r"\x1b[2J" in printed


def test_a_manifest_shows_only_annotations_that_its_samples_show(clean):
    timelines = manifest(clean(NAME, "--recipe", "subtask"))["findings"]["timelines"]
    assert {entry["lane"] for timeline in timelines for entry in timeline["entries"]} == {"subtask"}


@pytest.fixture
def built(clean, tmp_path):
    return shutil.copytree(clean(NAME), tmp_path / "built")


def test_verify_passes_a_whole_build(built):
    ran = run("verify", built)
    assert ran.status == 0 and f"{len(expected(NAME))} samples" in ran.out


def test_verify_names_a_flipped_bit_a_cut_shard_and_a_missing_one(built):
    flipped, cut, missing, stray = (built / f"train/shard-00000{number}.tar" for number in (1, 3, 5, 9))
    shutil.copy(flipped, stray)
    (data := bytearray(flipped.read_bytes()))[200_000] ^= 1
    flipped.write_bytes(data)
    cut.write_bytes(cut.read_bytes()[:-512])
    missing.unlink()
    (built / "train/shard-000006.tar.idx").unlink()
    ran = run("verify", built)
    assert ran.status == 1 and len(ran.out.splitlines()) == 5
    for text in (
        "1.tar is damaged",
        "3.tar is cut short",
        "5.tar is missing",
        "6.tar.idx is missing",
        "9.tar is not in",
    ):
        assert text in ran.out


def test_verify_looks_inside_shards_whose_checksums_match(built):
    def replace(number, data):
        (built / listed[number]["path"]).write_bytes(data)
        listed[number].update(size=len(data), checksum=xxhash.xxh128_hexdigest(data))

    listed = (document := manifest(built))["splits"]["train"]["shards"]
    data = list(shards(built).values())
    replace(1, data[0])
    replace(2, data[2].replace(b".action.npy", b".motion.npy", 1))
    listed[3]["samples"] += 1
    (built / "manifest.json").write_text(json.dumps(document))
    printed = run("verify", built).out
    for text in (
        "1.tar has 72 repeated keys",
        "2.tar has no action.npy member",
        "3.tar has a count of 72 samples, not 73",
    ):
        assert text in printed


def test_deleting_a_damaged_shard_and_building_again_mends_it(built, clean):
    (built / "train/shard-000002.tar").unlink()
    assert shards(build(DATASETS / NAME, built)) == shards(clean(NAME))


def test_a_newer_format_is_refused_by_name(built):
    (built / "manifest.json").write_text(json.dumps(manifest(built) | {"format_version": 2}))
    assert "Upgrade robobake" in run("verify", built).err


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/formats").iterdir()), ids=lambda path: path.name)
def test_a_build_of_every_format_version_still_opens(stored, out):
    assert manifest(stored)["format_version"] == int(stored.name)
    assert run("verify", stored).status == run("preview", stored, "--output", out).status == 0
