"""The small files beside a mixture's manifest, through which `datasets` and Megatron-Energon keep to its shares."""

from collections.abc import Iterator
from typing import Any

import yaml

from robobake.schemas.manifest import Manifest
from robobake.schemas.mixture import MixedDataset, MixtureManifest
from robobake.transforms.output.card import card_header, split_name
from robobake.transforms.output.card_sections import WITH_LEROBOT
from robobake.transforms.output.companions import CARD
from robobake.transforms.output.markdown import code_block, escaped

METADATASET = "metadataset.yaml"

_INTRODUCTION = """\
A mixture of LeRobot datasets that robobake rendered into WebDataset shards, with a folder for each.
The shares are applied when reading, so a reader that takes every shard once does not give them.
`manifest.json` holds the shares and the statistics. Each source's licence applies."""

_WITH_WEBDATASET = """\
import json
from pathlib import Path

import webdataset

folder = Path(".")
entries = [entry for entry in json.loads((folder / "manifest.json").read_text())["datasets"] if entry["share"]]
streams = []
for entry in entries:
    shards = [str(folder / entry["name"] / shard["path"]) for shard in entry["splits"][{split!r}]]
    streams.append(webdataset.WebDataset(shards, resampled=True, shardshuffle=False).shuffle(100).decode("pil"))
samples = webdataset.RandomMix(streams, [entry["share"] for entry in entries])  # endless
"""

_WITH_DATASETS = """\
import json
from pathlib import Path

import datasets

folder = Path(".")
entries = [entry for entry in json.loads((folder / "manifest.json").read_text())["datasets"] if entry["share"]]
streams = []
for entry in entries:
    stream = datasets.load_dataset(str(folder / entry["name"]), split={split!r}, streaming=True)
    streams.append(stream.shuffle(seed=0).repeat(None))
samples = datasets.interleave_datasets(streams, [entry["share"] for entry in entries], seed=0)  # endless
"""


def mixture_companion_files(manifest: MixtureManifest, first: Manifest) -> dict[str, bytes]:
    """The content of each such file, by its path in the mixture. `first` is any one dataset's manifest."""
    texts = {CARD: _card_text(manifest, first), METADATASET: yaml.safe_dump(_metadataset(manifest), sort_keys=False)}
    return {path: text.encode() for path, text in texts.items()}


def _metadataset(manifest: MixtureManifest) -> dict[str, Any]:
    splits = {split: {"blend": list(_blend(manifest, split))} for split in manifest.splits}
    return {"__module__": "megatron.energon", "__class__": "MetadatasetV2", "splits": splits}


def _blend(manifest: MixtureManifest, split: str) -> Iterator[dict[str, Any]]:
    """Energon's validation reads each dataset once. Its training draws by weight, so there size stands for none."""
    for dataset in manifest.datasets:
        weight = dataset.share if split == manifest.main_split else dataset.samples(split)
        if weight:
            yield {"path": dataset.name, "weight": float(weight)}


def _card_text(manifest: MixtureManifest, first: Manifest) -> str:
    front_matter = yaml.safe_dump(_card_header(manifest, first), sort_keys=False)
    paragraphs = [
        f"---\n{front_matter}---",
        "# A mixture of robot datasets",
        _INTRODUCTION,
        "\n".join(_dataset_table(manifest)),
        "## Loading",
        f"robobake's `ShardDataset` draws by the shares, and so does Megatron-Energon from `{METADATASET}`.",
        WITH_LEROBOT,
        "With `webdataset`, in this folder:",
        code_block("python", _WITH_WEBDATASET.format(split=manifest.main_split)),
        "With `datasets`:",
        code_block("python", _WITH_DATASETS.format(split=split_name(manifest.main_split))),
        "Each dataset is also a configuration of this card. There is no default, since joining them loses the shares.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _card_header(manifest: MixtureManifest, first: Manifest) -> dict[str, Any]:
    """Every sample of a mixture has the same types, so one dataset's declaration serves for all."""
    header = card_header(first)
    configurations = []
    declarations = []
    for dataset in manifest.datasets:
        configurations.append({"config_name": dataset.name, "data_files": _data_files(dataset)})
        declarations.append({"config_name": dataset.name, **header["dataset_info"]})
    return header | {"configs": configurations, "dataset_info": declarations}


def _data_files(dataset: MixedDataset) -> list[dict[str, str]]:
    return [{"split": split_name(split), "path": f"{dataset.name}/{split}/shard-*.tar"} for split in dataset.splits]


def _dataset_table(manifest: MixtureManifest) -> Iterator[str]:
    splits = manifest.splits
    headings = ["Dataset", "Embodiment", "Empty slots", "Frames a second", "Share"]
    headings += [f"Samples in {escaped(split)}" for split in splits]
    yield _row(headings)
    yield _row(["---"] * 3 + ["---:"] * (len(headings) - 3))
    for dataset in manifest.datasets:
        texts = [dataset.name, dataset.embodiment, ", ".join(dataset.missing_cameras)]
        counts = [f"{dataset.samples(split):,}" for split in splits]
        yield _row([*map(escaped, texts), f"{dataset.fps:g}", f"{dataset.share:.1%}", *counts])


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
