"""TRL on two ranks, with the example in docs/training.md. One launch serves every test."""

import json
import math

import numpy as np
import pytest

from tests.slow.loaders.launching import torchrun
from tests.slow.models import tiny_model, tiny_processor
from tests.slow.test_docs import EXAMPLES
from tests.support import DATASETS, build, records

SAMPLES = 35
BATCH = 2  # of each rank
FIRST_RELEASES_EXAMPLE = """\
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer

from robobake.loaders import ShardDataset, TargetCollator

name = "HuggingFaceTB/SmolVLM-256M-Instruct"
processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
trainer = SFTTrainer(
    model=AutoModelForImageTextToText.from_pretrained(name),
    processing_class=processor,
    train_dataset=ShardDataset("shards", format="chat", cameras=["front"]).to_huggingface(),
    data_collator=TargetCollator(processor),
    args=SFTConfig(
        "checkpoints",
        max_steps=12,
        per_device_train_batch_size=4,
        learning_rate=3e-5,
        logging_steps=1,
        bf16=False,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
        save_strategy="no",
    ),
)
trainer.train()
"""
WITH_A_TEXT_MODEL = """\
from transformers import AutoModelForCausalLM, AutoProcessor
from trl import SFTConfig, SFTTrainer

from robobake.loaders import ShardDataset, TargetCollator
from tests.slow.models import tiny_model

tokenizer = AutoProcessor.from_pretrained().tokenizer
tokenizer.chat_template = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}<end_of_utterance>{% endfor %}"
trainer = SFTTrainer(
    model=AutoModelForCausalLM.from_config(tiny_model().config.text_config),
    processing_class=tokenizer,
    train_dataset=ShardDataset("text", format="chat").to_huggingface(),
    data_collator=TargetCollator(tokenizer),
    args=SFTConfig(
        "checkpoints",
        max_steps=12,
        per_device_train_batch_size=2,
        logging_steps=1,
        bf16=False,
        remove_unused_columns=False,
        dataset_kwargs={"skip_prepare_dataset": True},
        save_strategy="no",
    ),
)
trainer.train()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trl")
    options = ("--keep", "targets", "--val", "0.2", "--stride", "9")
    build(DATASETS / "annotated_video", folder / "shards", *options, "--max-side", "32")
    build(DATASETS / "annotated_video", folder / "text", *options, "--no-images")
    (folder / "documented.py").write_text(EXAMPLES["TRL"])
    (folder / "first_release.py").write_text(FIRST_RELEASES_EXAMPLE)
    (folder / "text.py").write_text(WITH_A_TEXT_MODEL)
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    """For each rank, what each run gave it."""
    # The ranks have no network, so the files of these must be in the cache.
    tiny_processor()
    tiny_model()
    torchrun("trl_runs.py", cwd=folder)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def batches(run, split, epoch):
    return [indices for *when, indices in run["batches"] if when == [split, epoch]]


def flat(batches):
    return [index for batch in batches for index in batch]


def test_ranks_are_equal_and_disjoint_and_epochs_differ(ranks, folder):
    stored = {record["index"] for record in records(folder / "shards")}
    assert len(stored) == SAMPLES
    by_epoch = []
    for epoch in (0, 1):
        first, second = (batches(rank["whole"], "train", epoch) for rank in ranks)
        assert len(first) == len(second) == SAMPLES // (2 * BATCH)
        seen = flat(first + second)
        assert len(seen) == len(stored.intersection(seen))
        by_epoch.append(set(map(frozenset, first + second)))
    assert len(by_epoch[0] & by_epoch[1]) < len(by_epoch[0]) / 4


def test_each_epoch_is_evaluated_on_the_other_split(ranks, folder):
    stored = {record["index"] for record in records(folder / "shards", "val")}
    for epochs_done in (1, 2):
        seen = [index for rank in ranks for index in flat(batches(rank["whole"], "val", epochs_done))]
        assert len(seen) == len(stored.intersection(seen)) == len(stored) - len(stored) % (2 * BATCH) > 0
    first, second = (entry["eval_loss"] for entry in ranks[0]["whole"]["log"] if "eval_loss" in entry)
    assert second < first


def test_a_resume_in_the_second_epoch_gives_the_uninterrupted_runs_batches_and_weights(ranks):
    for rank in ranks:
        second_epoch = batches(rank["whole"], "train", 1)
        resumed = batches(rank["resumed"], "train", 1)
        assert not batches(rank["resumed"], "train", 0)
        assert 0 < len(resumed) < len(second_epoch)
        assert resumed == second_epoch[-len(resumed) :]
        assert rank["resumed"]["weights"] == pytest.approx(rank["whole"]["weights"], rel=1e-9)


@pytest.mark.parametrize("name", ["whole", "first release", "text"])
def test_it_learns(name, ranks):
    losses = [entry["loss"] for entry in ranks[0][name]["log"] if "loss" in entry]
    assert all(map(math.isfinite, losses))
    assert np.mean(losses[-2:]) < np.mean(losses[:2]) - 0.3
