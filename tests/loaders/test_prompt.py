"""The prompt at inference is the start of a training sample."""

import io
import re
import shutil

import msgspec
import numpy as np
import pytest
from PIL import Image

from robobake.loaders.chat import ChatLayout
from robobake.loaders.prompt import inference_messages
from robobake.loaders.reader import BuildReader
from robobake.recipes import parse_recipe
from robobake.schemas.errors import RobobakeError
from robobake.schemas.language import DEFAULT_TOOLS
from robobake.schemas.sample import SampleJson
from tests.exports import export, exported_rows
from tests.live import live_arguments
from tests.support import FRONT, RECIPE, ROOT, WRIST, modules_loaded_by, samples

NAME = "annotated_video"
IMAGE = {"type": "image"}
BLACK = np.zeros((96, 128, 3), np.uint8)
CALL = {"type": "function", "function": {"name": "say", "arguments": {"text": "hello"}}}


def text(words):
    return {"type": "text", "text": words}


def recipe_of(*turns):
    return parse_recipe("messages:\n" + "".join(f"  - {{stream: high_level, {turn}}}\n" for turn in turns))


@pytest.fixture(scope="module")
def manifest(clean):
    return BuildReader.at(clean(NAME)).manifest()


@pytest.fixture(scope="module")
def examples(clean):
    """A few samples of every branch and length."""
    by_shape = {}
    for sample in samples(clean(NAME)):
        by_shape.setdefault((sample["json"]["branch"], len(sample["json"]["messages"])), []).append(sample)
    assert len({branch for branch, _ in by_shape}) == 7
    return [sample for alike in by_shape.values() for sample in alike[:3]]


def pictures_of(sample):
    return {camera: Image.open(io.BytesIO(sample[f"{camera}.jpg"])) for camera in (FRONT, WRIST)}


def test_every_branch_begins_as_its_samples_do(manifest, examples):
    for sample in examples:
        fields = msgspec.json.decode(msgspec.json.encode(sample["json"]), type=SampleJson)
        members = ChatLayout(manifest, None).place_pictures(fields)
        stop = min(fields.target_message_indices, default=None)
        pictures = pictures_of(sample)
        in_another_order = {"wrist": np.asarray(pictures[WRIST]), "front": pictures[FRONT]}
        for recipe, given in ((manifest, in_another_order), (RECIPE, pictures)):
            prompt = inference_messages(recipe, *live_arguments(sample["json"]), given)
            assert prompt.messages == fields.messages[:stop]
            assert [image.tobytes() for image in prompt.images] == [pictures[one.feature].tobytes() for one in members]
            assert prompt.answer_role == (None if stop is None else "assistant")
            assert prompt.tools == (manifest.tools if recipe is manifest else DEFAULT_TOOLS)


def test_a_sharegpt_prompt_begins_as_its_row_does(clean, manifest, examples, out):
    rows = {row["key"]: row for row in exported_rows(export(clean(NAME), out, "--cameras", "wrist"))}
    for sample in examples:
        arguments = (manifest, *live_arguments(sample["json"]), pictures_of(sample))
        if sample["__key__"] not in rows:
            with pytest.raises(RobobakeError, match="an export has no row of it"):
                inference_messages(*arguments, format="sharegpt")
            continue
        row = rows[sample["__key__"]]
        prompt = inference_messages(*arguments, cameras=["wrist"], format="sharegpt")
        assert (prompt.messages, prompt.tools) == (row["messages"][:-1], row["tools"])
        assert prompt.images == [Image.open(io.BytesIO(image["bytes"])).convert("RGB") for image in row["images"]]


def test_the_answers_own_binding_and_those_of_other_branches_change_nothing():
    plain = inference_messages(RECIPE, "high_level_subtask", {"task": "tidy"})
    for more in ({"subtask": None}, {"subtask": "lift", "prior": None, "vqa_query": "where?"}):
        assert inference_messages(RECIPE, "high_level_subtask", {"task": "tidy"} | more) == plain
    assert plain.messages == [{"role": "user", "content": [text("tidy")]}]


def test_none_passes_over_an_optional_first_target():
    recipe = recipe_of(
        "role: user, content: A, if_present: subtask",
        "role: assistant, content: '${plan}', target: true, if_present: plan",
        "role: user, content: B",
        "role: assistant, content: '${subtask}', target: true, if_present: subtask",
    )
    assert len(inference_messages(recipe, None, {"subtask": "lift"}).messages) == 1
    assert [message["content"] for message in inference_messages(recipe, None, {"plan": None}).messages] == [
        [text("A")],
        [text("B")],
    ]


def test_a_picture_after_the_target_keeps_the_others_out_as_in_training():
    later = f"role: user, content: [{{type: image, feature: {WRIST}}}], if_present: plan"
    recipe = recipe_of("role: user, content: A", "role: assistant, content: B, target: true", later)
    assert inference_messages(recipe, None, {}, {"front": BLACK}).images == []
    prompt = inference_messages(recipe, None, {"plan": None}, {"front": BLACK})
    assert prompt.messages == [{"role": "user", "content": [IMAGE, text("A")]}]


def test_earlier_tool_calls_and_a_catalogue_are_passed_on():
    recipe = recipe_of("role: assistant, tool_calls_from: speech", "role: assistant, content: B, target: true")
    prompt = inference_messages(recipe, None, {"speech": {"tool_calls": [CALL]}}, tools=[])
    assert (prompt.messages, prompt.tools) == ([{"role": "assistant", "content": [text("")], "tool_calls": [CALL]}], [])
    with pytest.raises(RobobakeError, match="shows only the calls of 'speech'"):
        inference_messages(recipe, None, {"speech": "hello"})


def test_depth_is_shown_as_grey():
    depths = np.array([[0, 510, 2550]], np.uint16)
    prompt = inference_messages("subtask_joint", None, {"task": "lift"}, {"depth": depths})
    assert np.asarray(prompt.images[0]).tolist() == [[[0] * 3, [51] * 3, [255] * 3]]


@pytest.mark.parametrize(
    ("branch", "values", "pictures", "reason"),
    [
        ("memory_updat", {}, {}, "Did you mean 'memory_update'"),
        (None, {}, {}, "name a branch: high_level_subtask"),
        ("memory_update", {"task": "A", "don": "B"}, {}, "unknown value 'don'. Did you mean 'done'"),
        ("memory_update", {"task": "A", "done": "B"}, {}, "needs the value 'prior'"),
        ("high_level_subtask", {}, {}, "needs the value 'task'"),
        ("high_level_subtask", {"task": 3}, {}, "The value 'task' is 3"),
        ("low_level_execution", {"subtask": None}, {}, "No sample was made without 'subtask'"),
        ("(task fallback)", {}, {}, "need text for 'task'"),
        ("high_level_subtask", {"task": "A"}, {"front": BLACK}, f"shows {WRIST}, so give one picture of it"),
        ("ask_vqa_top", {"vqa_query": "A"}, {"top": BLACK}, "unknown camera 'top'"),
        ("ask_vqa_top", {"vqa_query": "A"}, {"front": BLACK[:48]}, "is 128x48, and the build's were 128x96"),
        ("ask_vqa_top", {"vqa_query": "A"}, {"front": BLACK.transpose(2, 0, 1)}, "channels last"),
        ("ask_vqa_top", {"vqa_query": "A"}, {"front": BLACK / 255}, "is float64"),
    ],
)
def test_a_mistake_is_named(manifest, branch, values, pictures, reason):
    with pytest.raises(RobobakeError, match=reason):
        inference_messages(manifest, branch, values, pictures)


def test_a_manifest_that_cannot_give_the_prompt_is_refused(manifest):
    with pytest.raises(RobobakeError, match="went through shout"):
        inference_messages(msgspec.structs.replace(manifest, edited_by="shout"), "ask_vqa_top", {})


def test_a_build_without_pictures_gives_a_prompt_without(clean):
    manifest = BuildReader.at(clean(NAME, "--val", "0.3", "--no-images")).manifest()
    prompt = inference_messages(manifest, "ask_vqa_top", {"vqa_query": "where?"})
    assert (prompt.messages, prompt.images) == ([{"role": "user", "content": [text("where?")]}], [])


def test_it_needs_no_heavy_library():
    assert not modules_loaded_by("robobake.loaders.prompt") & {"torch", "apache_beam", "av"}


def test_the_examples_print_what_the_manual_says(clean, tmp_path, monkeypatch, capsys):
    (tmp_path / "shards").mkdir()
    shutil.copy(clean(NAME) / "manifest.json", tmp_path / "shards")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/inference.md").read_text()
    examples = re.findall(r"```python\n([^`]*)```\n\n```\n([^`]*)```", page)
    assert len(examples) == 2
    names = {}
    for code, printed in examples:
        exec(code, names)
        assert capsys.readouterr().out == printed
