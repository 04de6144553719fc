"""Rendering one frame, without a build."""

from robobake.recipes import Frame, load_recipe, render
from tests.support import modules_loaded_by


def test_a_frame_renders_without_beam():
    assert not modules_loaded_by("robobake.recipes") & {"apache_beam", "pyarrow", "av"}


def test_a_row_stored_as_float64_starts_on_its_own_frame():
    row = {"role": "assistant", "content": "lift", "style": "subtask", "timestamp": 0.7}  # float32 rounds 0.7 down
    frame = Frame.from_item({"index": 0, "timestamp": 0.699999988079071, "task": "Go", "language_persistent": [row]})
    rendering = render(load_recipe("subtask_joint"), frame)
    assert rendering.messages[1]["content"] == "lift"
