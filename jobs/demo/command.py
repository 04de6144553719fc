"""`robobake demo`."""

import argparse
import os
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from robobake.jobs.build import build
from robobake.jobs.demo import scene, second_robot
from robobake.jobs.demo.recording import Rig, record
from robobake.jobs.preview import examples
from robobake.jobs.runners.runner import Runner
from robobake.jobs.terminal.printing import say
from robobake.jobs.terminal.report import describe_sample
from robobake.jobs.terminal.results import describe_result
from robobake.schemas.errors import RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.source.meta.metadata import Metadata

_RECIPE = "subtask_mem_vqa_speech"
_BRANCH_TO_SHOW = "memory_update"
_EPISODES = 6
_SECOND_EPISODES = 3
_CHOOSE_ANOTHER_FOLDER = "Choose another folder: robobake demo FOLDER"
_MIXTURE = """\
# Two robots in one training set. `robobake check` on this file shows what a build would hold.
cameras: [front, wrist]                    # slots; one that a dataset does not fill holds a black picture
widths: {observation.state: 8, action: 4}  # the features to keep, padded with zeros
options: {recipe: subtask, size: 224x224}  # those of `robobake build`, without the dashes
datasets:
  gripper:
    path: dataset
    weight: 2
    options:                               # in place of the common ones
      recipe: subtask_mem_vqa_speech
      rephrase-tasks: true
      window: "action=0:24:3"              # 8 steps, which last 1.6 s at 15 frames a second
  pusher:
    path: second-robot
    weight: 1
    cameras: {front: overhead}
    options: {window: "action=0:16:2"}     # and as long at 10
"""


def command(arguments: argparse.Namespace) -> int:
    """Record the datasets unless they are there already, build the first, and show a sample and what to try next."""
    folder = Path(arguments.folder).expanduser()
    dataset = folder / "dataset"
    second = folder / "second-robot"
    mixture = folder / "mixture.yaml"
    out = folder / "shards"
    _refuse_foreign(dataset, scene.RIG)
    _refuse_foreign(second, second_robot.RIG)
    _make(dataset, lambda path: record(path, scene.RIG, map(scene.stage, range(_EPISODES))))
    _make(second, lambda path: record(path, second_robot.RIG, map(second_robot.stage, range(_SECOND_EPISODES))))
    _make(mixture, lambda path: path.write_text(_MIXTURE, "utf-8"))
    say(f"{dataset} is a LeRobot dataset of {_EPISODES} annotated episodes, with two cameras.")
    say(f"{second} is one of another robot, and {mixture} mixes the two.\n")
    _build_shards(dataset, out, arguments.workers)
    _show_sample(out)
    _suggest_commands(folder, dataset, mixture, out)
    return 0


def _refuse_foreign(dataset: Path, rig: Rig) -> None:
    if not dataset.exists():
        return
    has_info = (dataset / "meta/info.json").exists()
    if not has_info or Metadata(open_store(dataset)).info().robot_type != rig.robot_type:
        raise RobobakeError(f"{dataset} exists, and is not the demo's. {_CHOOSE_ANOTHER_FOLDER}")


def _make(path: Path, write: Callable[[Path], object]) -> None:
    """What is there stays. The rest is written under another name first, so that a stopped run leaves no half of it."""
    if path.exists():
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            unfinished = Path(scratch, path.name)
            write(unfinished)
            unfinished.rename(path)
    except OSError as error:
        raise RobobakeError(f"Cannot write {path}: {error.strerror}. {_CHOOSE_ANOTHER_FOLDER}") from None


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


def _suggest_commands(folder: Path, dataset: Path, mixture: Path, out: Path) -> None:
    program = os.environ.get("ROBOBAKE_COMMAND", "robobake")
    suggestions: list[list[object]] = [
        ["preview", out, "--output", folder / "preview.html"],
        ["check", dataset, "--recipe", "subtask_mem"],
        ["build", dataset, folder / "chunks", "--recipe", "subtask", "--window", "action=0:16", "--reuse-images", out],
        ["build", mixture, folder / "mixed"],
        ["preview", mixture, "--output", folder / "mixture.html"],
    ]
    say("\nTry next:")
    for words in suggestions:
        say(f"  {program} {shlex.join(map(str, words))}")
