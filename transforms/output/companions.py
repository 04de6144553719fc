"""The small files that let `datasets`, wids and Megatron-Energon open a build as it is."""

import html
import json
import re
from typing import Any

import yaml

from robobake.schemas.manifest import Manifest, Split
from robobake.schemas.sample import Member


def companion_files(manifest: Manifest) -> dict[str, bytes]:
    parts = {name: [shard.path for shard in split.shards] for name, split in manifest.splits.items()}
    texts = {
        "README.md": _card(manifest),
        ".nv-meta/.info.json": json.dumps({"shard_counts": {shard.path: shard.samples for shard in manifest.shards}}),
        ".nv-meta/split.yaml": _yaml({"split_parts": parts, "exclude": []}),
        ".nv-meta/dataset.yaml": _yaml({"__module__": "megatron.energon", "__class__": "CrudeWebdataset"}),
    }
    for name, split in list(manifest.splits.items())[1:]:  # the manifest itself is the first split's index
        texts[f"{name}.wids.json"] = json.dumps(wids_index(split), indent=1)
    return {path: text.encode() for path, text in texts.items()}


def wids_index(split: Split) -> dict[str, Any]:
    shards = [{"url": shard.path, "nsamples": shard.samples, "filesize": shard.size} for shard in split.shards]
    return {"wids_version": 1, "shardlist": shards}


def _yaml(value: object) -> str:
    return yaml.dump(value, Dumper=yaml.SafeDumper, sort_keys=False)


def _card(manifest: Manifest) -> str:
    # Without declared features, `datasets` guesses from five samples and silently mangles the others' messages.
    files = [{"split": name.replace("-", "_"), "path": f"{name}/shard-*.tar"} for name in manifest.splits]
    features = [{"name": member.suffix, **_type(manifest, member)} for member in manifest.members]
    header = {
        "tags": ["robotics", "webdataset", "robobake"],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {"features": features + [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]},
    }
    source = manifest.source
    lines = [
        f"---\n{_yaml(header)}---\n",
        f"# {_text(source.name)}\n",
        f"WebDataset shards that robobake rendered from a LeRobot dataset, recorded at {source.fps:g} frames a second"
        + (f" on the robot {_text(source.robot_type)}." if source.robot_type else "."),
        "`manifest.json` holds the recipe, settings, statistics and checksums. The source's licence applies.\n",
        "| Split | Episodes | Samples | Shards |\n| --- | ---: | ---: | ---: |",
        *(
            f"| {_text(k)} | {len(it.episodes):,} | {it.samples:,} | {len(it.shards):,} |"
            for k, it in manifest.splits.items()
        ),
        "\n| Branch | Samples | Share |\n| --- | ---: | ---: |",
        *(f"| {_text(it.branch)} | {it.samples:,} | {it.actual:.1%} |" for it in manifest.findings.mix),
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Users' text, kept from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]|!~$:@])", r"\\\1", html.escape(" ".join(text.split()), quote=False))


def _type(manifest: Manifest, member: Member) -> dict[str, Any]:
    if member.is_picture:
        return {"dtype": "image"}
    if member.kind == "padding":
        return {"list": "bool"}
    if member.kind == "array":
        feature = manifest.features[member.feature]
        depth = len(feature.shape) + (member.feature in manifest.settings.windows)
        nested: Any = feature.dtype
        for _ in range(depth):
            nested = {"list": nested}
        return nested if depth else {"dtype": nested}
    scalars = {"branch": "string", "fallback": "bool", "task": "string", "timestamp": "float64"}
    scalars |= dict.fromkeys(("index", "episode_index", "frame_index"), "int64")
    lists = {"messages": "json", "message_streams": "string", "target_message_indices": "int64"}
    fields: list[dict[str, Any]] = [{"name": name, "list": dtype} for name, dtype in lists.items()]
    fields += [{"name": name, "dtype": dtype} for name, dtype in scalars.items()]
    if any(feature.is_text for feature in manifest.features.values()):
        fields.append({"name": "features", "dtype": "json"})
    return {"struct": fields}
