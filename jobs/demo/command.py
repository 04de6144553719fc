"""`robobake demo`."""

import argparse
import os
import shlex
import tempfile
import time
from pathlib import Path

from robobake.jobs.build import build, summary
from robobake.jobs.demo import scene
from robobake.jobs.demo.recording import record
from robobake.jobs.preview import examples
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_sample
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.source.metadata import Metadata

_RECIPE = "subtask_mem_vqa_speech"
_EPISODES = 6


def command(arguments: argparse.Namespace) -> int:
    folder = Path(arguments.folder).expanduser()
    dataset, out = folder / "dataset", folder / "shards"
    _make_dataset(dataset)
    say(f"{dataset} is a LeRobot dataset of {_EPISODES} annotated episodes, with two cameras.\n")
    started = time.monotonic()
    result = build(
        dataset, out, _RECIPE, Settings(name="demo"), overwrite=True, runner=Runner(local_workers=arguments.workers)
    )
    say("\n".join(summary(result, str(out), time.monotonic() - started)))
    sample = examples.from_build(open_store(out)).samples["memory_update"][-1]
    say("\nA sample of " + "\n".join(describe_sample(sample.fields)))
    program = os.environ.get("ROBOBAKE_COMMAND", "robobake")
    say("\nTry next:")
    for words in (
        ["preview", out, "--output", folder / "preview.html"],
        ["check", dataset, "--recipe", "subtask_mem"],
        ["build", dataset, folder / "chunks", "--recipe", "subtask", "--window", "action=0:16", "--reuse-images", out],
    ):
        say(f"  {program} {shlex.join(map(str, words))}")
    return 0


def _make_dataset(dataset: Path) -> None:
    if dataset.exists():
        if (
            not (dataset / "meta/info.json").exists()
            or Metadata(open_store(dataset)).info().robot_type != scene.RIG.robot_type
        ):
            raise RobobakeError(f"{dataset} exists, and is not the demo's. Choose another folder: robobake demo FOLDER")
        return
    try:
        dataset.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=dataset.parent) as scratch:
            record(partial := Path(scratch, "dataset"), scene.RIG, map(scene.stage, range(_EPISODES)))
            partial.rename(dataset)
    except OSError as error:
        raise RobobakeError(
            f"Cannot write {dataset}: {error.strerror}. Choose another folder: robobake demo FOLDER"
        ) from None
