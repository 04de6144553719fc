"""ms-swift and LLaMA-Factory train from an export, with the commands of docs/export.md."""

import json
import math
import os
import pickle
import re
import shlex
import shutil
import subprocess
from itertools import groupby
from pathlib import Path

import pytest
from PIL import Image

from robobake.loaders.prompt import inference_messages
from robobake.loaders.reader import BuildReader
from robobake.recipes.library import bundled_text
from tests.edits import edit_language_rows
from tests.exports import target_texts
from tests.slow.servers import OFFLINE
from tests.support import DATASETS, FRONT, RECIPE, ROOT, records, run

HERE = Path(__file__).parent
PAGE = (ROOT / "docs/export.md").read_text()
OWN_COMMANDS, *TRAINER_COMMANDS = re.findall(r"(?s)```sh\n(.*?)```", PAGE)
COMMANDS = dict(zip(["ms-swift", "llamafactory"], TRAINER_COMMANDS))
MODEL = re.search(r"--model (\S+)", PAGE)[1]  # a folder of this name takes the place of the Hub's model
SHORT_RUN = "--num_train_epochs 1 --per_device_train_batch_size 4 --eval_strategy epoch --logging_steps 1"
SHORT_RUN += " --gradient_accumulation_steps 1 --dataloader_num_workers 0 --report_to none --use_cpu true"

END = "<|im_end|>"
PICTURE = "<|image_pad|>"
TOKENS_IN_A_PICTURE = 15  # 128 × 96 pixels become 5 × 3 squares of 28
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", END, "<|vision_start|>", "<|vision_end|>", PICTURE, "<|video_pad|>"]
# ms-swift takes Qwen's 151,655 for <|image_pad|> without asking, and the logits of so many tokens fill the memory.
FIRST_SPECIAL_ID = {"ms-swift": 151_655 - SPECIAL_TOKENS.index(PICTURE), "llamafactory": 256}
OWN_OPTIONS = {"ms-swift": ["--use_logits_to_keep", "true"], "llamafactory": []}
TOKEN_BYTES = {byte: bytes([byte]) for byte in range(256)}
for first_id in FIRST_SPECIAL_ID.values():
    TOKEN_BYTES.update(enumerate(map(str.encode, SPECIAL_TOKENS), first_id))
IGNORED = -100
TAGS = " <image> <video> <|image_pad|> <|im_end|> {{idx}} {{ROUND0}}"
TAGS_AS_TEXT = "".join(f" {tag[0]}\u200b{tag[1:]}" for tag in TAGS.split())
LONG_BRANCH = """\
  long:
    weight: 0.3
    messages:
      - {role: system, content: "You are a robot.", stream: high_level}
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "Previous memory: none", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true, if_present: subtask}
      - {role: user, content: "And then?", stream: high_level}
      - {role: assistant, content: "I go on.", stream: high_level, target: true}
      - {role: user, content: "Thanks.", stream: high_level}
"""
# A frame with speech takes this branch, whatever the draw.
SPEAKING_BRANCH = """\
  speaking:
    weight: 1
    route: vqa
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: Yes., tool_calls_from: speech, stream: high_level, target: true, if_present: speech}
"""


def with_tags(row):
    return row | {"content": row["content"] + TAGS} if row["style"] == "subtask" else row


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder in which the page's build and export have been made."""
    folder = tmp_path_factory.mktemp("trainers")
    dataset = shutil.copytree(DATASETS / "embedded_images", folder / "DATASET")
    edit_language_rows(dataset, "language_persistent", with_tags)
    (folder / "recipe.yaml").write_text(bundled_text(RECIPE) + LONG_BRANCH + SPEAKING_BRANCH)
    build, export = (shlex.split(line)[1:] for line in OWN_COMMANDS.splitlines())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for ran in (run(*build, "--recipe", "recipe.yaml"), run(*export)):
            assert ran.status == 0, ran.err
    return folder


@pytest.fixture(scope="module", params=COMMANDS)
def trainer(request):
    return request.param


def run_in(trainer, folder, words, **variables):
    programs = ROOT / f".venv-{trainer}/bin"
    environment = os.environ | OFFLINE | {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{folder}/cache", "MODELSCOPE_CACHE": f"{folder}/cache"}
    program, *arguments = words
    ran = subprocess.run(
        [programs / program, *arguments], cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-4000:]


@pytest.fixture(scope="module")
def trained(trainer, workplace):
    """A folder in which the trainer's command has run."""
    folder = workplace / trainer
    shutil.copytree(workplace / "exported", folder / "exported")
    vocabulary = [json.dumps(SPECIAL_TOKENS), str(FIRST_SPECIAL_ID[trainer])]
    run_in(trainer, folder, ["python", HERE / "tiny_model.py", MODEL, *vocabulary])
    words = shlex.split(COMMANDS[trainer].replace("\\\n", "")) + SHORT_RUN.split() + OWN_OPTIONS[trainer]
    run_in(trainer, folder, words, PYTHONPATH=str(HERE / "watching"), WATCHED_ROWS="watched.jsonl")
    return folder


def watched_rows(trained, split):
    rows = map(json.loads, (trained / "watched.jsonl").read_text().splitlines())
    return [row for row in rows if row["split"] == split]


def decoded(tokens):
    return b"".join(TOKEN_BYTES[token] for token in tokens).decode()


def labelled_texts(row):
    """Each run of labels. Both trainers add the token that ends the turn, and the line break after it."""
    assert all(label in (IGNORED, token) for token, label in zip(row["input_ids"], row["labels"], strict=True))
    runs = groupby(row["labels"], key=lambda label: label != IGNORED)
    return [decoded(labels).removesuffix("\n") for is_labelled, labels in runs if is_labelled]


@pytest.mark.parametrize("split", ["train", "val"])
def test_every_sample_with_a_target_is_learnt_once_with_the_loss_on_its_targets_alone(trained, workplace, split):
    wanted = []
    for record in records(workplace / "shards", split):
        if record["target_message_indices"]:
            pictures = 1 if record["branch"].startswith("ask_vqa") else 2
            targets = [target.replace(TAGS, TAGS_AS_TEXT) + END for target in target_texts(record)]
            wanted.append((targets, pictures * TOKENS_IN_A_PICTURE))
    rows = watched_rows(trained, split)
    if split == "val":
        rows = rows[: len(wanted)]  # a trainer may evaluate once more at its end
    seen = [(labelled_texts(row), decoded(row["input_ids"]).count(PICTURE)) for row in rows]
    assert sorted(seen) == sorted(wanted)


def test_the_rows_had_every_kind_of_turn(trained):
    rows = watched_rows(trained, "train")
    learnt = [text for row in rows for text in labelled_texts(row)]
    assert any(text.startswith("Yes.\n<tool_call>") for text in learnt)
    assert any(text.endswith(TAGS_AS_TEXT + END) for text in learnt)
    assert any(len(labelled_texts(row)) == 2 for row in rows)
    shown = [decoded(row["input_ids"]) for row in rows]
    assert any(f"{TAGS_AS_TEXT}{END}\n<|im_start|>assistant" in text for text in shown)
    assert any("Previous memory" in text for text in shown)
    assert all("Speak a short utterance" in text for text in shown)


def test_the_model_is_trained_and_saved(trained):
    state = json.loads(next((trained / "tuned").rglob("trainer_state.json")).read_text())
    losses = [entry["loss"] for entry in state["log_history"] if "loss" in entry]
    assert len(losses) == math.ceil(len(watched_rows(trained, "train")) / 4)
    assert all(0 < loss < math.inf for loss in losses)
    assert list((trained / "tuned").rglob("adapter_model.safetensors"))


def test_the_trainers_inference_sees_the_tokens_of_its_training(trainer, trained, workplace):
    manifest = BuildReader.at(workplace / "shards").manifest()
    pictures = dict.fromkeys(["front", "wrist"], Image.new("RGB", manifest.features[FRONT].shape[1::-1]))
    tasks = {record["branch"]: record["task"] for record in records(workplace / "shards")}
    prompts = []
    for branch in ("high_level_subtask", "long"):
        prompt = inference_messages(manifest, branch, {"task": tasks[branch]}, pictures, format="sharegpt")
        prompts.append((prompt.messages, prompt.images, prompt.tools))
    (trained / "prompts").write_bytes(pickle.dumps(prompts))
    run_in(trainer, trained, ["python", HERE / "ask.py", trainer, MODEL, "prompts", "tokens.json"])

    trained_prompts = set()
    for row in watched_rows(trained, "train"):
        first_label = next(position for position, label in enumerate(row["labels"]) if label != IGNORED)
        trained_prompts.add(decoded(row["input_ids"][:first_label]))
    asked = json.loads((trained / "tokens.json").read_text())
    assert len(asked) == len(prompts)
    assert set(map(decoded, asked)) <= trained_prompts
