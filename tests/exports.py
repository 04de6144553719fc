"""Running an export's steps without Beam, and reading what it wrote with other code than robobake's."""

import json

import pyarrow.parquet as pq

from robobake.transforms.export.planning import plan_files
from robobake.transforms.export.publishing import begin_publishing, finish_publishing, move_files
from robobake.transforms.export.writing import write_file
from tests.support import run


def export_inline(runner, job, call=lambda step, *arguments: step(*arguments)):
    written = [call(write_file, job, task) for task in plan_files(job)]
    for paths in call(begin_publishing, job, written):
        call(move_files, job, paths)
    call(finish_publishing, job)


def export(out, dest, *options):
    ran = run("export", out, dest, *options)
    assert ran.status == 0, ran.err
    return dest


def exported_rows(dest, split="train"):
    """Like a trainer, it reads whatever the split's folder holds."""
    return [row for path in sorted((dest / split).iterdir()) for row in pq.read_table(path).to_pylist()]


def plain_text(message):
    """What a message of a build says, with its tool calls written out."""
    content = message.get("content") or ""
    lines = [content if isinstance(content, str) else "".join(block.get("text", "") for block in content)]
    for call in message.get("tool_calls", ()):
        lines += ["<tool_call>", json.dumps(call["function"], ensure_ascii=False), "</tool_call>"]
    return "\n".join(filter(None, lines))


def target_texts(record):
    return [plain_text(record["messages"][number]) for number in record["target_message_indices"]]
