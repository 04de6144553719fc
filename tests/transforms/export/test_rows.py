"""What an export holds."""

import io
import json
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

from robobake.transforms.export import planning, writing
from tests.edits import DATA, edit_column, edit_feature, picture_bytes
from tests.exports import export, exported_rows, plain_text, target_texts
from tests.jobs.mixtures.pair import PAIR, write_mixture
from tests.support import (
    FORMATS,
    FRONT,
    WRIST,
    barcode,
    expected,
    files,
    manifest,
    pixels,
    run,
    samples,
    shards,
    total_size,
)
from tests.support import build as build_of

NAME = "annotated_video"


def with_targets(out, split="train"):
    return {sample["__key__"]: sample for sample in samples(out, split) if any(target_texts(sample["json"]))}


@pytest.fixture
def small_files(monkeypatch, inline):
    monkeypatch.setattr(planning, "FILE_BYTES", 300_000)
    monkeypatch.setattr(writing, "_GROUP_BYTES", 100_000)


def test_each_sample_with_a_target_is_a_row_of_lerobots_rendering_and_the_builds_pictures(clean, out, small_files):
    build = clean(NAME)
    rows = exported_rows(export(build, out))
    stored = with_targets(build)
    assert sorted(row["key"] for row in rows) == sorted(stored)
    assert len(files(out, "*.parquet")) > 5
    reference = expected(NAME)
    for row in rows:
        sample = stored[row["key"]]
        *asked, answer = map(plain_text, reference[sample["json"]["index"]]["messages"])
        cameras = {"ask_vqa_top": [FRONT], "ask_vqa_wrist": [WRIST]}.get(row["branch"], [FRONT, WRIST])
        assert row["messages"] == [
            {"role": "user", "content": "<image>" * len(cameras) + "\n".join(asked)},
            {"role": "assistant", "content": answer},
        ]
        assert [image["bytes"] for image in row["images"]] == [sample[f"{camera}.jpg"] for camera in cameras]
        assert json.loads(row["tools"]) == manifest(build)["tools"]
        assert [row["episode_index"], row["frame_index"]] == [sample["json"][key] for key in list(row)[-2:]]


def test_no_shard_stays_in_memory(clean, tmp_path, inline):
    build = clean(NAME)
    export(build, tmp_path / "first")  # whatever is imported or cached once
    tracemalloc.start()
    try:
        export(build, tmp_path / "second")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < total_size(shards(build)) / 10


def test_the_card_and_the_dataset_info_name_each_split(clean, out):
    build = clean(NAME, "--val", "0.3", "--no-images")
    export(build, out)
    header = yaml.safe_load((out / "README.md").read_text().split("---\n")[1])
    info = json.loads((out / "dataset_info.json").read_text())
    assert header["configs"][0]["data_files"] == [{"split": split, "path": f"{split}/*.parquet"} for split in info]
    assert list(info) == ["train", "val"]
    for split, entry in info.items():
        rows = exported_rows(out, entry["file_name"])
        assert {row["key"] for row in rows} == set(with_targets(build, split))
        assert f"| {split} | {len(rows)} |" in (out / "README.md").read_text()
        assert not any(row["images"] or "<image>" in str(row["messages"]) for row in rows)


def test_a_file_without_rows_is_not_kept(clean, out, monkeypatch, inline):
    monkeypatch.setattr(planning, "FILE_BYTES", 8_000)
    build = clean(NAME, "--episodes", "0", "--no-images")
    export(build, out)
    counts = [pq.read_metadata(path).num_rows for path in (out / "train").iterdir()]
    assert min(counts) == 1
    assert sum(counts) == len(with_targets(build))


def test_cameras_are_chosen_for_the_turns_that_name_none(clean, out):
    for row in exported_rows(export(clean(NAME), out, "--cameras", "wrist")):
        camera = FRONT if row["branch"] == "ask_vqa_top" else WRIST
        assert [image["path"] for image in row["images"]] == [f"{row['key']}.{camera}.jpg"]


def test_a_window_gives_the_frame_of_the_sample_or_an_error(clean, out):
    ran = run("export", clean(NAME, "--episodes", "0,1", "--window", "front=-2:0"), out)
    assert (ran.status, f"The window of {FRONT} lacks the offset 0" in ran.err) == (1, True)
    build = clean(NAME, "--episodes", "0,1", "--window", "front=-2:2")
    stored = with_targets(build)
    for row in exported_rows(export(build, out)):
        assert barcode(pixels(row["images"][0]["bytes"])) == stored[row["key"]]["json"]["index"]


def test_depth_becomes_grey_that_survives_a_trainers_conversion(copy, tmp_path, out):
    dataset = copy("embedded_images")
    depths = picture_bytes(np.tile(np.repeat([510, 2550], 64), (96, 1)).astype(np.uint16))
    edit_column(dataset / DATA, FRONT, lambda *_: depths)
    edit_feature(dataset, FRONT, shape=[96, 128, 1])
    built = build_of(dataset, tmp_path / "built", "--recipe", "subtask_joint", "--stride", "20")
    (image,) = exported_rows(export(built, out, "--cameras", "front"))[0]["images"]
    assert np.asarray(Image.open(io.BytesIO(image["bytes"])).convert("RGB"))[0, [0, -1], 0].tolist() == [51, 255]


@pytest.mark.parametrize("build", [FORMATS / "1", FORMATS / "2/single"])
def test_a_build_of_any_format_version_is_exported(build, out):
    assert {row["key"] for row in exported_rows(export(build, out))} == set(with_targets(build)) != set()


def test_a_mixture_is_one_epoch_by_its_weights_with_every_file_and_row_group_mixed(tmp_path, out, small_files):
    always = "{messages: [{role: assistant, content: go, stream: high_level, target: true}]}"
    (tmp_path / "always.yaml").write_text(always)
    text = PAIR.replace("recipe: subtask,", "recipe: always.yaml, render-unannotated: true, val: 0.3,")
    mixed = tmp_path / "mixed"
    assert run("build", write_mixture(tmp_path, text), mixed).status == 0
    export(mixed, out)

    stored = {name: with_targets(mixed / name) for name in ("filmed", "stills")}
    rows = exported_rows(out)
    assert len(rows) == len(stored["filmed"]) + len(stored["stills"])
    repeats = {name: Counter(row["key"] for row in rows if row["dataset"] == name) for name in stored}
    assert repeats["stills"].total() == pytest.approx(0.75 * len(rows), abs=1)
    assert set(repeats["filmed"].values()) == {1}
    assert set(repeats["stills"]) == set(stored["stills"])
    assert max(repeats["stills"].values()) - min(repeats["stills"].values()) <= 1
    assert len(files(out / "train")) > 2
    for first in range(len(rows) - 20):
        assert 3 <= [row["dataset"] for row in rows[first : first + 20]].count("filmed") <= 7
    assert {(row["dataset"], len(row["images"])) for row in rows} == {("filmed", 2), ("stills", 1)}

    held_out = [key for name in stored for key in with_targets(mixed / name, "val")]
    assert sorted(row["key"] for row in exported_rows(out, "val")) == sorted(held_out)
