import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def real_processor(**options):
    return AutoProcessor.from_pretrained(MODEL, **options)


def shrunken_model():
    """The real architecture and vocabulary, with one small layer and random weights."""
    config = AutoConfig.from_pretrained(MODEL)
    small = {"num_hidden_layers": 1, "intermediate_size": 64}
    config.text_config.update(small | {"hidden_size": 288})
    config.vision_config.update(small | {"hidden_size": 24, "num_attention_heads": 1})
    torch.manual_seed(0)
    return AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
