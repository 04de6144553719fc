"""`robobake preview`: what it prints, and what its page is made from."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from robobake.jobs.preview.examples import from_build
from robobake.jobs.preview.lanes import lanes_of
from robobake.jobs.preview.plots import plot_of
from robobake.jobs.preview.signals import Signal
from robobake.schemas.language import Row
from robobake.storage import open_store
from robobake.transforms.render.timelines import timeline
from tests.edits import edit_info, edit_language_rows, keep_rows
from tests.support import DATASETS, FORMATS, RECIPE, manifest, rows_of, run

NAME = "annotated_video"
WINDOWED = ("--no-images", "--window", "action=-2:30", "--part-samples", "150")


def test_preview_prints_a_sample_of_each_branch(clean):
    of_dataset = run("preview", DATASETS / NAME, "--recipe", RECIPE)
    of_build = run("preview", clean(NAME))
    assert of_dataset.status == 0
    assert of_dataset.out == of_build.out
    for branch in manifest(clean(NAME))["recipe"]["blend"]:
        assert f"{branch}: episode" in of_build.out


def test_annotations_cannot_steer_the_terminal(copy):
    root = copy("declared_types")
    edit_language_rows(root, "language_persistent", lambda row: row | {"content": "\x1b[2J"})
    printed = run("preview", root, "--recipe", "subtask").out
    assert "\x1b" not in printed
    assert r"\x1b[2J" in printed


@pytest.fixture
def page(tmp_path):
    def text_of(*words):
        ran = run("preview", *words, "--output", tmp_path / "page.html")
        assert ran.status == 0, ran.err
        return (tmp_path / "page.html").read_text()

    return text_of


def shown_samples(out):
    return [sample for samples in from_build(open_store(out)).samples.values() for sample in samples]


def test_a_builds_signals_are_the_datasets_columns_with_the_window_marked(clean):
    out = clean(NAME, *WINDOWED)
    assert len(manifest(out)["parts"]) > 1
    frames = rows_of(NAME)
    for sample in shown_samples(out):
        episode = [frame for frame in frames if frame["episode_index"] == sample.fields.episode_index]
        state, action = sample.signals
        assert state.values.tolist() == [frame["observation.state"] for frame in episode]
        assert action.values.tolist() == [frame["action"] for frame in episode]
        now = sample.fields.frame_index
        assert action.window == (max(now - 2, 0), min(now + 29, len(episode) - 1))
        assert state.window is None


def test_a_dataset_and_its_build_have_the_same_plots(clean, page):
    of_build = re.findall(r"(?s)<svg.*?</svg>", page(clean(NAME, *WINDOWED)))
    assert len(of_build) > 10
    assert re.findall(r"(?s)<svg.*?</svg>", page(DATASETS / NAME, "--recipe", RECIPE, *WINDOWED)) == of_build


def test_without_columns_the_signals_are_what_the_sample_holds(clean, page, out):
    episode = [frame for frame in rows_of("declared_types") if frame["episode_index"] == 1]
    for sample in shown_samples(FORMATS / "1"):
        now = sample.fields.frame_index
        state, action = sample.signals
        assert state.values.tolist() == [episode[now]["observation.state"]]
        assert action.values.tolist() == [frame["action"] for frame in episode[now : now + 2]]

    shutil.copytree(clean(NAME, *WINDOWED), out, ignore=shutil.ignore_patterns("*.columns.npy"))
    assert "observation.state at frame" in page(out)


def test_a_line_breaks_at_nan_and_at_missing_frames():
    values = np.array([[0], [1], [np.nan], [2], [2], [1], [0]])
    plot = plot_of(Signal("action", ["x"], np.array([0, 1, 2, 3, 4, 9, 10]), values, window=(3, 4)), frame=3)
    assert plot.lines[0].path == "M0.0 95.0L10.0 50.0M30.0 5.0L40.0 5.0M90.0 50.0L100.0 95.0"
    assert (plot.now, plot.window) == (30, (30, 40))


def test_a_lane_has_gaps_origins_and_a_key_to_short_spans():
    rows = (
        Row("assistant", "reach", "subtask", 1.0, end=4.0, origin="labels.csv"),
        Row("assistant", "close the gripper", "subtask", 5.0),
        Row("assistant", "not in any sample", "subtask", 5.5),
        Row("assistant", "lift", "subtask", 8.0),
    )
    frames = SimpleNamespace(timestamp=np.arange(11.0), persistent=[rows] * 11, events=[()] * 11)
    (lane,) = lanes_of(timeline(0, "Go", frames, shown={rows[0], rows[1], rows[3]}))
    assert [(span.left, span.width, span.number) for span in lane.entries] == [
        (10, 30, None),
        (50, 5, 1),
        (80, 20, None),
    ]
    assert lane.key == ["close the gripper"]
    assert lane.origins == ["labels.csv", "the language columns"]


def test_empty_sections_are_left_out(copy, page):
    root = copy("declared_types")
    keep_rows(root, lambda row: False)
    assert re.findall(r"<h2.*?>(\w+)", page(root)) == ["Samples"]
    assert re.findall(r"<h2.*?>([^<]+) <", page(root, "--recipe", "subtask")) == ["The mix", "(task fallback)"]


def test_the_names_of_dimensions_stay_text(copy, page):
    root = copy("declared_types")
    edit_info(root, lambda info: info["features"]["action"].update(names={"motors": ["<script>"] * 6}))
    text = page(root, "--no-images")
    assert "<title>&lt;script&gt;</title>" in text
    assert "<script>" not in text
