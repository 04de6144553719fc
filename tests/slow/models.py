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


def tiny_processor():
    """The real one, for `tiny_model`: a picture is 64 pixels wide, and one token."""
    return real_processor(do_image_splitting=False, max_image_size={"longest_edge": 64}, image_seq_len=1)


def tiny_model():
    """Smaller still, for tests that take many steps and save checkpoints."""
    config = AutoConfig.from_pretrained(MODEL)
    tiny = {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config.text_config.update(tiny | {"num_key_value_heads": 1, "head_dim": 16})
    config.vision_config.update(tiny | {"image_size": 64})
    torch.manual_seed(0)
    return AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
