"""robobake writes what LeRobot renders, with each frame's own pictures and arrays."""

import re

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from robobake.recipes import Frame, load_recipe, render
from tests.support import (
    CONFORMANCE,
    DATASETS,
    FRONT,
    WRIST,
    barcode,
    build,
    expected,
    pixels,
    psnr,
    refused,
    rendered,
    samples,
)

CASES = [(it.parent.name, it.name.removesuffix(".jsonl.gz")) for it in sorted(CONFORMANCE.glob("expected/*/*.gz"))]


def recipe_of(case):
    name = case.removesuffix(".rephrased")
    return path if (path := CONFORMANCE / "recipes" / f"{name}.yaml").exists() else name


def rows_of(dataset):
    return [row for path in sorted((DATASETS / dataset).glob("data/*/*")) for row in pq.read_table(path).to_pylist()]


@pytest.mark.parametrize(("dataset", "case"), CASES)
def test_every_frame_renders_as_in_lerobot(dataset, case, out):
    rephrase = ["--rephrase-tasks"] if case.endswith(".rephrased") else []
    build(DATASETS / dataset, out, "--recipe", recipe_of(case), "--no-images", *rephrase)
    assert rendered(out) == expected(dataset, case)


@pytest.mark.parametrize("case", ["edge_cases", "edge_cases.rephrased", "subtask_mem"])
def test_one_frame_at_a_time_renders_the_same(case):
    tasks = {
        it["task_index"]: it["task"] for it in pq.read_table(DATASETS / "edge_cases/meta/tasks.parquet").to_pylist()
    }
    recipe, found = load_recipe(recipe_of(case)), {}
    for row in rows_of("edge_cases"):
        frame = Frame.from_item(row | {"task": tasks[row["task_index"]]})
        if rendering := render(recipe, frame, rephrase_tasks=case.endswith("rephrased")):
            found[row["index"]] = rendering.messages
    assert found == {it["index"]: it["messages"] for it in expected("edge_cases", case)}


@pytest.mark.parametrize(
    ("name", "binding", "fix"),
    [
        ("close_rows", "fresh", "move them apart"),
        ("no_camera", "vqa", f"camera={FRONT} or camera={WRIST}"),
        ("tied_rows", "motion", "remove one"),
        ("unused_binding", "unused", f"camera={FRONT}"),
    ],
)
def test_ambiguity_names_the_episode_frame_binding_and_fix(name, binding, fix, out):
    recipe = CONFORMANCE / "ambiguous" / f"{name}.yaml"
    message = refused(DATASETS / re.match(r"# (\w+)", recipe.read_text())[1], out, "--recipe", recipe)
    assert re.search(rf"Episode \d+, frame \d+: the binding '{binding}'.*is ambiguous", message)
    assert fix in message
    assert not out.exists()


@pytest.mark.parametrize("dataset", ["annotated_video", "declared_types", "embedded_images"])
def test_pictures_and_arrays_are_their_frames_own(dataset, clean):
    for sample, row in zip(samples(clean(dataset)), rows_of(dataset), strict=True):
        for camera, grey in ((FRONT, 60), (WRIST, 180)):
            picture = pixels(sample[f"{camera}.jpg"])
            assert barcode(picture) == row["index"]
            assert abs(picture[-6:].mean() - grey) < 12
        for name in ("action", "observation.state"):
            assert sample[f"{name}.npy"].dtype == np.float32
            assert sample[f"{name}.npy"].tolist() == row[name]
        assert sample["json"]["timestamp"] == row["timestamp"]


def test_png_is_the_decoded_frame_and_jpeg_is_near_it(clean):
    with av.open(DATASETS / f"declared_types/videos/{FRONT}/chunk-000/file-000.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    lossless, full_colour = (
        samples(clean("declared_types", *it)) for it in (["--image-format", "png"], ["--subsampling", "444"])
    )
    for frame, png, jpeg in zip(frames, lossless, full_colour, strict=True):
        assert np.array_equal(pixels(png[f"{FRONT}.png"]), frame)
        assert psnr(pixels(jpeg[f"{FRONT}.jpg"]), frame) > 42
