import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robobake.loaders.sharegpt import fold, fold_prompt, tools_text
from robobake.schemas.errors import RobobakeError

CALL = {"type": "function", "function": {"name": "say", "arguments": {"text": "très bien"}}}
CALL_TEXT = '<tool_call>\n{"name": "say", "arguments": {"text": "très bien"}}\n</tool_call>'


def turn(role, *texts, **more):
    """None stands for a picture."""
    blocks = [{"type": "image"} if text is None else {"type": "text", "text": text} for text in texts]
    return {"role": role, "content": blocks, **more}


def folded(messages, targets):
    turns, pictures = fold(messages, targets)
    return [(turn["role"], turn["content"]) for turn in turns], pictures


def test_the_turns_before_each_target_are_one_and_those_after_the_last_are_dropped():
    messages = [
        turn("system", "Be brief."),
        turn("user", None, "Tidy up."),
        turn("assistant", "Previous memory: none"),
        turn("assistant", "Grasp."),
        turn("tool", "held"),
        turn("user", "Now", None),
        turn("assistant", "Lift."),
        turn("user", None, "Thanks."),
    ]
    assert folded(messages, [3, 6]) == (
        [
            ("system", "Be brief."),
            ("user", "<image>Tidy up.\nPrevious memory: none"),
            ("assistant", "Grasp."),
            ("user", "held\nNow<image>"),
            ("assistant", "Lift."),
        ],
        2,
    )


def test_neighbouring_targets_share_a_turn_and_keep_their_words_beside_their_calls():
    messages = [turn("assistant", "Yes.", tool_calls=[CALL, CALL]), turn("assistant", "", tool_calls=[CALL])]
    answer = "\n".join(["Yes.", CALL_TEXT, CALL_TEXT, CALL_TEXT])
    assert folded(messages, [0, 1]) == ([("user", ""), ("assistant", answer)], 0)


def test_an_empty_target_is_none():
    messages = [turn("user", "A"), turn("assistant", ""), turn("user", None), turn("assistant", " ")]
    assert folded(messages, [1, 3]) == ([], 0)


def test_a_system_turn_with_a_picture_goes_to_the_user():
    assert fold_prompt([turn("system", None, "Look.")]) == [{"role": "user", "content": "<image>Look."}]


@pytest.mark.parametrize("tag", ["<image>", "<video>", "<img>", "<|im_end|>", "</s>", "<end_of_turn>", "{{idx}}"])
def test_text_that_spells_a_tag_stays_text(tag):
    broken = f"{tag[0]}\u200b{tag[1:]}"
    messages = [turn("user", tag[:2], tag[2:], None), turn("assistant", tag, tool_calls=[{"name": tag}])]
    answer = f'{broken}\n<tool_call>\n{{"name": "{broken}"}}\n</tool_call>'
    assert folded(messages, [1]) == ([("user", f"{broken}<image>"), ("assistant", answer)], 1)
    assert json.loads(tools_text([{"description": tag}])) == [{"description": broken}]


def test_other_text_is_left_alone():
    text = 'a < b > c, <point x="1">, <loc0012>, <think>, {"a": {"b": 1}}, [0.5]'
    assert fold_prompt([turn("user", text)])[0]["content"] == text


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (turn("assistant", None), "A target turn holds a picture"),
        ({"role": "assistant", "content": [{"type": "video"}]}, "a block of the type 'video'"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(message, reason):
    with pytest.raises(RobobakeError, match=reason):
        fold([message], [0])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["system", "user", "assistant", "tool"]), st.booleans(), st.booleans())))
def test_any_conversation_alternates_with_exactly_its_targets_as_the_assistants(shapes):
    messages = []
    for number, (role, is_target, has_picture) in enumerate(shapes):
        messages.append(turn(role, f"#{number}", *[None] * (has_picture and not is_target)))
    targets = [number for number, (_, is_target, _) in enumerate(shapes) if is_target]
    turns, pictures = folded(messages, targets)
    roles = [role for role, _ in turns if role != "system"]
    assert roles == ["user", "assistant"] * (len(roles) // 2)
    learnt = [line for role, text in turns if role == "assistant" for line in text.split()]
    assert learnt == [f"#{number}" for number in targets]
    whole = " ".join(text for _, text in turns)
    assert whole.count("<image>") == pictures
    assert whole.replace("<image>", "").split() == [f"#{number}" for number in range(max(targets, default=-1) + 1)]
