"""A build's `README.md`: a dataset card, whose front matter tells `datasets` how to read the shards."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from robobake.schemas.manifest import Manifest, Origin
from robobake.schemas.sample import Member, SampleJson
from robobake.transforms.output.card_sections import sections
from robobake.transforms.output.markdown import escaped

_FRONT_MATTER = re.compile(rb"(?s)(\xef\xbb\xbf)?---\r?\n(?P<yaml>.*?\n)---")
_TAGS = ("robotics", "webdataset", "robobake")
_WEBDATASET_COLUMNS = ("__key__", "__url__")

# The fields of a sample's JSON, as `datasets` writes their types.
_JSON_FIELD_TYPES = {
    "messages": {"list": "json"},
    "message_streams": {"list": "string"},
    "target_message_indices": {"list": "int64"},
    "branch": {"dtype": "string"},
    "fallback": {"dtype": "bool"},
    "task": {"dtype": "string"},
    "timestamp": {"dtype": "float64"},
    "index": {"dtype": "int64"},
    "episode_index": {"dtype": "int64"},
    "frame_index": {"dtype": "int64"},
    "features": {"dtype": "json"},
}
_MIXTURE_FIELD_TYPES = {
    "dataset": {"dtype": "string"},
    "embodiment": {"dtype": "string"},
    "fps": {"dtype": "float64"},
    "missing_cameras": {"list": "string"},
    "widths": {"dtype": "json"},
}
assert {*_JSON_FIELD_TYPES, *_MIXTURE_FIELD_TYPES} == set(SampleJson.__struct_fields__), "the card must declare all"


def card_header(manifest: Manifest) -> dict[str, Any]:
    """The front matter: each split's files, and each member's type.

    Without declared types, `datasets` guesses from five samples and silently mangles the others' messages.
    """
    data_files = [{"split": split_name(name), "path": f"{name}/shard-*.tar"} for name in manifest.splits]
    columns = [{"name": member.suffix, **_member_type(manifest, member)} for member in manifest.members]
    columns += [{"name": name, "dtype": "string"} for name in _WEBDATASET_COLUMNS]
    return {
        "tags": list(_TAGS),
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": columns},
    }


def split_name(split: str) -> str:
    """What `datasets` calls a split: it refuses a hyphen."""
    return split.replace("-", "_")


def card_text(manifest: Manifest) -> str:
    """The whole card: its front matter, where the build came from, its splits and its mix, and how to use it."""
    front_matter = yaml.safe_dump(card_header(manifest), sort_keys=False)
    paragraphs = [
        f"---\n{front_matter}---",
        f"# {escaped(manifest.source.name)}",
        _introduction(manifest.source),
        "\n".join(_split_table(manifest)),
        "\n".join(_mix_table(manifest)),
    ]
    # In format version 1 the card ends here and has no checksum, so only making it again shows that it is unedited.
    if manifest.format_version > 1:
        paragraphs += sections(manifest)
    return "\n\n".join(paragraphs) + "\n"


def with_new_header(edited: bytes, earlier: Manifest, manifest: Manifest) -> bytes:
    """A card that the user has edited, with those entries of its front matter replaced that would now mislead."""
    before = card_header(earlier)
    outdated = {key: value for key, value in card_header(manifest).items() if value != before[key]}
    front_matter = _FRONT_MATTER.match(edited)
    if not outdated or not front_matter:
        return edited
    try:
        header = yaml.safe_load(front_matter["yaml"])
    except yaml.YAMLError:
        return edited
    if not isinstance(header, dict):
        return edited
    renewed = yaml.safe_dump(header | outdated, sort_keys=False, allow_unicode=True).encode()
    return edited[: front_matter.start("yaml")] + renewed + edited[front_matter.end("yaml") :]


def _member_type(manifest: Manifest, member: Member) -> dict[str, Any]:
    if member.is_picture:
        return {"dtype": "image"}
    if member.kind == "padding":
        return {"list": "bool"}
    if member.kind == "array":
        return _array_type(manifest, member.feature)
    return _json_type(manifest)


def _array_type(manifest: Manifest, feature_name: str) -> dict[str, Any]:
    """Lists within lists, one for each dimension."""
    feature = manifest.features[feature_name]
    dimensions = len(feature.shape)
    if feature_name in manifest.settings.windows:
        dimensions += 1
    if dimensions == 0:
        return {"dtype": feature.dtype}
    nested: dict[str, Any] = {"list": feature.dtype}
    for _ in range(dimensions - 1):
        nested = {"list": nested}
    return nested


def _json_type(manifest: Manifest) -> dict[str, Any]:
    field_types = dict(_JSON_FIELD_TYPES)
    if not any(feature.is_text for feature in manifest.features.values()):
        del field_types["features"]
    if manifest.settings.reshaping:
        field_types |= _MIXTURE_FIELD_TYPES
    return {"struct": [{"name": name, **field_type} for name, field_type in field_types.items()]}


def _introduction(source: Origin) -> str:
    recorded = f"recorded at {source.fps:g} frames a second"
    if source.robot_type:
        recorded += f" on the robot {escaped(source.robot_type)}"
    return (
        f"WebDataset shards that robobake rendered from a LeRobot dataset, {recorded}.\n"
        "`manifest.json` holds the recipe, settings, statistics and checksums. The source's licence applies."
    )


def _split_table(manifest: Manifest) -> Iterator[str]:
    yield "| Split | Episodes | Samples | Shards |"
    yield "| --- | ---: | ---: | ---: |"
    for name, split in manifest.splits.items():
        yield f"| {escaped(name)} | {len(split.episodes):,} | {split.samples:,} | {len(split.shards):,} |"


def _mix_table(manifest: Manifest) -> Iterator[str]:
    yield "| Branch | Samples | Share |"
    yield "| --- | ---: | ---: |"
    for share in manifest.findings.mix:
        yield f"| {escaped(share.branch)} | {share.samples:,} | {share.actual:.1%} |"
