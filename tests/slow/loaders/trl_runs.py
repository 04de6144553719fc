"""Run by torchrun, in a folder with builds and scripts: trains with each script, and records what this rank got."""

import json
import os
import runpy
import shutil
from pathlib import Path

import torch
import trl
from transformers import AutoModelForImageTextToText, AutoProcessor

from robobake.loaders import TargetCollator
from tests.slow.models import tiny_model, tiny_processor

LEARNING_RATE = 1e-2  # the examples' suits a model that is already trained

batches = []


def with_indices(collator, samples, collate=TargetCollator.__call__):
    return collate(collator, samples) | {"indices": [sample["index"] for sample in samples]}


def recording_indices(trainer, model, inputs, *arguments, compute_loss=trl.SFTTrainer.compute_loss, **options):
    batches.append(["train" if model.training else "val", int(trainer.state.epoch), inputs.pop("indices")])
    return compute_loss(trainer, model, inputs, *arguments, **options)


def learning_faster(*arguments, make=trl.SFTConfig, **options):
    return make(*arguments, **options | {"learning_rate": LEARNING_RATE})


def train(script):
    batches.clear()
    trainer = runpy.run_path(script)["trainer"]
    torch.distributed.barrier()
    weights = sum(parameter.double().abs().sum().item() for parameter in trainer.model.parameters())
    return {"batches": list(batches), "log": trainer.state.log_history, "weights": weights}


def lose_the_last_checkpoint():
    if os.environ["RANK"] == "0":
        shutil.rmtree(max(Path("checkpoints").glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1])))
    torch.distributed.barrier()


if __name__ == "__main__":
    os.environ["ACCELERATE_USE_CPU"] = "true"
    processor = tiny_processor()
    AutoProcessor.from_pretrained = lambda *_, **__: processor
    AutoModelForImageTextToText.from_pretrained = lambda _: tiny_model()
    TargetCollator.__call__ = with_indices
    trl.SFTTrainer.compute_loss = recording_indices
    trl.SFTConfig = learning_faster

    runs = {"whole": train("documented.py")}
    lose_the_last_checkpoint()
    runs["resumed"] = train("documented.py")
    runs["first release"] = train("first_release.py")
    runs["text"] = train("text.py")
    Path(f"{os.environ['RANK']}.json").write_text(json.dumps(runs))
    torch.distributed.destroy_process_group()
