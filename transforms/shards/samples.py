"""Making the members of samples from a rendered episode."""

import functools
import io
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.packing import Array
from robobake.schemas.sample import Member
from robobake.schemas.settings import Window
from robobake.schemas.table import Records
from robobake.transforms.job import Job
from robobake.transforms.output.encoded import NOT_BORROWED, Bodies, sample_dtype
from robobake.transforms.output.held_pictures import ReusablePictures
from robobake.transforms.render.episode import RenderedEpisode
from robobake.transforms.shards.cameras import CameraPictures, Picture
from robobake.transforms.source import Dataset
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.columns import Integers

# What closes a conversation's JSON, in the order of `SampleJson`'s fields.
_FRAME_FIELDS = b'%b,"index":%d,"frame_index":%d,"timestamp":%b}'


class Samples(Struct, frozen=True):
    """Some samples of one episode, ready to be staged."""

    records: Records  # of `sample_dtype`; their positions are for the caller to fill in
    bodies: list[Bodies]
    pictures_encoded: int
    pictures_reused: int


def make_samples(
    job: Job, episode: RenderedEpisode, samples: Integers, reusable: ReusablePictures, open_files: OpenFiles
) -> Samples:
    """`samples` are numbers among the episode's, in ascending order."""
    rows = episode.rows[samples]
    by_camera = {}
    for camera in job.dataset.cameras:
        window = job.settings.windows.get(camera)
        shown = np.unique(episode.rows_at(rows, window.offsets)) if window else rows
        by_camera[camera] = CameraPictures(job, episode, camera, reusable, open_files).of_rows(shown.tolist())

    records = np.zeros(len(rows), sample_dtype(job.members))
    records["episode"] = episode.episode
    records["frame"] = episode.frame_index[rows]
    picture_records = iter(records["pictures"].T)
    columns: list[Sequence[Any]] = []
    for member, sizes in zip(job.members, records["sizes"].T):
        if member.is_picture:
            shown = episode.rows_at(rows, [member.offset or 0])[:, 0]
            columns.append(_picture_files(by_camera[member.feature], shown, next(picture_records), sizes))
            continue
        if member.kind == "json":
            files = _json_files(episode, samples, _mixture_fields(job.dataset))
        else:
            files = _npy_files(_values(episode, member, rows, job.settings.windows.get(member.feature)))
        sizes[:] = np.fromiter(map(len, files), np.int64, len(rows))
        columns.append(files)

    is_encoded = [picture.file == NOT_BORROWED for pictures in by_camera.values() for picture in pictures.values()]
    return Samples(records, list(zip(*columns)), is_encoded.count(True), is_encoded.count(False))


def _values(episode: RenderedEpisode, member: Member, rows: Integers, window: Window | None) -> Array:
    if window is None:
        return episode.arrays[member.feature][rows]
    inside = episode.rows_at(rows, window.offsets)
    is_padding: Array = inside != rows[:, None] + np.array(window.offsets)
    return is_padding if member.kind == "padding" else episode.arrays[member.feature][inside]


def _picture_files(by_row: dict[int, Picture], rows: Integers, records: Records, sizes: Integers) -> list[bytes]:
    """Also fills in the records and sizes of this member's pictures."""
    pictures = [by_row[row] for row in rows.tolist()]
    records["row"] = rows
    for name in ("key", "checksum", "file", "offset"):
        records[name] = [getattr(picture, name) for picture in pictures]
    sizes[:] = [picture.size for picture in pictures]
    return [picture.data for picture in pictures]


def _mixture_fields(dataset: Dataset) -> bytes:
    """The last of `SampleJson`'s fields, which all the samples of a mixture's dataset share, after a comma."""
    reshaping = dataset.reshaping
    if reshaping is None:
        return b""
    fields = {
        "dataset": reshaping.dataset,
        "embodiment": reshaping.embodiment,
        "fps": dataset.info.fps,
        "missing_cameras": list(reshaping.empty_slots),
        "widths": reshaping.widths,
    }
    return b"," + msgspec.json.encode(fields)[1:-1]


def _json_files(episode: RenderedEpisode, samples: Integers, mixture_fields: bytes) -> list[bytes]:
    rows = episode.rows[samples]
    endings = msgspec.json.encode(episode.timestamp[rows].tolist())[1:-1].split(b",")
    if episode.texts:
        texts = ({name: column[row] for name, column in episode.texts.items()} for row in rows.tolist())
        endings = [b'%b,"features":%b' % (time, msgspec.json.encode(text)) for time, text in zip(endings, texts)]
    if mixture_fields:
        endings = [ending + mixture_fields for ending in endings]
    conversations = map(episode.conversations.__getitem__, episode.conversation[samples].tolist())
    fields = zip(conversations, episode.index[rows].tolist(), episode.frame_index[rows].tolist(), endings)
    return list(map(_FRAME_FIELDS.__mod__, fields))


def _npy_files(values: Array) -> list[bytes]:
    """Each row as a `.npy` file."""
    header = _npy_header(values.dtype.str, values.shape[1:])
    files = np.empty((len(values), len(header) + values[0].nbytes), np.uint8)
    files[:, : len(header)] = header
    files[:, len(header) :] = values.reshape(len(values), values[0].size).view(np.uint8)
    return list(files.view(f"V{files.shape[1]}").ravel().tolist())


@functools.cache
def _npy_header(dtype: str, shape: tuple[int, ...]) -> Array:
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": dtype, "fortran_order": False, "shape": shape})
    return np.frombuffer(buffer.getvalue(), np.uint8)
