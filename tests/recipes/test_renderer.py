"""Rendering one frame, without a build."""

from robobake.recipes import Frame, Recipe, load_recipe, parse_recipe, render
from tests.support import modules_loaded_by


def test_a_frame_renders_without_beam():
    assert not modules_loaded_by("robobake.recipes") & {"apache_beam", "pyarrow", "av"}


def test_a_row_stored_as_float64_starts_on_its_own_frame():
    row = {"role": "assistant", "content": "lift", "style": "subtask", "timestamp": 0.7}  # float32 rounds 0.7 down
    frame = Frame.from_item({"index": 0, "timestamp": 0.699999988079071, "task": "Go", "language_persistent": [row]})
    rendering = render(load_recipe("subtask_joint"), frame)
    assert rendering.messages[1]["content"] == "lift"


def test_a_recipe_runs_on_an_unannotated_frame_only_when_asked():
    recipe = parse_recipe('messages: [{role: user, content: "Please: ${task}", stream: low_level}]')
    frame = Frame(index=0, timestamp=0.0, task="Go")
    assert render(recipe, frame).messages == [{"role": "user", "content": "Go"}]
    asked = render(recipe, frame, render_unannotated=True)
    assert asked.messages == [{"role": "user", "content": "Please: Go"}]
    assert not asked.fallback


def test_rendering_unannotated_frames_loses_none():
    recipe = load_recipe("subtask")
    assert render(recipe, Frame(0, 0.0, "Go"), render_unannotated=True).messages == [{"role": "user", "content": "Go"}]
    assert render(recipe, Frame(0, 0.0, ""), render_unannotated=True).messages == []


def test_without_a_recipe_an_annotated_frame_with_no_task_keeps_its_place():
    row = {"role": "assistant", "content": "lift", "style": "subtask", "timestamp": 0.0}
    frame = Frame.from_item({"index": 0, "timestamp": 0.0, "language_persistent": [row]})
    assert render(Recipe(), frame).messages == []
    assert render(load_recipe("subtask_mem"), Frame(0, -1.0, "", frame.persistent)) is None


def test_subtask_prediction_only_names_the_subtask():
    row = {"role": "assistant", "content": "lift", "style": "subtask", "timestamp": 1.0}
    item = {"index": 0, "task": "Go", "language_persistent": [row]}
    recipe = load_recipe("subtask_prediction")
    rendering = render(recipe, Frame.from_item(item | {"timestamp": 1.5}))
    assert rendering.messages == [{"role": "user", "content": "Go"}, {"role": "assistant", "content": "lift"}]
    assert rendering.message_streams == ["high_level", "high_level"]
    assert rendering.target_message_indices == [1]
    assert render(recipe, Frame.from_item(item | {"timestamp": 0.5})).fallback
