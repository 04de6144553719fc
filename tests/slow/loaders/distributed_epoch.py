"""Run by torchrun: distributed_epoch.py RESULT_FOLDER BUILD..."""

import itertools
import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader

from robobake.loaders import ShardDataset


def open_loader(build):
    dataset = ShardDataset(build, format="lerobot")
    dataset.set_epoch(3)
    return dataset, DataLoader(dataset, batch_size=8, num_workers=2, collate_fn=dataset.collate)


def train(batches):
    seen = []
    for batch in batches:
        distributed.all_reduce(torch.ones(1))  # hangs if the ranks have different numbers of batches
        seen.append(batch["index"].tolist())
    return seen


if __name__ == "__main__":
    # These are opened while neither a group nor the environment tells of the other rank.
    rank = int(os.environ.pop("RANK"))
    world_size = int(os.environ.pop("WORLD_SIZE"))
    opened = {build: open_loader(build) for build in sys.argv[2:]}
    distributed.init_process_group("gloo", rank=rank, world_size=world_size)
    results = {}
    for build, (dataset, loader) in opened.items():
        whole = train(loader)
        first = train(itertools.islice(loader, 5))
        states = [dataset.state_dict(loader, 5)]
        distributed.broadcast_object_list(states)  # as from rank 0's checkpoint
        dataset, loader = open_loader(build)
        dataset.load_state_dict(states[0])
        results[build] = {"whole": whole, "resumed": first + train(loader)}
    Path(sys.argv[1], f"{distributed.get_rank()}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()
