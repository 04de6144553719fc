"""Gives prompts to a trainer's own inference, and saves the tokens that reach the model. It runs in its environment."""

import json
import pickle
import sys
from pathlib import Path

from transformers import GenerationMixin

trainer, model, prompts_path, tokens_path = sys.argv[1:]
prompts = pickle.loads(Path(prompts_path).read_bytes())
tokens = []
generate = GenerationMixin.generate


def watched(self, *arguments, **options):
    tokens.append(options.get("input_ids", options.get("inputs"))[0].tolist())
    return generate(self, *arguments, **options)


GenerationMixin.generate = watched
if trainer == "ms-swift":
    from swift import InferRequest, RequestConfig, TransformersEngine

    engine = TransformersEngine(model, model_type="qwen2_vl")
    for messages, images, tools in prompts:
        engine.infer([InferRequest(messages, images=images, tools=tools)], RequestConfig(max_tokens=1))
else:
    from llamafactory.chat import ChatModel

    chat_model = ChatModel({"model_name_or_path": model, "template": "qwen2_vl", "max_new_tokens": 1})
    for messages, images, tools in prompts:
        system = messages.pop(0)["content"] if messages[0]["role"] == "system" else None
        chat_model.chat(messages, system, tools, images)
Path(tokens_path).write_text(json.dumps(tokens))
