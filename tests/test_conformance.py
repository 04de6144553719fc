"""robobake writes what LeRobot renders, with each frame's own pictures and arrays."""

import re

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from robobake.recipes import Frame, load_recipe, render
from tests.edits import FRONT_VIDEO, TASKS
from tests.support import (
    CONFORMANCE,
    DATASETS,
    FRONT,
    ONE_CAMERA,
    WRIST,
    barcode,
    build,
    expected,
    pixels,
    psnr,
    refused,
    rendered,
    rows_of,
    samples,
)

RENDERINGS = sorted(CONFORMANCE.glob("expected/*/*.gz"))
CASES = [(path.parent.name, path.name.removesuffix(".jsonl.gz")) for path in RENDERINGS]


def recipe_of(case):
    name = case.removesuffix(".rephrased")
    path = CONFORMANCE / "recipes" / f"{name}.yaml"
    return path if path.exists() else name


@pytest.mark.parametrize(("dataset", "case"), CASES)
def test_every_frame_renders_as_in_lerobot(dataset, case, out):
    rephrase = ["--rephrase-tasks"] if case.endswith(".rephrased") else []
    build(DATASETS / dataset, out, "--recipe", recipe_of(case), "--no-images", *rephrase)
    assert rendered(out) == expected(dataset, case)


@pytest.mark.parametrize("case", ["edge_cases", "edge_cases.rephrased", "subtask_mem"])
def test_one_frame_at_a_time_renders_the_same(case):
    task_rows = pq.read_table(DATASETS / "edge_cases" / TASKS).to_pylist()
    tasks = {row["task_index"]: row["task"] for row in task_rows}
    recipe = load_recipe(recipe_of(case))
    found = {}
    for row in rows_of("edge_cases"):
        frame = Frame.from_item(row | {"task": tasks[row["task_index"]]})
        rendering = render(recipe, frame, rephrase_tasks=case.endswith("rephrased"))
        if rendering:
            found[row["index"]] = rendering.messages
    assert found == {record["index"]: record["messages"] for record in expected("edge_cases", case)}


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
    dataset = re.match(r"# (\w+)", recipe.read_text())[1]
    message = refused(DATASETS / dataset, out, "--recipe", recipe)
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
    with av.open(DATASETS / "declared_types" / FRONT_VIDEO) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    lossless = samples(clean("declared_types", *ONE_CAMERA, "--image-format", "png"))
    full_colour = samples(clean("declared_types", *ONE_CAMERA, "--quality", "95", "--subsampling", "444"))
    for frame, png, jpeg in zip(frames, lossless, full_colour, strict=True):
        assert np.array_equal(pixels(png[f"{FRONT}.png"]), frame)
        assert psnr(pixels(jpeg[f"{FRONT}.jpg"]), frame) > 42
