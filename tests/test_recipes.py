"""Recipes as people type them."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml

from robobake.recipes import BUNDLED, Frame, RobobakeError, load_recipe, parse_recipe, render
from robobake.recipes.library import bundled_text
from tests.edits import DATA, edit_column, rename_camera
from tests.support import DATASETS, FRONT, WRIST, attempt, build, check, refused, run, samples

PLAIN = """\
blend:
  think:
    weight: 0.01
    messages:
      - {role: user, content: "${task} 🤖", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true}
  act:
    weight: 0.5
    messages:
      - {role: user, content: "${subtask}", stream: low_level}
"""
MERGED = """\
blend:
  think:
    weight: 0.01
    messages:
      - &ask {role: user, content: "${task} 🤖", stream: high_level}
      - {<<: *ask, role: assistant, content: &step "${subtask}", target: true}
  act:
    weight: 0.5
    messages:
      - {<<: [{stream: low_level}, *ask], content: *step}
"""
FORMS = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "powershell": PLAIN.encode("utf-16"),
    "anchors and merge keys": MERGED,
    "json": json.dumps(yaml.safe_load(PLAIN)),
    "json with tabs": json.dumps(yaml.safe_load(PLAIN), indent="\t"),
    "nulls": "messages: null\nbindings:\n" + PLAIN.replace("true}", "true, if_present: null}") + "    route: ~\n",
    "weights as text": PLAIN.replace("0.01", "1e-2").replace("0.5", '"0.5"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_spelling_is_the_same_recipe(form):
    recipe = parse_recipe(FORMS[form])
    assert recipe.definition == parse_recipe(PLAIN).definition
    assert [component.weight for component in recipe.components] == [0.01, 0.5]
    assert recipe.components[0].turns[0].content == "${task} 🤖"


def bound(expression):
    return f'bindings:\n  x: "{expression}"\nmessages:\n  - {{role: user, content: "${{x}}", stream: low_level}}\n'


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        (PLAIN.replace("target:", "traget:"), 6, "Did you mean 'target'?"),
        (PLAIN.replace("  act:", "  think:"), 7, "'think' is repeated"),
        (PLAIN.replace("${task}", "${tsak}"), 5, "Did you mean 'task'?"),
        (PLAIN.replace("true}", "true, if_present: subtsk}"), 6, "Did you mean 'subtask'?"),
        (PLAIN.replace("low_level", "lowlevel"), 10, "Did you mean 'low_level'?"),
        (PLAIN.replace("low_level", "high_level"), 7, "trains nothing"),
        (PLAIN.replace("true", '"false"'), 6, "true or false"),
        (PLAIN.replace("    weight: 0.5\n", ""), 7, "needs a `weight`"),
        (PLAIN.replace("0.5", "0.5\n    blend: {}"), 9, "do not nest"),
        (PLAIN.replace('"${task} 🤖"', "12"), 5, "quotes"),
        (PLAIN.replace("  act:", "\tact:"), 7, "not valid YAML"),
        *(
            (PLAIN.replace("0.5", it), 8, "finite")
            for it in ("0", "-1", ".inf", ".nan", '"inf"', "true", "heavy", "[1]")
        ),
        (bound("activ_at(t, style=plan)"), 2, "Did you mean 'active_at'?"),
        (bound("active_at(t, styel=plan)"), 2, "Did you mean 'style'?"),
        (bound("active_at(t, style=plan, role=asistant)"), 2, "Did you mean 'assistant'?"),
        (bound("active_at(t, style=vqa)"), 2, "needs a persistent style"),
        (bound("nth_prev(t)"), 2, "needs a persistent style"),
        (bound("nth_next(style=plan, offset=0)"), 2, "other than 0"),
        (PLAIN.replace("weight: 0.5", "weight:\xa00.5"), 9, "no-break spaces"),
        ("blend: {}", 1, "at least one"),
        ("", 1, "must be a mapping"),
    ],
)
def test_a_mistake_is_given_with_its_line(text, line, hint):
    with pytest.raises(RobobakeError) as caught:
        parse_recipe(text, "mine.yaml")
    assert str(caught.value).startswith(f"mine.yaml, line {line}: ")
    assert hint in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "#" * 300_000,
        "messages: " + "[" * 100_000,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)),
        f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]",
        "messages: &self [*self]",
    ],
    ids=["size", "depth", "aliases", "merges", "long alias", "cycle"],
)
def test_a_recipe_past_a_limit_is_refused(text):
    with pytest.raises(RobobakeError, match="limit"):
        parse_recipe(text)


def test_a_frame_renders_without_beam():
    code = "import sys, robobake.recipes; sys.exit(any(it in sys.modules for it in ('apache_beam', 'pyarrow', 'av')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_row_stored_as_float64_starts_on_its_own_frame():
    row = {"role": "assistant", "content": "lift", "style": "subtask", "timestamp": 0.7}  # float32 rounds 0.7 down
    frame = Frame.from_item({"index": 0, "timestamp": 0.699999988079071, "task": "Go", "language_persistent": [row]})
    assert render(load_recipe("subtask_joint"), frame).messages[1]["content"] == "lift"


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (tmp_path / "mine.yaml").write_text(text)
        return "--recipe", tmp_path / "mine.yaml"

    return write


def add_rows(root, column, style):
    row = {"role": "assistant", "content": f"good {column}", "style": style}
    row |= {"timestamp": 0.0} if column == "language_persistent" else {}
    edit_column(
        root / DATA, column, lambda rows, frame: [*rows, row] if "timestamp" in row or frame["index"] == 3 else rows
    )


def test_a_custom_style_belongs_to_the_column_that_stores_it(copy, recipe, tmp_path):
    root = copy("embedded_images")
    add_rows(root, "language_persistent", "advantage")
    add_rows(root, "language_events", "bump")
    lasting = samples(build(root, tmp_path / "a", *recipe(bound("active_at(t, style=advantage)"))))
    assert {it["json"]["messages"][0]["content"] for it in lasting} == {"good language_persistent"}
    events = samples(build(root, tmp_path / "b", *recipe(bound("emitted_at(t, style=bump)"))))
    assert [it["json"]["index"] for it in events if it["json"]["messages"][0]["content"]] == [3]
    assert "Use emitted_at" in refused(root, tmp_path / "c", *recipe(bound("active_at(t, style=bump)")))
    add_rows(root, "language_events", "advantage")
    assert "is in both" in refused(root, tmp_path / "d", *recipe(bound("active_at(t, style=advantage)")))


def test_a_misspelt_style_is_given_with_its_line(recipe, out):
    message = refused(DATASETS / "edge_cases", out, *recipe(bound("active_at(t, style=subtsak)")))
    assert "mine.yaml, line 2" in message and "Did you mean 'subtask'?" in message


def test_an_image_block_needs_its_camera(out):
    message = refused(DATASETS / "declared_types", out, "--cameras", "front")
    assert WRIST in message and "Add it to --cameras" in message


def test_a_recipe_that_renders_nothing_is_an_error(recipe, out):
    text = bound("active_at(t, style=motion)").replace("low_level", "low_level, if_present: x")
    assert "renders no frame" in refused(DATASETS / "declared_types", out, *recipe(text))
    only_actions = bound("active_at(t, style=subtask)")
    assert "No sample is left" in refused(DATASETS / "declared_types", out, *recipe(only_actions), "--keep", "targets")


def test_the_summary_says_what_goes_unused_and_how_to_use_it(recipe, tmp_path):
    root = DATASETS / "declared_types"
    events = pq.read_table(root / DATA)["language_events"].to_pylist()
    spoken = sum(any(row["tool_calls"] for row in rows) for rows in events)
    ran = attempt(root, tmp_path / "a", "--no-images")
    used = sum("tool_calls" in it["json"]["messages"][-1] for it in samples(tmp_path / "a"))
    assert f"speech: {used} of {spoken} events used" in ran.out and "`route: vqa`" in ran.out
    assert "--rephrase-tasks" in ran.out

    routed = bundled_text("subtask_mem_vqa_speech").partition("  ask_vqa")[0] + "    route: vqa\n"
    ran = attempt(root, tmp_path / "b", "--no-images", "--rephrase-tasks", *recipe(routed))
    assert "speech:" not in ran.out and "--rephrase-tasks" not in ran.out
    assert f"vqa on {FRONT}: 0 of" in ran.out and "--for DATASET" in ran.out


def test_empty_targets_are_counted_by_turn(recipe, out):
    text = "messages:\n  - {role: user, content: Hi, stream: high_level}\n"
    text += '  - {role: assistant, content: "${memory}", stream: high_level, target: true}\n'
    ran = attempt(DATASETS / "declared_types", out, "--no-images", *recipe(text))
    empty = sum(not it["json"]["messages"][1]["content"] for it in samples(out))
    assert empty and f"{empty} samples have an empty target: the assistant turn at line 3" in ran.out


def test_the_recipe_command_lists_and_prints():
    assert all(name in run("recipe").out for name in BUNDLED)
    assert parse_recipe(run("recipe", "subtask_mem").out).definition == load_recipe("subtask_mem").definition
    assert "Did you mean 'subtask'?" in run("recipe", "subtsk").err


@pytest.mark.parametrize("name", BUNDLED)
def test_a_recipe_for_a_dataset_asks_about_each_of_its_cameras(name, copy, recipe):
    root = copy("declared_types")
    rename_camera(root, FRONT, "Caméra: #1")
    edit_column(
        root / DATA,
        "language_events",
        lambda rows, _: [row | {"camera": "Caméra: #1"} if row["camera"] == FRONT else row for row in rows],
    )
    branches = check(root, *recipe(run("recipe", name, "--for", root).out))["branches"]
    asked = [count for branch, count in branches.items() if branch.startswith("ask_vqa")]
    assert len(asked) == 2 and all(asked)
