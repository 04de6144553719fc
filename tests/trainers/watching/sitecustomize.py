"""Python imports this into an unmodified trainer. It writes down the rows of every batch that reaches the model."""

import json
import os

from transformers import Trainer


def watch(method_name, split):
    method = getattr(Trainer, method_name)

    def watched(trainer, model, inputs, *arguments, **options):
        with open(os.environ["WATCHED_ROWS"], "a") as lines:
            for input_ids, labels in zip(inputs["input_ids"].tolist(), inputs["labels"].tolist(), strict=True):
                print(json.dumps({"split": split, "input_ids": input_ids, "labels": labels}), file=lines)
        return method(trainer, model, inputs, *arguments, **options)

    setattr(Trainer, method_name, watched)


watch("training_step", "train")
watch("prediction_step", "val")
