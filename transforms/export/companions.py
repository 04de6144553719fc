"""The files beside an export's rows: its card, and LLaMA-Factory's `dataset_info.json`."""

import json
from collections import Counter

import yaml

from robobake.schemas.hashing import checksum_of
from robobake.storage import Store
from robobake.transforms.export.folder import ExportRecord
from robobake.transforms.export.job import ExportJob
from robobake.transforms.output.card import split_name
from robobake.transforms.output.companions import CARD
from robobake.transforms.output.markdown import escaped

DATASET_INFO = "dataset_info.json"

_TAGS = ("robotics", "sharegpt", "robobake")
_LLAMA_FACTORY_FORMAT = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images", "tools": "tools"},
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
        "system_tag": "system",
    },
}
_COLUMNS = """\
| Column | Holds |
| --- | --- |
| `messages` | turns that alternate, and end with the assistant's. Every assistant turn is a target |
| `images` | one picture for each `<image>` in the messages |
| `tools` | the tool catalogue, as JSON. Calls are text between `<tool_call>` tags |
| `key`, `dataset`, `branch`, `episode_index`, `frame_index` | where the row came from |"""
_USE = "Give ms-swift a split's folder as `--dataset`, and LLaMA-Factory this folder as `--dataset_dir`."


def companion_files(job: ExportJob, record: ExportRecord) -> dict[str, bytes]:
    """Their bytes by their paths."""
    rows_by_split: Counter[str] = Counter()
    for file in record.kept_files:
        rows_by_split[file.split] += file.rows
    dataset_info = {split: {"file_name": split, **_LLAMA_FACTORY_FORMAT} for split in rows_by_split}
    return {
        CARD: _card(job, rows_by_split).encode(),
        DATASET_INFO: json.dumps(dataset_info, indent=2).encode() + b"\n",
    }


def edited_companions(dest: Store, record: ExportRecord) -> list[str]:
    """The paths of those that are not as the export would write them."""
    return [path for path, checksum in record.companions.items() if checksum_of(dest.read(path)) != checksum]


def _card(job: ExportJob, rows_by_split: Counter[str]) -> str:
    data_files = [{"split": split_name(split), "path": f"{split}/*.parquet"} for split in rows_by_split]
    header = {"tags": list(_TAGS), "configs": [{"config_name": "default", "data_files": data_files}]}
    names = ", ".join(escaped(dataset.name) for dataset in job.datasets.values())
    splits = ["| Split | Rows |", "| --- | ---: |"]
    splits += [f"| {escaped(split)} | {rows:,} |" for split, rows in rows_by_split.items()]
    introduction = "Conversations that robobake rendered from LeRobot data. The sources' licences apply."
    if len(job.datasets) > 1:
        introduction += "\nThe main split is one epoch of a mixture, so a sample may be repeated or left out."
    paragraphs = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {names}",
        introduction,
        "\n".join(splits),
        _COLUMNS,
        _USE,
    ]
    return "\n\n".join(paragraphs) + "\n"
