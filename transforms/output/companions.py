"""The small files that let LeRobot, `datasets`, wids and Megatron-Energon open a build as it is."""

import codecs
import json
from collections.abc import Mapping
from typing import Any

import yaml

from robobake.schemas.hashing import checksum_of
from robobake.schemas.manifest import Manifest, Split
from robobake.storage import Store
from robobake.transforms.output.card import card_text, with_new_header
from robobake.transforms.output.existing import ExistingBuild
from robobake.transforms.output.lerobot_meta import broken_meta, meta_of_build, refuse_users_meta
from robobake.transforms.output.state import read_state

CARD = "README.md"
_ENERGON_DATASET = ".nv-meta/dataset.yaml"
_EDITABLE = (CARD, _ENERGON_DATASET)  # users add to these, so their edits stay
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def companion_files(manifest: Manifest) -> dict[str, bytes]:
    """The content of each such file, by its path in the build."""
    return _text_files(manifest) | meta_of_build(manifest)


def companions_to_write(
    store: Store, manifest: Manifest, generated: Mapping[str, bytes], existing: ExistingBuild | None
) -> dict[str, bytes]:
    """Those that the folder lacks, or has in another form. Of an edited card, only the front matter is kept true."""
    if existing and existing.manifest.format_version == 1:
        refuse_users_meta(store)
    earlier = _text_files(existing.manifest) if existing else {}
    wanted = {}
    for path, data in generated.items():
        held = store.read_if_present(path)
        was_generated = held is not None and existing is not None and _was_generated(path, held, existing)
        if held is not None and not was_generated and is_edited(path, held, data, earlier.get(path, data)):
            data = with_new_header(held, existing.manifest, manifest) if path == CARD and existing else held
        if data != held:
            wanted[path] = data
    return wanted


def broken_companions(store: Store, manifest: Manifest) -> list[str]:
    """The paths of those that are missing or damaged."""
    broken = broken_meta(store, manifest.fingerprint)
    for path, data in _text_files(manifest).items():
        held = store.read_if_present(path)
        if held is None or (held != data and not is_edited(path, held, data)):
            broken.append(path)
    return broken


def has_edited_card(store: Store, manifest: Manifest) -> bool:
    """Whether the user has changed the card since it was generated."""
    held = store.read_if_present(CARD)
    state = read_state(store)
    if held is None or state is None or checksum_of(held) == state.card_checksum:
        return False
    return is_edited(CARD, held, card_text(manifest).encode())


def wids_path(split: str) -> str:
    """Where the index of a split other than the main one is."""
    return f"{split}.wids.json"


def wids_index(split: Split) -> dict[str, Any]:
    """A split's shards, listed as wids wants them for random access."""
    shards = [{"url": shard.path, "nsamples": shard.samples, "filesize": shard.size} for shard in split.shards]
    return {"wids_version": 1, "shardlist": shards}


def _was_generated(path: str, held: bytes, existing: ExistingBuild) -> bool:
    """Another release may have worded the card otherwise, so the state remembers it."""
    return path == CARD and existing.state is not None and checksum_of(held) == existing.state.card_checksum


def is_edited(path: str, held: bytes, *generated: bytes) -> bool:
    """As against damaged: a crash leaves a file empty, cut off in mid-line, or with zeros in it."""
    is_cut_off = not held.endswith(b"\n") and any(data.startswith(held) for data in generated)
    has_zeros = b"\0" in held and not held.startswith(_UTF16_MARKS)
    return path in _EDITABLE and held not in generated and not is_cut_off and not has_zeros


def _text_files(manifest: Manifest) -> dict[str, bytes]:
    texts = {CARD: card_text(manifest), **_energon_files(manifest), **_wids_files(manifest)}
    return {path: text.encode() for path, text in texts.items()}


def _wids_files(manifest: Manifest) -> dict[str, str]:
    later_splits = list(manifest.splits.items())[1:]  # the manifest itself is the first split's index
    return {wids_path(name): json.dumps(wids_index(split), indent=1) for name, split in later_splits}


def _energon_files(manifest: Manifest) -> dict[str, str]:
    samples_by_shard = {shard.path: shard.samples for shard in manifest.shards}
    shards_by_split = {}
    for name, split in manifest.splits.items():
        shards_by_split[name] = [shard.path for shard in split.shards]
    dataset_class = {"__module__": "megatron.energon", "__class__": "CrudeWebdataset"}
    return {
        ".nv-meta/.info.json": json.dumps({"shard_counts": samples_by_shard}),
        ".nv-meta/split.yaml": yaml.safe_dump({"split_parts": shards_by_split, "exclude": []}, sort_keys=False),
        _ENERGON_DATASET: yaml.safe_dump(dataset_class, sort_keys=False),
    }
