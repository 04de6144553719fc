"""`robobake demo`."""

import argparse
import os
import shlex
import tempfile
import time
from pathlib import Path

from robobake.jobs.build import build
from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import record
from robobake.jobs.preview import examples
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_sample
from robobake.jobs.terminal.results import describe_result
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.source.metadata import Metadata

_RECIPE = "subtask_mem_vqa_speech"
_BRANCH_TO_SHOW = "memory_update"
_EPISODES = 6
_CHOOSE_ANOTHER_FOLDER = "Choose another folder: robobake demo FOLDER"


def command(arguments: argparse.Namespace) -> int:
    """Record the dataset unless it is there already, build it, and show a sample and what to try next."""
    folder = Path(arguments.folder).expanduser()
    dataset = folder / "dataset"
    out = folder / "shards"
    if not dataset.exists():
        _record_dataset(dataset)
    elif not _is_demo_dataset(dataset):
        raise RobobakeError(f"{dataset} exists, and is not the demo's. {_CHOOSE_ANOTHER_FOLDER}")
    say(f"{dataset} is a LeRobot dataset of {_EPISODES} annotated episodes, with two cameras.\n")
    _build_shards(dataset, out, arguments.workers)
    _show_sample(out)
    _suggest_commands(folder, dataset, out)
    return 0


def _is_demo_dataset(dataset: Path) -> bool:
    if not (dataset / "meta/info.json").exists():
        return False
    info = Metadata(open_store(dataset)).info()
    return info.robot_type == scene.RIG.robot_type


def _record_dataset(dataset: Path) -> None:
    """Record under another name first, so that a run that is stopped leaves no half of a dataset."""
    takes = (scene.stage(number) for number in range(_EPISODES))
    try:
        dataset.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=dataset.parent) as scratch:
            unfinished = Path(scratch, "dataset")
            record(unfinished, scene.RIG, takes)
            unfinished.rename(dataset)
    except OSError as error:
        raise RobobakeError(f"Cannot write {dataset}: {error.strerror}. {_CHOOSE_ANOTHER_FOLDER}") from None


def _build_shards(dataset: Path, out: Path, workers: int | None) -> None:
    started = time.monotonic()
    runner = Runner(local_workers=workers)
    result = build(dataset, out, _RECIPE, Settings(name="demo"), overwrite=True, runner=runner)
    seconds = time.monotonic() - started
    say("\n".join(describe_result(result, str(out), open_store(out), seconds)))


def _show_sample(out: Path) -> None:
    preview = examples.from_build(open_store(out))
    sample = preview.samples[_BRANCH_TO_SHOW][-1]
    say("\nA sample of " + "\n".join(describe_sample(sample.fields)))


def _suggest_commands(folder: Path, dataset: Path, out: Path) -> None:
    program = os.environ.get("ROBOBAKE_COMMAND", "robobake")
    suggestions: list[list[object]] = [
        ["preview", out, "--output", folder / "preview.html"],
        ["check", dataset, "--recipe", "subtask_mem"],
        ["build", dataset, folder / "chunks", "--recipe", "subtask", "--window", "action=0:16", "--reuse-images", out],
    ]
    say("\nTry next:")
    for words in suggestions:
        say(f"  {program} {shlex.join(map(str, words))}")
