"""Saves a random Qwen2-VL with a token for each byte. It runs in a trainer's environment."""

import json
import sys
from pathlib import Path

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"

folder = Path(sys.argv[1])
special_tokens = json.loads(sys.argv[2])
first_special_id = int(sys.argv[3])
vocabulary = {character: byte for byte, character in bytes_to_unicode().items()}
vocabulary |= {f"unused{number}": number for number in range(len(vocabulary), first_special_id)}
vocabulary |= {token: number for number, token in enumerate(special_tokens, first_special_id)}
tokenizer = transformers.Qwen2Tokenizer(vocabulary, [], eos_token="<|im_end|>", extra_special_tokens=special_tokens)
pictures = transformers.Qwen2VLImageProcessor()
processor = transformers.Qwen2VLProcessor(pictures, tokenizer, transformers.Qwen2VLVideoProcessor(), TEMPLATE)
processor.save_pretrained(folder)

config = transformers.Qwen2VLConfig(
    text_config={
        "vocab_size": len(vocabulary),
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 3, 3]},
        "bos_token_id": None,
        "eos_token_id": vocabulary["<|im_end|>"],
    },
    vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 1},
    image_token_id=vocabulary["<|image_pad|>"],
    video_token_id=vocabulary["<|video_pad|>"],
    vision_start_token_id=vocabulary["<|vision_start|>"],
    vision_end_token_id=vocabulary["<|vision_end|>"],
)
torch.manual_seed(0)
transformers.Qwen2VLForConditionalGeneration(config).save_pretrained(folder)
