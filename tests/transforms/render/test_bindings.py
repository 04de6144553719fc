"""A recipe meets a dataset: its styles, its cameras, and whether anything is left."""

from tests.edits import DATA, edit_column
from tests.support import DATASETS, WRIST, bound, build, records, refused


def add_persistent_row(root, style):
    row = {"role": "assistant", "content": "good language_persistent", "style": style, "timestamp": 0.0}
    edit_column(root / DATA, "language_persistent", lambda rows, _: [*rows, row])


def add_event(root, style, index):
    row = {"role": "assistant", "content": "good language_events", "style": style}
    edit_column(root / DATA, "language_events", lambda rows, frame: [*rows, row] if frame["index"] == index else rows)


def test_a_custom_style_belongs_to_the_column_that_stores_it(copy, recipe, tmp_path):
    def showing(expression):
        return *recipe(bound(expression)), "--no-images"

    root = copy("embedded_images")
    add_persistent_row(root, "advantage")
    add_event(root, "bump", index=3)

    lasting = records(build(root, tmp_path / "a", *showing("active_at(t, style=advantage)")))
    assert {record["messages"][0]["content"] for record in lasting} == {"good language_persistent"}
    events = records(build(root, tmp_path / "b", *showing("emitted_at(t, style=bump)")))
    assert [record["index"] for record in events if record["messages"][0]["content"]] == [3]
    assert "Use emitted_at" in refused(root, tmp_path / "c", *showing("active_at(t, style=bump)"))

    add_event(root, "advantage", index=3)
    assert "is in both" in refused(root, tmp_path / "d", *showing("active_at(t, style=advantage)"))


def test_a_misspelt_style_is_given_with_its_line(recipe, out):
    text = bound("active_at(t, style=subtsak)")
    message = refused(DATASETS / "edge_cases", out, *recipe(text))
    assert "mine.yaml, line 2" in message
    assert "Did you mean 'subtask'?" in message


def test_an_image_block_needs_its_camera(out):
    message = refused(DATASETS / "declared_types", out, "--cameras", "front")
    assert WRIST in message
    assert "Add it to --cameras" in message


def test_a_recipe_that_renders_nothing_is_an_error(recipe, out):
    root = DATASETS / "declared_types"
    never_present = bound("active_at(t, style=motion)").replace("low_level", "low_level, if_present: x")
    assert "renders no frame" in refused(root, out, *recipe(never_present))
    only_actions = bound("active_at(t, style=subtask)")
    assert "No sample is left" in refused(root, out, *recipe(only_actions), "--keep", "targets")
