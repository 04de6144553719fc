"""Findings and samples as text."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from robobake.jobs.terminal.printing import plural, table
from robobake.schemas.errors import Problem
from robobake.schemas.findings import Findings, Share

_EXAMPLES = 3


def intended(share: Share) -> str:
    return "routed" if share.routed else "" if share.intended is None else f"{share.intended:.1%}"


def describe_findings(findings: Findings) -> Iterator[str]:
    rows = [(it.branch, f"{it.samples:,}", f"{it.actual:.1%}", intended(it)) for it in findings.mix]
    yield "\n" + table([("Branch", "Samples", "Share", "Intended"), *rows])
    if findings.counts.left_out or findings.notes:
        yield ""
    for reason, frames in findings.counts.left_out.items():
        yield bullet(f"{plural(frames, 'frame')} left out: {reason}.")
    yield from map(bullet, findings.notes)


def describe_problems(problems: list[Problem]) -> Iterator[str]:
    by_kind: dict[str, list[str]] = {}
    for problem in problems:
        by_kind.setdefault(problem.kind, []).append(problem.message)
    for kind, messages in by_kind.items():
        yield f"  {kind} ({len(messages):,})"
        yield from (f"    {message}" for message in messages[:_EXAMPLES])
        if len(messages) > _EXAMPLES:
            yield f"    ... and {len(messages) - _EXAMPLES:,} more"


def bullet(text: str) -> str:
    return f"  - {text}"


def message_text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = " ".join(str(it["text"]) if "text" in it else f"[{it.get('feature', it['type'])}]" for it in content)
    calls = [json.dumps(call.get("function", call), ensure_ascii=False) for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, [content, *(f"tool call {call}" for call in calls)]))


def describe_sample(sample: Mapping[str, Any]) -> Iterator[str]:
    branch = "task fallback" if sample["fallback"] else sample["branch"] or "messages"
    yield f"{branch}: episode {sample['episode_index']}, frame {sample['frame_index']}"
    for number, (message, stream) in enumerate(zip(sample["messages"], sample["message_streams"])):
        head = (
            f"  {message['role']:<9} {stream:<10} {'target' if number in sample['target_message_indices'] else '':<6}  "
        )
        yield head + textwrap.indent(message_text(message), " " * len(head)).lstrip()
