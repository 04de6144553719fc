"""The loss is on the target turns, with real processors."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, Trainer, TrainingArguments

from robobake.loaders import ShardDataset, TargetCollator
from robobake.loaders.prompt import inference_messages
from robobake.loaders.reader import BuildReader
from tests.edits import edit_info, edit_language_rows
from tests.live import live_arguments
from tests.slow.models import MODEL, real_processor, shrunken_model
from tests.support import FRONT, ROOT, WRIST, barcode, build, expected, pixels
from tests.support import samples as stored_samples

NAME = "embedded_images"
END = "<end_of_utterance>"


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
    labels = batch["labels"][row]
    return tokenizer.decode(labels[labels != -100], clean_up_tokenization_spaces=False)


def target_text(rendering):
    """The target turns of one of LeRobot's renderings, as the model should learn to write them."""
    text = ""
    for index in rendering["target_message_indices"]:
        message = rendering["messages"][index]
        if message.get("content"):
            text += message["content"] + END
        else:
            call = json.dumps(message["tool_calls"][0]["function"], ensure_ascii=False)
            text += f"<tool_call>\n{call}\n</tool_call>{END}"
    return text


def test_chat_samples_have_the_right_pictures(by_branch):
    for branch, samples in by_branch.items():
        for sample in samples:
            blocks = [block for message in sample["messages"] for block in message["content"]]
            greys = [round(np.asarray(image)[-6:].mean() / 60) for image in sample["images"]]
            assert greys == {"ask_vqa_top": [1], "ask_vqa_wrist": [3]}.get(branch, [1, 3])
            assert blocks.count({"type": "image"}) == len(greys)
            assert sample["tools"][0]["function"]["name"] == "say"
            assert barcode(np.asarray(sample["images"][0])) == sample["index"]


def test_a_turn_keeps_its_own_camera_when_others_are_chosen(clean):
    dataset = ShardDataset(clean(NAME), format="chat", cameras=[FRONT])
    sample = next(sample for sample in dataset if sample["branch"] == "ask_vqa_wrist")
    assert [round(np.asarray(image)[-6:].mean()) for image in sample["images"]] == pytest.approx([180], abs=12)


@pytest.mark.parametrize(("side", "splitting"), [("right", False), ("left", False), ("right", True)])
def test_labels_decode_to_exactly_the_targets(side, splitting, by_branch):
    processor = real_processor(do_image_splitting=splitting, size={"longest_edge": 1024})
    processor.tokenizer.padding_side = side
    from_each = 2 if splitting else 6
    chosen = [sample for samples in by_branch.values() for sample in samples[:from_each]]
    with_memory = [sample for sample in by_branch["memory_update"] if "Previous memory" in str(sample["messages"])]
    chosen.append(with_memory[0])

    batch = TargetCollator(processor)(chosen)
    reference = expected(NAME)
    for row, sample in enumerate(chosen):
        learnt = labelled(processor.tokenizer, batch, row)
        assert learnt.removeprefix(" ") == target_text(reference[sample["index"]])
        assert "Previous memory" not in learnt
    assert "Previous memory" in processor.tokenizer.decode(batch["input_ids"].flatten())


def turn(role, *texts):
    """None stands for a picture."""
    return {"role": role, "content": [{"type": "text", "text": text} if text else {"type": "image"} for text in texts]}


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
    collator = TargetCollator(processor)
    model = shrunken_model()
    untargeted = by_branch["low_level_execution"][:2]
    assert (collator(untargeted)["labels"] == -100).all()
    assert model(**collator(untargeted)).loss.item() == 0
    mixed = collator([*untargeted, by_branch["high_level_subtask"][0]])
    outputs = model(**mixed)
    assert collator.loss(outputs, mixed["labels"]).item() == pytest.approx(outputs.loss.item())

    arguments = TrainingArguments(
        tmp_path, max_steps=1, remove_unused_columns=False, logging_nan_inf_filter=False, save_strategy="no"
    )
    trainer = Trainer(model, arguments, collator, untargeted, compute_loss_func=collator.loss)
    assert trainer.train().training_loss == 0
    assert all(torch.isfinite(weights).all() for weights in model.parameters())


# Shows tools and calls, and has a generation prompt that differs from the start of a turn.
TOOL_TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{% for b in m.content %}"
    "{{ '<image>' if b.type == 'image' else b.text }}{% endfor %}{% for c in m.tool_calls or [] %}"
    "CALL {{ c.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}{{ 'Think.' if add_generation_prompt }}"
)


@pytest.mark.parametrize("template", [None, TOOL_TEMPLATE], ids=["its own template", "one with tools"])
def test_the_inference_prompt_is_the_training_prompt_token_for_token(template, copy, out):
    dataset = copy(NAME)
    spelt = f" <image>{END}"
    for column in ("language_persistent", "language_events"):
        edit_language_rows(dataset, column, lambda row: row | {"content": row["content"] and row["content"] + spelt})
    edit_info(dataset, tools=[{"type": "function", "function": {"name": "say", "description": spelt}}])
    build(dataset, out, "--image-format", "png")
    manifest = BuildReader.at(out).manifest()
    stored = {sample["json"]["index"]: sample for sample in stored_samples(out)}
    by_shape = {(sample["branch"], len(sample["messages"])): sample for sample in ShardDataset(out, format="chat")}
    assert len({branch for branch, _ in by_shape}) == 7 < len(by_shape)

    processor = real_processor(do_image_splitting=False)
    processor.chat_template = template or processor.chat_template
    collator = TargetCollator(processor)
    for sample in by_shape.values():
        batch = collator([sample])
        labelled_columns = (batch["labels"][0] != -100).nonzero().flatten().tolist()
        frame = stored[sample["index"]]
        pictures = {camera: pixels(frame[f"{camera}.png"]) for camera in (WRIST, FRONT)}
        inputs = collator.encode_prompt(inference_messages(manifest, *live_arguments(frame["json"]), pictures))
        assert inputs["input_ids"].tolist() == batch["input_ids"][:, : min(labelled_columns, default=None)].tolist()
        assert torch.equal(inputs["pixel_values"], batch["pixel_values"])
        assert ("description" in processor.decode(inputs["input_ids"][0])) == bool(template)


def test_the_example_of_inference_generates(processor, clean, tmp_path, monkeypatch):
    shutil.copytree(clean(NAME), tmp_path / "shards")
    processor.save_pretrained(tmp_path / "checkpoint")
    shrunken_model().save_pretrained(tmp_path / "checkpoint")
    monkeypatch.chdir(tmp_path)
    prompting, generating, _ = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/inference.md").read_text())
    names = {}
    exec(prompting + generating, names)
    assert names["tokens"].shape[1] > names["inputs"]["input_ids"].shape[1]
