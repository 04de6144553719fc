"""Recipes load and render as in LeRobot 0.7.1 itself."""

import json

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lerobot.datasets import TrainingRecipe, render_sample

from robobake.recipes import BUNDLED, Frame, Renderer, RobobakeError, parse_recipe
from tests.support import DATASETS, FRONT, WRIST, run


@pytest.mark.parametrize("name", BUNDLED)
def test_printed_recipes_load_in_lerobot(name, tmp_path):
    def bindings_used(*options):
        path = tmp_path / "recipe.yaml"
        path.write_text(run("recipe", name, *options).out)
        return TrainingRecipe.from_yaml(path).referenced_binding_names()

    assert bindings_used() >= {"subtask"}
    assert bindings_used("--for", DATASETS / "declared_types") >= {"subtask", "vqa"}


LASTING = ["subtask", "memory", "plan", "task_aug"]
ROLES = ["user", "assistant"]
CAMERAS = [FRONT, WRIST]
TIMES = st.integers(0, 24).map(lambda tick: float(np.float32(tick / 20)))
CONTENT = st.sampled_from([None, "", "a", "b ${task}", "青"])
CALL = st.sampled_from(["say", "move"]).map(lambda name: {"type": "function", "function": {"name": name}})
CALLS = st.lists(CALL, max_size=2)
ROW = {"role": st.sampled_from(ROLES), "content": CONTENT, "tool_calls": st.none() | CALLS}
PERSISTENT_ROWS = st.fixed_dictionaries(ROW | {"style": st.sampled_from(LASTING), "timestamp": TIMES})
SPOKEN_ROWS = st.fixed_dictionaries(ROW | {"style": st.sampled_from([None, "interjection"])})
VQA_ROWS = st.fixed_dictionaries(ROW | {"style": st.just("vqa"), "camera": st.sampled_from(CAMERAS)})
EVENT_ROWS = SPOKEN_ROWS | VQA_ROWS
NAMES = st.sampled_from(["task", "x", "y", "subtask", "memory", "speech", "vqa", "interjection"])


@st.composite
def expressions(draw):
    resolver = draw(st.sampled_from(["active_at", "emitted_at", "nth_prev", "nth_next"]))
    styles = LASTING
    filters = {"role": st.sampled_from(ROLES), "tool_name": st.sampled_from(["say", "move"])}
    if resolver.startswith("nth"):
        filters["offset"] = st.sampled_from([-2, -1, 1, 2])
    if resolver == "emitted_at":
        styles = [*LASTING, "vqa", "interjection", None]
        filters["camera"] = st.sampled_from(CAMERAS)
    arguments = {"style": draw(st.sampled_from(styles))}
    for key in draw(st.lists(st.sampled_from(list(filters)), max_size=2)):
        arguments[key] = draw(filters[key])
    listed = ", ".join(f"{key}={value}" for key, value in arguments.items() if value)
    return f"{resolver}(t, {listed})"


def ending_in_a_target(turns, last):
    return [*turns, last | {"target": True}]


def blend_of(components):
    return {"blend": {f"branch{number}": component for number, component in enumerate(components)}}


TEXT = st.lists(NAMES.map(lambda name: f"${{{name}}}"), max_size=2).map(" ".join)
TURNS = st.fixed_dictionaries(
    {
        "role": st.sampled_from(ROLES),
        "stream": st.sampled_from(["high_level", "low_level"]),
        "content": TEXT | TEXT.map(lambda text: [{"type": "text", "text": text}]),
    },
    optional={"target": st.booleans(), "if_present": NAMES, "tool_calls_from": NAMES},
)
MESSAGES = {
    "bindings": st.fixed_dictionaries({"x": expressions(), "y": expressions()}, optional={"task": expressions()}),
    "messages": st.builds(ending_in_a_target, st.lists(TURNS, max_size=2), TURNS),
}
COMPONENTS = st.fixed_dictionaries(MESSAGES | {"weight": st.floats(0.01, 5)}, optional={"route": st.just("vqa")})
RECIPES = st.fixed_dictionaries(MESSAGES) | st.lists(COMPONENTS, min_size=1, max_size=4).map(blend_of)


@settings(max_examples=600)
@given(
    RECIPES,
    st.lists(PERSISTENT_ROWS, min_size=1, max_size=8),
    st.lists(st.lists(EVENT_ROWS, max_size=2), min_size=5, max_size=5),
    st.booleans(),
)
def test_random_recipes_render_as_in_lerobot(definition, persistent, events, rephrase):
    theirs = TrainingRecipe.from_dict(json.loads(json.dumps(definition)))
    renderer = Renderer(parse_recipe(yaml.safe_dump(definition, sort_keys=False)), rephrase_tasks=rephrase)
    rows = Frame.from_item({"index": 0, "timestamp": 0, "language_persistent": persistent}).persistent
    task = {"default_task" if rephrase else "task": "Go"}
    for index in range(50):
        t = float(np.float32(index / 40))
        emitted = events[index // 10] if index % 10 == 0 else []
        frame = Frame.from_item({"index": index, "timestamp": t, "language_events": emitted})
        try:
            wanted = render_sample(recipe=theirs, persistent=persistent, events=emitted, t=t, sample_idx=index, **task)
        except ValueError:
            with pytest.raises(RobobakeError, match="ambiguous"):
                renderer.render(index, t, "Go", rows, frame.events)
            continue
        ours = renderer.render(index, t, "Go", rows, frame.events)
        assert ours.fallback == (wanted is None)
        if wanted:
            assert (ours.messages, ours.message_streams, ours.target_message_indices) == tuple(wanted.values())
