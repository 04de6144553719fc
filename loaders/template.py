"""Conversations as the text that a Hugging Face chat template makes of them, and where in it a message is."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

Message = dict[str, Any]

# Stands in for a message, to see where a template puts it. The invisible separators keep it out of any real text.
_PROBE_WORD = "robobake"
_PROBE = f"\u2063{_PROBE_WORD}\u2063"
_ZERO_WIDTH_SPACE = "\u200b"
_MATCHES_NOTHING = "(?!)"


class ChatTemplate:
    """The template of a processor or a bare tokenizer, used only by calling it, so that it needs no markers."""

    def __init__(self, processor: Any, special_tokens: list[str], takes_blocks: bool) -> None:
        """A processor's template `takes_blocks` of text and images, and a tokenizer's takes plain text."""
        self._processor = processor
        self._takes_blocks = takes_blocks
        alternatives = "|".join(re.escape(token) for token in special_tokens)
        self._special_token = re.compile(alternatives or _MATCHES_NOTHING)
        self._shows_tool_calls = self._probe_tool_calls()

    def prepare(self, message: Mapping[str, Any]) -> Message:
        """A copy of a message in the form that this template takes. Tool calls that it would drop become text."""
        prepared: Message = defuse(dict(message), self._special_token)
        content = prepared.get("content") or ""
        blocks = [_text_block(content)] if isinstance(content, str) else list(content)
        if not self._shows_tool_calls:
            for call in prepared.pop("tool_calls", None) or ():
                gap = "\n" if any(block.get("text") for block in blocks) else ""
                blocks.append(_text_block(gap + tool_call_text(call)))
        if self._takes_blocks:
            prepared["content"] = blocks
        else:
            prepared["content"] = "".join(block.get("text", "") for block in blocks)
        return prepared

    def render(self, messages: list[Message], tools: Any) -> str:
        """The text of prepared messages. Templates refuse an empty conversation, so that gets an empty user turn."""
        messages = messages or [self._turn("user", "")]
        tools = defuse(tools, self._special_token)
        return str(self._processor.apply_chat_template(messages, tools=tools, tokenize=False))

    def render_up_to_answer(self, messages: list[Message], tools: Any, role: str) -> str:
        """The text before a turn of `role` that follows. A template's own generation prompt may differ from it."""
        return self.render([*messages, self._turn(role, _PROBE)], tools).partition(_PROBE)[0]

    def locate(self, messages: list[Message], tools: Any, text: str, number: int) -> range:
        """The characters of `text`, the rendered `messages`, that are the content and calls of message `number`.

        They are those that change when the message is replaced.
        """
        probed = list(messages)
        probed[number] = self._turn(messages[number]["role"], _PROBE)
        before, _, after = self.render(probed, tools).partition(_PROBE)
        start = _common_prefix_length(text, before)
        stop = len(text) - _common_suffix_length(text[start:], after)
        return range(start, stop)

    def _probe_tool_calls(self) -> bool:
        call = {"type": "function", "function": {"name": _PROBE, "arguments": {}}}
        question = self._turn("user", "?")
        answer = self._turn("assistant", "") | {"tool_calls": [call]}
        # Only the word is looked for, since a template may write the separators as escapes.
        return _PROBE_WORD in self.render([question, answer], tools=None)

    def _turn(self, role: str, text: str) -> Message:
        content = [_text_block(text)] if self._takes_blocks else text
        return {"role": role, "content": content}


def defuse(value: Any, special_token: re.Pattern[str]) -> Any:
    """A copy of some text or JSON in which whatever spells a special token, such as <image>, stays text."""
    if isinstance(value, str):
        return special_token.sub(_break_token, value)
    if isinstance(value, dict):
        return {key: defuse(item, special_token) for key, item in value.items()}
    if isinstance(value, list):
        return [defuse(item, special_token) for item in value]
    return value


def tool_call_text(call: Mapping[str, Any]) -> str:
    """A tool call as Qwen's templates write it."""
    function = json.dumps(call.get("function", call), ensure_ascii=False)
    return f"<tool_call>\n{function}\n</tool_call>"


def _break_token(match: re.Match[str]) -> str:
    token = match[0]
    return token[0] + _ZERO_WIDTH_SPACE + token[1:]


def _text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _common_prefix_length(first: str, second: str) -> int:
    return len(os.path.commonprefix([first, second]))


def _common_suffix_length(first: str, second: str) -> int:
    return _common_prefix_length(first[::-1], second[::-1])
