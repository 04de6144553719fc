"""`lerobot-train`'s own DataLoader on a build, beside the same on the source dataset.

By itself, `python -m benchmarks.trainer FOLDER` prints the samples per second on one dataset or build. Imports, opening
the folder and starting the workers are left out of the time.
"""

import argparse
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Bench, Timing, timed
from benchmarks.tables import print_rates

_BATCH = 32
_PREFETCHED_BATCHES = 4  # of each worker; LeRobot's default
_POLICIES = ("act", "diffusion")  # one frame and 100 actions; two frames and a short window of actions


def run(bench: Bench, dataset: Path | None) -> None:
    """Print the rates and their ratios."""
    dataset = bench.lengthened(dataset)
    bench.build(dataset, "build")
    folders = {"build": bench.scratch / "build", "source": dataset}
    contenders = {
        f"{policy} on the {name}": partial(_timed_loader, folder, policy, bench.scratch / "home")
        for policy in _POLICIES
        for name, folder in folders.items()
    }
    ratios = [(f"{policy} on the build", f"{policy} on the source") for policy in _POLICIES]
    print_rates(bench.medians(contenders), ratios)


def _timed_loader(folder: Path, policy: str, home: Path) -> Timing:
    timing = timed("env", f"HF_HOME={home}", sys.executable, "-m", "benchmarks.trainer", folder, "--policy", policy)
    return Timing(timing.seconds, timing.peak, rate=float(timing.output.splitlines()[-1]))


def make_loader(folder: str, policy: str, workers: int) -> Any:
    """As `lerobot-train` makes it for this policy, with its defaults."""
    os.environ["HF_HUB_OFFLINE"] = "1"  # read when LeRobot is imported, which a suite's own process need not do
    from lerobot.configs.default import DatasetConfig
    from lerobot.configs.train import TrainPipelineConfig
    from lerobot.datasets import make_dataset
    from lerobot.distributed import ParallelDims
    from lerobot.policies import make_policy_config
    from lerobot.scripts.lerobot_train import make_dataloaders

    import robobake.loaders.lerobot  # noqa: F401

    config = TrainPipelineConfig(
        dataset=DatasetConfig("local/peer", root=folder, use_imagenet_stats=False),  # it may have no statistics
        policy=make_policy_config(policy, device="cpu"),
        batch_size=_BATCH,
        num_workers=workers,
        prefetch_factor=_PREFETCHED_BATCHES,
    )
    dimensions = ParallelDims.from_config(config.parallelism, 1, "cpu")
    loader, _ = make_dataloaders(config, make_dataset(config), None, 0, dimensions)
    return loader


def main() -> None:
    """Read batches until the time is up, and print their rate."""
    from lerobot.utils.utils import cycle

    from robobake.jobs.runners.pool import available_cores

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a dataset or a build")
    parser.add_argument("--policy", choices=_POLICIES, default="act")
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()

    workers = available_cores()
    batches = cycle(make_loader(arguments.folder, arguments.policy, workers))
    for _ in range(workers * _PREFETCHED_BATCHES):  # the first worker to start makes these while the others do
        next(batches)
    started = time.perf_counter()
    samples = 0
    while time.perf_counter() - started < arguments.seconds:
        samples += len(next(batches)["task"])
    print(samples / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
