"""Bringing a dataset into a mixture's shape: cameras into slots, and columns joined and padded.

The files are read through `Dataset.stored`, which speaks of the dataset's own cameras and columns. Every later step
sees only the result.
"""

import numpy as np
from msgspec import structs

from robobake.schemas.dataset import Feature
from robobake.schemas.errors import RobobakeError
from robobake.schemas.findings import Counts
from robobake.schemas.packing import Array
from robobake.schemas.reshaping import ColumnSlice, Reshaping
from robobake.schemas.settings import Settings
from robobake.transforms.source.conditions import resolve_idle
from robobake.transforms.source.dataset import Dataset, Source
from robobake.transforms.source.rows.frames import Frames, Rows, distinct

_LEFT_OUT = "annotation rows are about a camera that fills no slot, and are left out."


def stored_settings(settings: Settings) -> Settings:
    """The settings that open a dataset with the cameras and columns that its reshaping draws on."""
    reshaping = settings.reshaping
    if reshaping is None:
        return settings
    columns = tuple(source.column for sources in reshaping.sources.values() for source in sources)
    return structs.replace(
        settings, cameras=tuple(reshaping.cameras.values()), features=columns, windows={}, drop_idle=None
    )


def reshape_source(source: Source, wanted: Settings) -> Source:
    """`source` was opened with `stored_settings(wanted)`."""
    if wanted.reshaping is None:
        return source
    stored = source.dataset
    reshaping = structs.replace(wanted.reshaping, widths=_widths(stored, wanted.reshaping))
    slots = {slot: stored.features[camera] for slot, camera in reshaping.cameras.items()} | reshaping.empty_slots
    features = {name: reshaping.features[name] for name in wanted.features or ()}
    features |= {slot: slots[slot] for slot in wanted.cameras or ()}
    info = structs.replace(stored.info, features=features)
    dataset = structs.replace(stored, info=info, features=features, ranges={}, reshaping=reshaping, as_stored=stored)
    settings = structs.replace(
        source.settings,
        cameras=wanted.cameras,
        features=wanted.features,
        windows=wanted.windows,
        pictures=wanted.pictures,
        drop_idle=resolve_idle(wanted.drop_idle, features),
        reshaping=reshaping,
    )
    # The statistics of columns are always computed, since those of a mixture must be merged from them.
    statistics = {slot: source.statistics.get(camera, {}) for slot, camera in reshaping.cameras.items()}
    return structs.replace(source, dataset=dataset, settings=settings, statistics=statistics)


def reshape_frames(dataset: Dataset, episode: int, frames: Frames, counts: Counts) -> Frames:
    """Join and pad an episode's columns, and let each annotation follow its camera into the slot."""
    reshaping = dataset.reshaping
    if reshaping is None:
        return frames
    arrays = {}
    texts = {}
    for name, feature in reshaping.features.items():
        sources = reshaping.sources[name]
        if feature.is_text:
            texts[name] = frames.texts[sources[0].column]
        else:
            arrays[name] = _joined(feature, [_values(frames, source) for source in sources])
    slots = {camera: slot for slot, camera in reversed(reshaping.cameras.items())}
    persistent = _with_slots(frames.persistent, slots)
    events = _with_slots(frames.events, slots)
    if events is not frames.events:
        counts.remark(_LEFT_OUT, episode, count=sum(map(len, frames.events)) - sum(map(len, events)))
    return structs.replace(frames, arrays=arrays, texts=texts, persistent=persistent, events=events)


def _widths(stored: Dataset, reshaping: Reshaping) -> dict[str, int]:
    """The mixture file was checked against `info.json`, which the parquet may have contradicted since."""
    widths = {}
    for name, feature in reshaping.features.items():
        sources = reshaping.sources[name]
        columns = [stored.features[source.column] for source in sources]
        if feature.is_text or len(feature.shape) != 1:
            fits = columns[0].is_text if feature.is_text else columns[0].shape == feature.shape
        else:
            fits = not any(column.is_text or len(column.shape) > 1 for column in columns)
            lengths = (range((*column.shape, 1)[0]) for column in columns)
            widths[name] = sum(len(length[source.start : source.stop]) for length, source in zip(lengths, sources))
            fits = fits and widths[name] <= feature.shape[0]
        if not fits:
            raise RobobakeError(
                f"The data files hold {name} in another shape than meta/info.json says, and it does not fit the "
                f"mixture's {list(feature.shape)}. Correct meta/info.json, or the mixture's `widths`.",
                "metadata",
            )
    return widths


def _values(frames: Frames, source: ColumnSlice) -> Array:
    values = frames.arrays[source.column]
    return (values[:, None] if values.ndim == 1 else values)[:, source.start : source.stop]


def _joined(feature: Feature, columns: list[Array]) -> Array:
    frames = len(columns[0])
    if len(feature.shape) != 1:
        return columns[0].astype(feature.dtype).reshape(frames, *feature.shape)
    joined = np.concatenate(columns, axis=1)
    padded = np.zeros((frames, feature.shape[0]), feature.dtype)
    padded[:, : joined.shape[1]] = joined
    return padded


def _with_slots(lists: list[Rows], slots: dict[str, str]) -> list[Rows]:
    """Frames that shared a tuple still do. A row about a camera without a slot would be about the wrong picture."""
    renamed = {
        key: tuple(
            structs.replace(row, camera=slots[row.camera]) if row.camera else row
            for row in rows
            if row.camera is None or row.camera in slots
        )
        for key, rows in distinct(lists).items()
        if any(row.camera for row in rows)
    }
    return [renamed.get(id(rows), rows) for rows in lists] if renamed else lists
