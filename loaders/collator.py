"""Batches for a Hugging Face processor, with the loss on the target turns and nowhere else."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from robobake.schemas.errors import RobobakeError

IGNORED = -100
_PROBE = "\u2063robobake\u2063"

Message = dict[str, Any]


class TargetCollator:
    """Collates samples of `ShardDataset(format="chat")`.

    A target's labels are its text or tool calls and the token that ends its turn. They are found by rendering the
    conversation with and without them, so the chat template needs no markers.
    """

    def __init__(self, processor: Any, **options: Any) -> None:
        """`options` go to the processor. Truncation is not among them, since it would cut off the targets."""
        self.processor, self.options = processor, options
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._sees_images = self.tokenizer is not processor
        special = {id_: token.content for id_, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._special_ids = set(special)
        self._special_text = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        call = {"type": "function", "function": {"name": _PROBE, "arguments": {}}}
        probe = [self._turn("user", "?"), self._turn("assistant", "") | {"tool_calls": [call]}]
        self._template_shows_calls = "robobake" in self._text(probe, None)

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        conversations = [[self._prepare(message) for message in sample["messages"]] for sample in samples]
        texts = [self._text(messages, sample.get("tools")) for messages, sample in zip(conversations, samples)]
        batch = dict(self._process(texts, [sample.get("images") or [] for sample in samples]))
        labels = torch.full_like(batch["input_ids"], IGNORED)
        for row, (sample, messages, text) in enumerate(zip(samples, conversations, texts)):
            real = batch["attention_mask"][row].nonzero().flatten()
            ids = batch["input_ids"][row, real]
            for target in sample["target_message_indices"]:
                span = real[self._span(sample, messages, text, target, ids.tolist())]
                labels[row, span] = batch["input_ids"][row, span]
        batch["labels"] = labels
        if not (labels[:, 1:] != IGNORED).any():
            batch["num_items_in_batch"] = torch.tensor(1)  # makes the model's loss 0 / 1, where a mean would be NaN
        return batch

    @staticmethod
    def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor | None = None) -> torch.Tensor:
        """The `compute_loss_func` for transformers' plain `Trainer`, whose own is NaN for a step without targets."""
        logits, wanted = outputs.logits[:, :-1].flatten(0, 1).float(), labels[:, 1:].flatten().to(outputs.logits.device)
        count = (wanted != IGNORED).sum() if num_items_in_batch is None else torch.as_tensor(num_items_in_batch)
        return torch.nn.functional.cross_entropy(logits, wanted, reduction="sum") / count.clamp(min=1).to(logits.device)

    def _turn(self, role: str, text: str) -> Message:
        return {"role": role, "content": [{"type": "text", "text": text}] if self._sees_images else text}

    def _prepare(self, message: Mapping[str, Any]) -> Message:
        prepared: Message = self._defuse(dict(message))
        content = prepared.get("content") or ""
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        if not self._template_shows_calls:
            for call in prepared.pop("tool_calls", None) or ():
                gap = "\n" if any(block.get("text") for block in blocks) else ""
                text = json.dumps(call.get("function", call), ensure_ascii=False)
                blocks.append({"type": "text", "text": f"{gap}<tool_call>\n{text}\n</tool_call>"})
        prepared["content"] = blocks if self._sees_images else "".join(block.get("text", "") for block in blocks)
        return prepared

    def _defuse(self, value: Any) -> Any:
        """An annotation that spells a special token, such as <image>, must stay text."""
        if isinstance(value, str):
            return self._special_text.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", value)
        if isinstance(value, dict):
            return {key: self._defuse(item) for key, item in value.items()}
        return [self._defuse(item) for item in value] if isinstance(value, list) else value

    def _text(self, messages: list[Message], tools: Any) -> str:
        messages = messages or [self._turn("user", "")]
        return str(self.processor.apply_chat_template(messages, tools=tools, tokenize=False))

    def _process(self, texts: list[str], images: list[list[Any]]) -> Any:
        shown = {"images": images} if self._sees_images and any(images) else {}
        return self.processor(
            text=texts, **shown, padding=True, add_special_tokens=False, return_tensors="pt", **self.options
        )

    def _span(
        self, sample: Mapping[str, Any], messages: list[Message], text: str, target: int, ids: list[int]
    ) -> slice:
        """Where a target's tokens are among `ids`, which are those of `text` with its images expanded."""
        blanked = [*messages[:target], self._turn(messages[target]["role"], _PROBE), *messages[target + 1 :]]
        before, _, after = self._text(blanked, sample.get("tools")).partition(_PROBE)
        start = len(os.path.commonprefix([text, before]))
        end = len(text) - len(os.path.commonprefix([text[start:][::-1], after[::-1]]))
        if _images(messages[target : target + 1]):
            raise RobobakeError(
                "A target turn holds a picture, which a model cannot be trained to write. Move it to a user turn."
            )
        plain = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        inside = [at for at, (first, last) in enumerate(plain["offset_mapping"]) if last > start and first < end]
        if start == end or not inside:
            return slice(0, 0)
        first, stop, tokens = inside[0], inside[-1] + 1, plain["input_ids"]
        stop += stop < len(tokens) and tokens[stop] in self._special_ids
        if _images(messages[target:]):
            prefix = text[: plain["offset_mapping"][stop - 1][1]]
            shift = (
                self._process([prefix], [sample["images"][: _images(messages[:target])]])["input_ids"].shape[1] - stop
            )
        else:
            shift = len(ids) - len(tokens)
        if ids[first + shift : stop + shift] != tokens[first:stop]:
            raise RobobakeError("The processor changed a target's tokens. Use it without truncation.")
        return slice(first + shift, stop + shift)


def _images(messages: list[Message]) -> int:
    return sum(
        block["type"] == "image" for it in messages if isinstance(it["content"], list) for block in it["content"]
    )
