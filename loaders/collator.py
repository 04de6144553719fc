"""Batches for a Hugging Face processor, with the loss on the target turns and nowhere else."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from msgspec import Struct

from robobake.loaders.chat import PICTURE_IN_TARGET, count_images
from robobake.loaders.prompt import Prompt
from robobake.loaders.template import ChatTemplate, Message
from robobake.schemas.errors import RobobakeError

IGNORED = -100  # the label that the loss leaves out


class _Conversation(Struct, frozen=True):
    """A sample, made ready for the processor."""

    messages: list[Message]
    text: str  # the messages, as the chat template renders them
    images: list[Any]
    tools: Any
    targets: list[int]


class TargetCollator:
    """Collates samples of `ShardDataset(format="chat")`.

    A target's labels are its text or tool calls and the token that ends its turn. They are found by rendering the
    conversation with and without them, so the chat template needs no markers.
    """

    def __init__(self, processor: Any, **options: Any) -> None:
        """`options` go to the processor. Truncation is not among them, since it would cut off the targets."""
        self.processor = processor
        self.options = options
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._sees_images = self.tokenizer is not processor
        added_tokens = self.tokenizer.added_tokens_decoder
        special_tokens = {token_id: token.content for token_id, token in added_tokens.items() if token.special}
        self._special_ids = set(special_tokens)
        self._template = ChatTemplate(processor, list(special_tokens.values()), takes_blocks=self._sees_images)

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The processor's batch, with `labels`."""
        conversations = [self._conversation(sample) for sample in samples]
        texts = [conversation.text for conversation in conversations]
        images = [conversation.images for conversation in conversations]
        batch = dict(self._process(texts, images))
        labels = self._labels(conversations, batch["input_ids"], batch["attention_mask"])
        batch["labels"] = labels
        predicted_labels = labels[:, 1:]  # nothing predicts the first token
        if not (predicted_labels != IGNORED).any():
            batch["num_items_in_batch"] = torch.tensor(1)  # makes the model's loss 0 / 1, where a mean would be NaN
        return batch

    def encode_prompt(self, prompt: Prompt) -> Any:
        """The inputs for `model.generate`: a batch of one, with the tokens that training saw before the first label."""
        if prompt.format != "chat":
            raise RobobakeError(f"A {prompt.format} prompt is for the trainer's own template. Use format='chat' here.")
        messages = [self._template.prepare(message) for message in prompt.messages]
        if prompt.answer_role is None:
            text = self._template.render(messages, prompt.tools)
        else:
            text = self._template.render_up_to_answer(messages, prompt.tools, prompt.answer_role)
            text = self._without_start_of_answer(text)
        return self._process([text], [prompt.images])

    @staticmethod
    def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor | None = None) -> torch.Tensor:
        """The `compute_loss_func` for transformers' plain `Trainer`, whose own is NaN for a step without targets."""
        logits = outputs.logits[:, :-1].flatten(0, 1).float()
        next_tokens = labels[:, 1:].flatten().to(logits.device)
        total = torch.nn.functional.cross_entropy(logits, next_tokens, reduction="sum")
        count = (next_tokens != IGNORED).sum() if num_items_in_batch is None else torch.as_tensor(num_items_in_batch)
        return total / count.clamp(min=1).to(logits.device)

    def _conversation(self, sample: Mapping[str, Any]) -> _Conversation:
        messages = [self._template.prepare(message) for message in sample["messages"]]
        tools = sample.get("tools")
        return _Conversation(
            messages=messages,
            text=self._template.render(messages, tools),
            images=sample.get("images") or [],
            tools=tools,
            targets=sample["target_message_indices"],
        )

    def _without_start_of_answer(self, text: str) -> str:
        """Leave off a closing space that the tokenizer joins to the next word. The model has learnt to write it."""
        plain = self.tokenizer(f"{text}a", add_special_tokens=False, return_offsets_mapping=True)
        return text[: max((end for _, end in plain["offset_mapping"] if end <= len(text)), default=0)]

    def _process(self, texts: list[str], images: list[list[Any]]) -> Any:
        image_arguments = {"images": images} if self._sees_images and any(images) else {}
        return self.processor(
            text=texts, **image_arguments, padding=True, add_special_tokens=False, return_tensors="pt", **self.options
        )

    def _labels(
        self, conversations: list[_Conversation], input_ids: torch.Tensor, attention_mask: torch.Tensor
    ) -> torch.Tensor:
        labels = torch.full_like(input_ids, IGNORED)
        for row, conversation in enumerate(conversations):
            unpadded = attention_mask[row].nonzero().flatten()  # padding may be on either side
            processed_ids = input_ids[row, unpadded].tolist()
            for target in conversation.targets:
                columns = unpadded[self._target_span(conversation, target, processed_ids)]
                labels[row, columns] = input_ids[row, columns]
        return labels

    def _target_span(self, conversation: _Conversation, target: int, processed_ids: list[int]) -> slice:
        """Where a target's tokens are among `processed_ids`, which are those of the text with its images expanded."""
        messages = conversation.messages
        characters = self._template.locate(messages, conversation.tools, conversation.text, target)
        if count_images([messages[target]]):
            raise RobobakeError(PICTURE_IN_TARGET)

        # Only the tokenizer tells which characters a token covers, and it leaves each image as one placeholder.
        plain = self.tokenizer(conversation.text, add_special_tokens=False, return_offsets_mapping=True)
        plain_ids = plain["input_ids"]
        offsets = plain["offset_mapping"]
        covering = _tokens_covering(characters, offsets)
        if not characters or not covering:
            return slice(0, 0)
        first = covering[0]
        stop = covering[-1] + 1
        if stop < len(plain_ids) and plain_ids[stop] in self._special_ids:
            stop += 1  # the token that ends the turn

        # The images before the target move it along by the tokens that they expand to.
        if count_images(messages[target:]):
            _, text_end = offsets[stop - 1]
            shift = self._processed_length(conversation, target, text_end) - stop
        else:
            shift = len(processed_ids) - len(plain_ids)
        span = slice(first + shift, stop + shift)
        if processed_ids[span] != plain_ids[first:stop]:
            raise RobobakeError("The processor changed a target's tokens. Use it without truncation.")
        return span

    def _processed_length(self, conversation: _Conversation, target: int, text_end: int) -> int:
        """The number of tokens in the text up to `text_end`, where `target` ends, with its images expanded."""
        earlier_images = conversation.images[: count_images(conversation.messages[:target])]
        processed = self._process([conversation.text[:text_end]], [earlier_images])
        return int(processed["input_ids"].shape[1])


def _tokens_covering(characters: range, offsets: Sequence[tuple[int, int]]) -> list[int]:
    """The positions of the tokens that hold any of these characters."""
    start = characters.start
    stop = characters.stop
    return [position for position, (begin, end) in enumerate(offsets) if end > start and begin < stop]
