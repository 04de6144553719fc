"""What a card tells someone who is about to use a build: how to load it, and its members, tasks and recipe."""

from collections.abc import Iterator

import yaml

from robobake.schemas.lerobot import READER_PACKAGE
from robobake.schemas.manifest import Manifest
from robobake.schemas.sample import Member
from robobake.transforms.output.markdown import code_block, escaped

_TASKS_SHOWN = 20
_LONGEST_TASK = 200
_LONGEST_RECIPE = 20_000
_RECIPE_WIDTH = 110

WITH_LEROBOT = (
    "With robobake installed, `lerobot-train` reads this folder as its `--dataset.root`, "
    f"given `--dataset.discover_packages_path={READER_PACKAGE}`."
)

_LOADING = """\
import glob

import webdataset

shards = sorted(glob.glob({pattern!r}))  # in this folder
for sample in webdataset.WebDataset(shards, shardshuffle=100).decode("pil"):
    print(sample["json"]["messages"])
    break
"""


def sections(manifest: Manifest) -> Iterator[str]:
    """Headings and paragraphs. A section with nothing to say is left out."""
    yield from _loading(manifest)
    yield from _members(manifest)
    yield from _tasks(manifest)
    yield from _recipe(manifest)


def _loading(manifest: Manifest) -> Iterator[str]:
    main_split = next(iter(manifest.splits))
    yield "## Loading"
    yield code_block("python", _LOADING.format(pattern=f"{main_split}/shard-*.tar"))
    yield "`datasets.load_dataset` reads this folder too, with the types that this card declares."
    yield WITH_LEROBOT


def _members(manifest: Manifest) -> Iterator[str]:
    rows = ["| Member | Type | Shape |", "| --- | --- | --- |"]
    for member in manifest.members:
        kind, shape = _type_and_shape(manifest, member)
        rows.append(f"| {escaped(member.suffix)} | {escaped(kind)} | {' × '.join(map(str, shape))} |")
    yield "## Members of a sample"
    yield "\n".join(rows)


def _type_and_shape(manifest: Manifest, member: Member) -> tuple[str, tuple[int, ...]]:
    if member.kind == "json":
        return "messages, task and frame numbers", ()
    feature = manifest.features[member.feature]
    if member.kind == "picture":
        return "image", feature.shape
    if member.kind == "depth":
        return "depth in millimetres", feature.shape[:2]
    window = manifest.settings.windows.get(member.feature)
    steps = (len(window.offsets),) if window else ()
    if member.kind == "padding":
        return "bool", steps
    return feature.dtype, (*steps, *feature.shape)


def _tasks(manifest: Manifest) -> Iterator[str]:
    indices = sorted(index for index, task in manifest.tasks.items() if task.strip())
    if not indices:
        return
    rows = ["| Index | Task in the source |", "| ---: | --- |"]
    for index in indices[:_TASKS_SHOWN]:
        rows.append(f"| {index} | {escaped(_shortened(manifest.tasks[index]))} |")
    yield "## Tasks"
    yield "\n".join(rows)
    if len(indices) > _TASKS_SHOWN:
        yield f"`manifest.json` lists {len(indices) - _TASKS_SHOWN:,} more."


def _shortened(task: str) -> str:
    return task if len(task) <= _LONGEST_TASK else task[:_LONGEST_TASK] + "…"


def _recipe(manifest: Manifest) -> Iterator[str]:
    yield "## Recipe"
    if not manifest.recipe:
        yield "There is none: each sample holds its task."
        return
    text = yaml.safe_dump(
        manifest.recipe, sort_keys=False, allow_unicode=True, default_flow_style=None, width=_RECIPE_WIDTH
    )
    if len(text) > _LONGEST_RECIPE:
        yield "It is too long to show here. `manifest.json` holds it."
    else:
        yield code_block("yaml", text)
