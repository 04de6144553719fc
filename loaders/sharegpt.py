"""Conversations as ms-swift and LLaMA-Factory take them: plain text, in turns that alternate. Needs no torch.

Those trainers put the loss on every assistant turn. So each target becomes one, and all else is the user's.
"""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from robobake.loaders.chat import PICTURE_IN_TARGET, count_images
from robobake.loaders.template import Message, defuse, tool_call_text
from robobake.schemas.errors import RobobakeError

IMAGE_TAG = "<image>"

TextTurn = dict[str, str]  # a role and its content

# No tokenizer is at hand to say which tokens are special, so these are the trainers' own and the common families'.
_SPECIAL_TOKEN = re.compile(
    r"""
    </?(image|video|audio|img|bbox|ref-object|cot-process|start-image)>
    | \{\{(idx|QUERY|ROUND[01])\}\}
    | <[|\uff5c][^\s<>]+[|\uff5c]>
    | </?(s|unk|pad|bos|eos|IMG_CONTEXT|(start|end)_of_\w+|\w*(image|img|audio)_\w+|\w+_image)>
    | \[/?(INST|IMG|IMG_BREAK|IMG_END)\]
    """,
    re.VERBOSE,
)


def fold(messages: Sequence[Message], targets: Collection[int]) -> tuple[list[TextTurn], int]:
    """The turns up to the last target that says something, and how many pictures they show. There may be no turn.

    `messages` have blocks, as `ChatLayout` leaves them. Targets that follow each other share a turn.
    """
    turns: list[TextTurn] = []
    start = 0  # of the messages that no turn holds yet
    for target in sorted(targets):
        if count_images([messages[target]]):
            raise RobobakeError(PICTURE_IN_TARGET)
        answer = _text_of(messages[target])
        if not answer.strip():
            continue
        question = _joined(messages[start:target])
        if not turns:
            turns = fold_prompt(messages[:target])
            turns.append(_turn("assistant", answer))
        elif question:
            turns += [_turn("user", question), _turn("assistant", answer)]
        else:
            turns[-1]["content"] += f"\n{answer}"
        start = target + 1
    return turns, count_images(messages[:start])


def fold_prompt(messages: Sequence[Message]) -> list[TextTurn]:
    """The messages before a first target, as one user turn, after a system turn if they open with any."""
    opening = 0
    for message in messages:
        if message["role"] != "system" or count_images([message]):  # LLaMA-Factory looks for no picture there
            break
        opening += 1
    system = _joined(messages[:opening])
    question = _turn("user", _joined(messages[opening:]))
    return [_turn("system", system), question] if system else [question]


def tools_text(tools: list[dict[str, Any]]) -> str:
    """A tool catalogue as both trainers read it."""
    return json.dumps(defuse(tools, _SPECIAL_TOKEN), ensure_ascii=False)


def _turn(role: str, content: str) -> TextTurn:
    return {"role": role, "content": content}


def _joined(messages: Sequence[Message]) -> str:
    return "\n".join(filter(None, map(_text_of, messages)))


def _text_of(message: Message) -> str:
    """Tool calls become text too, since LLaMA-Factory would discard the words beside them."""
    between_pictures = [""]
    for block in message["content"]:
        if block["type"] == "image":
            between_pictures.append("")
        elif block["type"] == "text":
            between_pictures[-1] += str(block.get("text", ""))
        else:
            raise RobobakeError(
                f"A turn has a block of the type {block['type']!r}, and the sharegpt format has only text and images. "
                "Take it out of the recipe."
            )
    for call in message.get("tool_calls") or ():
        gap = "\n" if any(between_pictures) else ""
        between_pictures[-1] += gap + tool_call_text(call)
    return IMAGE_TAG.join(defuse(text, _SPECIAL_TOKEN) for text in between_pictures)
