"""The reader that `LeRobotDataset` hands its work to when `meta/info.json` names robobake's storage format."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from lerobot.datasets.dataset_reader import BaseDatasetReader
from lerobot.datasets.feature_utils import check_delta_timestamps, get_delta_indices
from lerobot.datasets.utils import resolve_episode_indices
from lerobot.datasets.video_utils import apply_rgb_transforms, convert_image_depth_units
from lerobot.streaming import hf_dataset_uri

from robobake.loaders.formats import Sample
from robobake.loaders.lerobot.batching import ready_to_collate
from robobake.loaders.lerobot.episodes import Positions, choose_rows
from robobake.loaders.lerobot.opening import Token, check_meta, open_build, read_seal
from robobake.loaders.lerobot.samples import Build, EpisodeSamples
from robobake.loaders.lerobot.windows import Windows
from robobake.loaders.reader import BuildReader
from robobake.schemas.manifest import MANIFEST, Manifest
from robobake.schemas.mixture import MixedDataset, MixtureManifest

logger = logging.getLogger(__name__)

_MAX_BRIGHTNESS = 255


class LeRobotReader(BaseDatasetReader):  # type: ignore[misc]
    """Serves the items that LeRobot would make of the source dataset, with the build's messages in them."""

    def __init__(
        self,
        meta: Any,
        root: str | Path | None,
        episodes: Sequence[int] | None,
        delta_timestamps: Mapping[str, Sequence[float]] | None,
        image_transforms: Callable[[torch.Tensor], torch.Tensor] | None,
        tolerance_s: float,
        return_uint8: bool,
        depth_output_unit: str,
        revision: str | None,
        token: Token,
        storage_options: Mapping[str, str] | None = None,
        video_decoder_cache_size: int | None = None,
    ) -> None:
        """LeRobot gives all of these. `meta` is its `LeRobotDatasetMetadata`. There is no video decoder to cache."""
        if root is None:
            root = meta.root if (meta.root / MANIFEST).exists() else hf_dataset_uri(meta.repo_id)
        reader = open_build(root, revision, token, storage_options)
        manifest = reader.any_manifest()
        check_meta(meta.root, read_seal(reader.store, manifest))

        table = meta.episodes.data.table
        main_split = next(iter(manifest.splits))
        self._rows = choose_rows(table, resolve_episode_indices(episodes, len(table)), main_split)
        self.episodes = None if episodes is None and len(self._rows) == len(table) else self._rows
        self._positions = Positions(table, self._rows)

        check_delta_timestamps(delta_timestamps or {}, meta.fps, tolerance_s)
        offsets = get_delta_indices(delta_timestamps or {}, meta.fps)
        builds = _open_builds(reader, manifest, offsets, list(meta.tasks.index))
        chosen = table.take(self._rows)
        sources = list(zip(chosen["dataset"].to_pylist(), chosen["source_episode_index"].to_pylist()))
        self._samples = EpisodeSamples(reader, builds, sources)
        if isinstance(manifest, MixtureManifest):
            _warn_about(manifest, table)

        self.set_image_transforms(image_transforms)
        self._colour_cameras = [camera for camera in meta.camera_keys if camera not in meta.depth_keys]
        self._depth_units = dict.fromkeys(meta.depth_keys, "mm")
        self._depth_output_unit = depth_output_unit
        self._return_uint8 = return_uint8

    @property
    def num_frames(self) -> int:
        """The samples of the chosen episodes, with their repeats."""
        return len(self._positions)

    @property
    def num_episodes(self) -> int:
        """The chosen rows of the episode table."""
        return len(self._rows)

    @property
    def absolute_to_relative_idx(self) -> Mapping[int, int] | None:
        """From a number in the episode table to the index that `get_item` takes. None if they are the same."""
        return None if self.episodes is None else self._positions

    def get_item(self, idx: int) -> Sample:
        """One item, by its index among those of the chosen episodes."""
        return self._items([idx])[0]

    def get_items(self, indices: Sequence[int]) -> list[Sample]:
        """A batch's items."""
        return [ready_to_collate(item) for item in self._items(indices)]

    def _items(self, indices: Sequence[int]) -> list[Sample]:
        """`index` and `episode_index` count as the episode table does."""
        located = [self._positions.locate(int(index)) for index in indices]
        items = self._samples.items([(chosen, sample) for chosen, sample, _ in located])
        for item, (chosen, _, number) in zip(items, located):
            item["index"] = torch.tensor(number)
            item["episode_index"] = torch.tensor(self._rows[chosen])
            self._finish_pictures(item)
        return items

    def _finish_pictures(self, item: Sample) -> None:
        for camera in self._colour_cameras:
            if item[camera].dtype == torch.uint8 and not self._return_uint8:
                item[camera] = item[camera] / _MAX_BRIGHTNESS
        apply_rgb_transforms(item, self._image_transforms, self._colour_cameras, depth_keys=[])
        convert_image_depth_units(item, self._depth_units, self._depth_output_unit)


def _open_builds(
    reader: BuildReader, manifest: Manifest | MixtureManifest, offsets: Mapping[str, list[int]], tasks: Sequence[str]
) -> dict[str, Build]:
    """By the names that the episode table gives them."""
    task_indices = {task: index for index, task in reversed(list(enumerate(tasks)))}
    if isinstance(manifest, Manifest):
        return {"": Build("", manifest, Windows(manifest, offsets, task_indices))}

    def open_dataset(dataset: MixedDataset) -> Build:
        folder = f"{dataset.name}/"
        build = reader.listed_manifest(folder, dataset.fingerprint)
        return Build(folder, build, Windows(build, offsets, task_indices))

    builds = reader.each(open_dataset, manifest.datasets)
    return {dataset.name: build for dataset, build in zip(manifest.datasets, builds)}


def _warn_about(manifest: MixtureManifest, table: pa.Table) -> None:
    """Say what LeRobot's one frame rate and one numbering cannot express of this mixture."""
    rates = sorted({dataset.fps for dataset in manifest.datasets})
    if len(rates) > 1:
        logger.warning(
            "The mixture's datasets have %g to %g frames a second. Windows count each dataset's own frames.",
            rates[0],
            rates[-1],
        )
    numbered: Counter[tuple[str, str]] = Counter()
    for dataset, split, length in zip(*(table[column].to_pylist() for column in ("dataset", "split", "length"))):
        numbered[dataset, split] += length
    for dataset in manifest.datasets:
        served = numbered[dataset.name, manifest.main_split]
        held = dataset.samples(manifest.main_split)
        if dataset.share and served < held:
            logger.warning(
                "%s has so small a share that only %d of its %d samples are read. Give it more weight to read all.",
                dataset.name,
                served,
                held,
            )
