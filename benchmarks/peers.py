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
from collections.abc import Callable, Generator, Iterator
from itertools import count, islice
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # read when LeRobot is imported

import av
import simplejpeg
import torch
import webdataset
from lerobot.datasets import LeRobotDataset, StreamingLeRobotDataset, TrainingRecipe
from lerobot.lerobot_types import TransitionKey
from lerobot.processor.render_messages_processor import RenderTrainingMessagesStep
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.measure import RECIPE
from robobake.jobs.runners.pool import available_cores
from robobake.loaders import ShardDataset
from robobake.recipes import load_recipe
from robobake.transforms.pictures.colour import view_of_plane

Item = dict[str, Any]
Counts = Generator[int, None, None]  # samples, as they are finished
_ARRAYS = ("action", "observation.state")
_RENDERER_INPUTS = ("language_persistent", "language_events", "timestamp", "index", "task")
_RENDERER_OUTPUTS = ("messages_rendered", "message_streams", "target_message_indices")
_BATCH = 32
_PILLOW_FORMATS = {"jpg": "JPEG", "png": "PNG"}
_JPEG_QUALITY = 95
_PNG_COMPRESSION = 2
_SEEK_TOLERANCE_SECONDS = 1e-3
_task: Callable[[int], int]  # inherited by forked processes, so that the dataset need not be pickled


class Peers:
    """Each public method does a peer's work, and yields the number of samples that it has just finished."""

    def __init__(self, root: str, image_format: str, chunk: int) -> None:
        fps = LeRobotDataset("local/peer", root=root).fps
        window = {"action": [step / fps for step in range(chunk)]} if chunk else None
        self.root = root
        self.image_format = image_format
        self.dataset = LeRobotDataset("local/peer", root=root, return_uint8=True, delta_timestamps=window)
        self.meta = self.dataset.meta
        recipe = TrainingRecipe.from_dict(load_recipe(RECIPE).definition)
        self.renderer = RenderTrainingMessagesStep(recipe)

    def export(self) -> Counts:
        """LeRobot's loader and renderer, with Pillow in its workers, into one unshuffled tar."""

        def encode(items: list[Item]) -> list[Item]:
            records = []
            for item in items:
                pictures = {camera: _rgb(item[camera]) for camera in self.meta.camera_keys}
                records.append(self._record(item, pictures))
            return records

        with tempfile.TemporaryFile() as file, webdataset.TarWriter(file) as tar:
            for records in _loader(self.dataset, encode):
                for record in records:
                    tar.write(record)
                yield len(records)

    def script(self) -> Counts:
        """A process for each core that decodes whole episodes in order with PyAV, each into an unshuffled tar."""
        tasks = list(self.meta.tasks.index)

        def write(episode: int) -> int:
            entry = self.meta.episodes[episode]
            columns = self.dataset.hf_dataset[entry["dataset_from_index"] : entry["dataset_to_index"]]
            videos = {camera: self._frames(episode, camera) for camera in self.meta.video_keys}
            with tempfile.TemporaryFile() as file, webdataset.TarWriter(file) as tar:
                for values in zip(*columns.values()):
                    item = dict(zip(columns, values))
                    item["task"] = tasks[item["task_index"]]
                    pictures = {camera: next(frames).to_ndarray(format="rgb24") for camera, frames in videos.items()}
                    tar.write(self._record(item, pictures))
            return int(entry["length"])

        return self._each_episode(write)

    def floor(self) -> Counts:
        """Decoding alone."""

        def decode(episode: int) -> int:
            frame_counts = []
            for camera in self.meta.video_keys:
                frame_counts.append(sum(1 for _ in self._frames(episode, camera)))
            return min(frame_counts)

        return self._each_episode(decode)

    def codecs(self) -> Counts:
        """Decoding, and encoding each frame's planes as JPEG. Nothing is kept, and no colour is corrected."""

        def transcode(episode: int) -> int:
            for camera in self.meta.video_keys:
                for frame in self._frames(episode, camera):
                    simplejpeg.encode_jpeg_yuv_planes(*map(view_of_plane, frame.planes), quality=_JPEG_QUALITY)
            return int(self.meta.episodes[episode]["length"])

        return self._each_episode(transcode)

    def feed(self) -> Counts:
        """Shuffled training batches from `LeRobotDataset`."""
        return (len(texts) for texts, _ in _loader(self.dataset, self._batch, shuffle=True))

    def stream(self) -> Counts:
        """The same from `StreamingLeRobotDataset`."""
        dataset = StreamingLeRobotDataset("local/peer", root=self.root, return_uint8=True)
        yield from (len(texts) for texts, _ in _loader(dataset, self._batch))

    def _render(self, item: Item) -> Item:
        inputs = {key: item[key] for key in _RENDERER_INPUTS}
        transition = self.renderer({TransitionKey.COMPLEMENTARY_DATA: inputs})
        outputs = transition[TransitionKey.COMPLEMENTARY_DATA]
        return {key: outputs[key] for key in _RENDERER_OUTPUTS}

    def _batch(self, items: list[Item]) -> tuple[list[Item], Item]:
        tensors = {}
        for key in (*self.meta.camera_keys, *_ARRAYS):
            tensors[key] = torch.stack([item[key] for item in items])
        return [self._render(item) for item in items], tensors

    def _record(self, item: Item, pictures: Item) -> Item:
        record = {"__key__": str(int(item["index"])), "json": json.dumps(self._render(item)).encode()}
        for camera, pixels in pictures.items():
            record[f"{camera}.{self.image_format}"] = self._encode_picture(pixels)
        return record | {f"{key}.npy": item[key].numpy() for key in _ARRAYS}

    def _encode_picture(self, pixels: Any) -> bytes:
        buffer = io.BytesIO()
        pillow_format = _PILLOW_FORMATS[self.image_format]
        Image.fromarray(pixels).save(buffer, pillow_format, quality=_JPEG_QUALITY, compress_level=_PNG_COMPRESSION)
        return buffer.getvalue()

    def _frames(self, episode: int, camera: str) -> Iterator[Any]:
        entry = self.meta.episodes[episode]
        start = entry[f"videos/{camera}/from_timestamp"]
        path = os.path.join(self.root, self.meta.get_video_file_path(episode, camera))
        with av.open(path) as container:
            container.streams.video[0].thread_count = 1
            container.seek(round(start * av.time_base))
            from_keyframe = container.decode(video=0)
            from_start = (frame for frame in from_keyframe if frame.time > start - _SEEK_TOLERANCE_SECONDS)
            yield from islice(from_start, entry["length"])

    def _each_episode(self, work: Callable[[int], int]) -> Counts:
        global _task
        _task = work
        with multiprocessing.get_context("fork").Pool(available_cores()) as pool:
            yield from pool.imap_unordered(_run_task, range(self.dataset.num_episodes))


def _run_task(episode: int) -> int:
    return _task(episode)


def _rgb(tensor: torch.Tensor) -> Any:
    """LeRobot's picture, whose channels come first, as Pillow takes it."""
    if tensor.dtype != torch.uint8:
        tensor = (tensor * 255).byte()
    return tensor.permute(1, 2, 0).numpy()


def _loader(dataset: Any, collate: Any, **options: Any) -> DataLoader[Any]:
    return DataLoader(dataset, _BATCH, num_workers=available_cores(), collate_fn=collate, **options)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["export", "script", "floor", "codecs", "feed", "stream", "loader"])
    parser.add_argument("folder", help="a dataset; for `loader`, a build, which needs --seconds")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--image-format", default="jpg")
    parser.add_argument("--no-decode", action="store_true", help="for `loader`: hand over the JPEG bytes")
    parser.add_argument("--chunk", type=int, default=0, help="the steps of an action window")
    return parser.parse_args()


def _prepare(arguments: argparse.Namespace) -> Callable[[], Counts]:
    """Open the dataset or the build, and return the work to time."""
    if arguments.peer == "loader":
        shards = ShardDataset(arguments.folder, format="lerobot", batch_size=_BATCH, decode=not arguments.no_decode)
        loader = _loader(shards, shards.collate)
        return lambda: (len(batch["task"]) for epoch in count() for batch in loader)
    peers = Peers(arguments.folder, arguments.image_format, arguments.chunk)
    work: Callable[[], Counts] = getattr(peers, arguments.peer)
    return work


def main() -> None:
    """Run a peer until it finishes or its time is up, and print its rate."""
    arguments = _parse_arguments()
    torch.set_num_threads(1)
    work = _prepare(arguments)
    started = time.perf_counter()
    counts = work()
    samples = 0
    for finished in counts:
        samples += finished
        elapsed = time.perf_counter() - started
        if elapsed > arguments.seconds:
            break
    print(samples / elapsed)
    counts.close()


if __name__ == "__main__":
    main()
