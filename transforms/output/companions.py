"""The small files that let `datasets`, wids and Megatron-Energon open a build as it is."""

import json
from typing import Any

import yaml

from robobake.schemas.manifest import Manifest, Split
from robobake.transforms.output.card import card_text


def companion_files(manifest: Manifest) -> dict[str, bytes]:
    """The content of each such file, by its path in the build."""
    texts = {"README.md": card_text(manifest), **_energon_files(manifest), **_wids_files(manifest)}
    return {path: text.encode() for path, text in texts.items()}


def wids_index(split: Split) -> dict[str, Any]:
    """A split's shards, listed as wids wants them for random access."""
    shards = [{"url": shard.path, "nsamples": shard.samples, "filesize": shard.size} for shard in split.shards]
    return {"wids_version": 1, "shardlist": shards}


def _wids_files(manifest: Manifest) -> dict[str, str]:
    later_splits = list(manifest.splits.items())[1:]  # the manifest itself is the first split's index
    return {f"{name}.wids.json": json.dumps(wids_index(split), indent=1) for name, split in later_splits}


def _energon_files(manifest: Manifest) -> dict[str, str]:
    samples_by_shard = {shard.path: shard.samples for shard in manifest.shards}
    shards_by_split = {}
    for name, split in manifest.splits.items():
        shards_by_split[name] = [shard.path for shard in split.shards]
    dataset_class = {"__module__": "megatron.energon", "__class__": "CrudeWebdataset"}
    return {
        ".nv-meta/.info.json": json.dumps({"shard_counts": samples_by_shard}),
        ".nv-meta/split.yaml": yaml.safe_dump({"split_parts": shards_by_split, "exclude": []}, sort_keys=False),
        ".nv-meta/dataset.yaml": yaml.safe_dump(dataset_class, sort_keys=False),
    }
