"""What one would run without robobake, and robobake's loader: python -m benchmarks.peers PEER FOLDER.

Prints samples per second. Imports and opening the dataset are left out of the time.
"""

import argparse
import io
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"

import av
import torch
import webdataset
from lerobot.datasets import LeRobotDataset, StreamingLeRobotDataset, TrainingRecipe
from lerobot.lerobot_types import TransitionKey
from lerobot.processor.render_messages_processor import RenderTrainingMessagesStep
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.measure import RECIPE
from robobake.loaders import ShardDataset
from robobake.recipes import load_recipe
from robobake.transforms.workers import available_cores

Item = dict[str, Any]
_ARRAYS = ("action", "observation.state")
_BATCH = 32
_task: Callable[[int], int]  # inherited by forked processes, so that the dataset need not be pickled


class Peers:
    """Each public method does a peer's work, and yields the number of samples that it has just finished."""

    def __init__(self, root: str, image_format: str, chunk: int) -> None:
        fps = LeRobotDataset("local/peer", root=root).fps
        window = {"action": [step / fps for step in range(chunk)]} if chunk else None
        self.root, self.image_format = root, image_format
        self.dataset = LeRobotDataset("local/peer", root=root, return_uint8=True, delta_timestamps=window)
        self.meta = self.dataset.meta
        self.step = RenderTrainingMessagesStep(TrainingRecipe.from_dict(load_recipe(RECIPE).definition))

    def export(self) -> Iterator[int]:
        """LeRobot's loader and renderer, with Pillow in its workers, into one unshuffled tar."""

        def encode(items: list[Item]) -> list[Item]:
            return [self._record(it, {camera: _rgb(it[camera]) for camera in self.meta.camera_keys}) for it in items]

        with tempfile.TemporaryFile() as file, webdataset.TarWriter(file) as tar:
            for records in _loader(self.dataset, encode):
                for record in records:
                    tar.write(record)
                yield len(records)

    def script(self) -> Iterator[int]:
        """A process for each core that decodes whole episodes in order with PyAV, each into an unshuffled tar."""
        tasks = list(self.meta.tasks.index)

        def write(episode: int) -> int:
            entry = self.meta.episodes[episode]
            columns = self.dataset.hf_dataset[entry["dataset_from_index"] : entry["dataset_to_index"]]
            videos = {camera: self._frames(episode, camera) for camera in self.meta.video_keys}
            with tempfile.TemporaryFile() as file, webdataset.TarWriter(file) as tar:
                for values in zip(*columns.values()):
                    item = dict(zip(columns, values))
                    pictures = {camera: next(frames).to_ndarray(format="rgb24") for camera, frames in videos.items()}
                    tar.write(self._record(item | {"task": tasks[item["task_index"]]}, pictures))
            return int(entry["length"])

        return self._each_episode(write)

    def floor(self) -> Iterator[int]:
        """Decoding alone."""

        def decode(episode: int) -> int:
            return min(sum(1 for _ in self._frames(episode, camera)) for camera in self.meta.video_keys)

        return self._each_episode(decode)

    def feed(self) -> Iterator[int]:
        """Shuffled training batches from `LeRobotDataset`."""
        return (len(texts) for texts, _ in _loader(self.dataset, self._batch, shuffle=True))

    def stream(self) -> Iterator[int]:
        """The same from `StreamingLeRobotDataset`."""
        dataset = StreamingLeRobotDataset("local/peer", root=self.root, return_uint8=True)
        yield from (len(texts) for texts, _ in _loader(dataset, self._batch))

    def _render(self, item: Item) -> Item:
        known = {key: item[key] for key in ("language_persistent", "language_events", "timestamp", "index", "task")}
        done = self.step({TransitionKey.COMPLEMENTARY_DATA: known})[TransitionKey.COMPLEMENTARY_DATA]
        return {key: done[key] for key in ("messages_rendered", "message_streams", "target_message_indices")}

    def _batch(self, items: list[Item]) -> tuple[list[Item], Item]:
        tensors = {key: torch.stack([item[key] for item in items]) for key in (*self.meta.camera_keys, *_ARRAYS)}
        return [self._render(item) for item in items], tensors

    def _record(self, item: Item, pictures: Item) -> Item:
        record = {"__key__": str(int(item["index"])), "json": json.dumps(self._render(item)).encode()}
        for camera, pixels in pictures.items():
            buffer = io.BytesIO()
            Image.fromarray(pixels).save(
                buffer, {"jpg": "JPEG", "png": "PNG"}[self.image_format], quality=95, compress_level=2
            )
            record[f"{camera}.{self.image_format}"] = buffer.getvalue()
        return record | {f"{key}.npy": item[key].numpy() for key in _ARRAYS}

    def _frames(self, episode: int, camera: str) -> Iterator[Any]:
        entry = self.meta.episodes[episode]
        start = entry[f"videos/{camera}/from_timestamp"]
        with av.open(os.path.join(self.root, self.meta.get_video_file_path(episode, camera))) as container:
            container.streams.video[0].thread_count = 1
            container.seek(round(start * av.time_base))
            yield from islice((it for it in container.decode(video=0) if it.time > start - 1e-3), entry["length"])

    def _each_episode(self, work: Callable[[int], int]) -> Iterator[int]:
        global _task
        _task = work
        with multiprocessing.get_context("fork").Pool(available_cores()) as pool:
            yield from pool.imap_unordered(_run_task, range(self.dataset.num_episodes))


def _run_task(episode: int) -> int:
    return _task(episode)


def _rgb(tensor: torch.Tensor) -> Any:
    return (tensor if tensor.dtype == torch.uint8 else (tensor * 255).byte()).permute(1, 2, 0).numpy()


def _loader(dataset: Any, collate: Any, **options: Any) -> DataLoader[Any]:
    return DataLoader(dataset, _BATCH, num_workers=available_cores(), collate_fn=collate, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["export", "script", "floor", "feed", "stream", "loader"])
    parser.add_argument("folder", help="a dataset; for `loader`, a build")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--image-format", default="jpg")
    parser.add_argument("--chunk", type=int, default=0, help="the steps of an action window")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.peer == "loader":
        shards = ShardDataset(arguments.folder, format="lerobot", batch_size=_BATCH)
        started = time.perf_counter()
        counts = (len(batch["task"]) for batch in _loader(shards, shards.collate))
    else:
        peers = Peers(arguments.folder, arguments.image_format, arguments.chunk)
        started = time.perf_counter()
        counts = getattr(peers, arguments.peer)()
    done = 0
    for count in counts:
        done += count
        if (elapsed := time.perf_counter() - started) > arguments.seconds:
            break
    print(done / elapsed)
    counts.close()


if __name__ == "__main__":
    main()
