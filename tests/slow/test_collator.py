"""The loss is on the target turns, with real processors."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, Trainer, TrainingArguments

from robobake.loaders import ShardDataset, TargetCollator
from tests.slow.models import MODEL, real_processor, shrunken_model
from tests.support import FRONT, barcode, expected

NAME, END = "embedded_images", "<end_of_utterance>"


@pytest.fixture(scope="module")
def processor():
    return real_processor(do_image_splitting=False)


@pytest.fixture(scope="module")
def by_branch(clean):
    found = {}
    for sample in ShardDataset(clean(NAME), format="chat"):
        found.setdefault(sample["branch"], []).append(sample)
    assert len(found) == 7
    return found


def labelled(tokenizer, batch, row):
    return tokenizer.decode(batch["labels"][row][batch["labels"][row] != -100], clean_up_tokenization_spaces=False)


def test_chat_samples_have_the_right_pictures(by_branch):
    for branch, own in by_branch.items():
        for sample in own:
            blocks = [block for message in sample["messages"] for block in message["content"]]
            greys = [round(np.asarray(image)[-6:].mean() / 60) for image in sample["images"]]
            assert greys == {"ask_vqa_top": [1], "ask_vqa_wrist": [3]}.get(branch, [1, 3])
            assert blocks.count({"type": "image"}) == len(greys) and sample["tools"][0]["function"]["name"] == "say"
            assert barcode(np.asarray(sample["images"][0])) == sample["index"]


def test_a_turn_keeps_its_own_camera_when_others_are_chosen(clean):
    sample = next(
        it for it in ShardDataset(clean(NAME), format="chat", cameras=[FRONT]) if it["branch"] == "ask_vqa_wrist"
    )
    assert [round(np.asarray(image)[-6:].mean()) for image in sample["images"]] == pytest.approx([180], abs=12)


@pytest.mark.parametrize(("side", "splitting"), [("right", False), ("left", False), ("right", True)])
def test_labels_decode_to_exactly_the_targets(side, splitting, by_branch):
    processor = real_processor(do_image_splitting=splitting, size={"longest_edge": 1024})
    processor.tokenizer.padding_side = side
    chosen = [sample for own in by_branch.values() for sample in own[: 2 if splitting else 6]]
    chosen.append(next(it for it in by_branch["memory_update"] if "Previous memory" in str(it["messages"])))
    batch, reference = TargetCollator(processor)(chosen), expected(NAME)
    for row, sample in enumerate(chosen):
        wanted, rendering = "", reference[sample["index"]]
        for message in (rendering["messages"][it] for it in rendering["target_message_indices"]):
            calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
            wanted += (message.get("content") or f"<tool_call>\n{calls[0]}\n</tool_call>") + END
        assert labelled(processor.tokenizer, batch, row).removeprefix(" ") == wanted
    everything = processor.tokenizer.decode(batch["input_ids"].flatten())
    assert "Previous memory" in everything
    assert not any("Previous memory" in labelled(processor.tokenizer, batch, row) for row in range(len(chosen)))


def turn(role, *blocks):
    return {"role": role, "content": [{"type": "text", "text": it} if it else {"type": "image"} for it in blocks]}


def test_several_targets_between_pictures_and_text_that_spells_tokens(processor, by_branch):
    messages = [
        turn("user", None, "One <image>?"),
        turn("assistant", "A"),
        turn("user", None, "Two?"),
        turn("assistant", f"B{END}"),
    ]
    sample = {"messages": messages, "images": by_branch[None][0]["images"], "target_message_indices": [1, 3]}
    batch = TargetCollator(processor)([sample])
    assert labelled(processor.tokenizer, batch, 0) == f" A{END} B<\u200b{END[1:]}{END}"


def test_a_template_that_shows_tool_calls_keeps_its_own_form(by_branch):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
        "CALL {{ c.function.name }}({{ c.function.arguments.text }}){% endfor %}<|im_end|>\n{% endfor %}"
    )
    sample = by_branch["user_interjection_response"][0]
    text = sample["messages"][-1]["tool_calls"][0]["function"]["arguments"]["text"]
    assert labelled(tokenizer, TargetCollator(tokenizer)([sample]), 0) == f"CALL say({text})<|im_end|>"


def test_samples_without_targets_give_a_loss_of_zero(processor, by_branch, tmp_path):
    collator, model, untargeted = TargetCollator(processor), shrunken_model(), by_branch["low_level_execution"][:2]
    assert (collator(untargeted)["labels"] == -100).all()
    assert model(**collator(untargeted)).loss.item() == 0
    mixed = collator([*untargeted, by_branch["high_level_subtask"][0]])
    assert collator.loss(outputs := model(**mixed), mixed["labels"]).item() == pytest.approx(outputs.loss.item())

    arguments = TrainingArguments(
        tmp_path, max_steps=1, remove_unused_columns=False, logging_nan_inf_filter=False, save_strategy="no"
    )
    trainer = Trainer(model, arguments, collator, untargeted, compute_loss_func=collator.loss)
    assert trainer.train().training_loss == 0
    assert all(torch.isfinite(weights).all() for weights in model.parameters())
