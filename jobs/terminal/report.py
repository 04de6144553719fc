"""Findings and samples as text."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from robobake.jobs.terminal.printing import plural, table
from robobake.schemas.errors import Problem
from robobake.schemas.findings import Findings, Share
from robobake.schemas.sample import SampleJson

NO_RECIPE = "There is no recipe, so each sample holds its task."

_PROBLEMS_SHOWN_OF_A_KIND = 3
_ROLE_WIDTH = len("assistant")
_STREAM_WIDTH = len("high_level")
_MARKER_WIDTH = len("target")


def intended(share: Share) -> str:
    """A branch's cell in the column of intended shares."""
    if share.routed:
        return "routed"
    if share.intended is None:
        return ""
    return f"{share.intended:.1%}"


def describe_findings(findings: Findings) -> Iterator[str]:
    """The mix as a table, then the frames left out and the notes."""
    yield "\n" + (_mix_table(findings.mix) if findings.has_recipe else NO_RECIPE)
    if findings.counts.left_out or findings.notes:
        yield ""
    for reason, frames in findings.counts.left_out.items():
        yield bullet(f"{plural(frames, 'frame')} left out: {reason}.")
    for note in findings.notes:
        yield bullet(note)


def _mix_table(mix: list[Share]) -> str:
    rows = [("Branch", "Samples", "Share", "Intended")]
    for share in mix:
        rows.append((share.branch, f"{share.samples:,}", f"{share.actual:.1%}", intended(share)))
    return table(rows)


def describe_problems(problems: list[Problem]) -> Iterator[str]:
    """Each kind of problem, with its count and its first few messages."""
    messages_by_kind: dict[str, list[str]] = {}
    for problem in problems:
        messages_by_kind.setdefault(problem.kind, []).append(problem.message)
    for kind, messages in messages_by_kind.items():
        yield f"  {kind} ({len(messages):,})"
        for message in messages[:_PROBLEMS_SHOWN_OF_A_KIND]:
            yield f"    {message}"
        not_shown = len(messages) - _PROBLEMS_SHOWN_OF_A_KIND
        if not_shown > 0:
            yield f"    ... and {not_shown:,} more"


def bullet(text: str) -> str:
    """A line of an indented list."""
    return f"  - {text}"


def describe_sample(sample: SampleJson) -> Iterator[str]:
    """Where a sample comes from, then each message with its role, its stream and whether it is a target."""
    dataset = f"{sample.dataset}, " if sample.dataset else ""
    yield f"{dataset}{_branch_label(sample)}: episode {sample.episode_index}, frame {sample.frame_index}"
    for number, (message, stream) in enumerate(zip(sample.messages, sample.message_streams)):
        marker = "target" if number in sample.target_message_indices else ""
        margin = f"  {message['role']:<{_ROLE_WIDTH}} {stream:<{_STREAM_WIDTH}} {marker:<{_MARKER_WIDTH}}  "
        indented = textwrap.indent(message_text(message), " " * len(margin))
        yield margin + indented.lstrip()


def _branch_label(sample: SampleJson) -> str:
    if sample.fallback:
        return "task fallback"
    return sample.branch or "messages"


def message_text(message: Mapping[str, Any]) -> str:
    """A message's content, and a line for each of its tool calls."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = " ".join(_block_text(block) for block in content)
    lines = [content] if content else []
    for call in message.get("tool_calls", ()):
        function = call.get("function", call)
        lines.append(f"tool call {json.dumps(function, ensure_ascii=False)}")
    return "\n".join(lines)


def _block_text(block: Mapping[str, Any]) -> str:
    """A block's text; for a picture or the like, its feature or its type in brackets."""
    if "text" in block:
        return str(block["text"])
    return f"[{block.get('feature', block['type'])}]"
