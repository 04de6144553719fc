"""Making the members of samples from an episode's script."""

import functools
import io
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.sample import Member
from robobake.transforms.job import Job
from robobake.transforms.output.catalogue import PictureLocation, hash63
from robobake.transforms.render.episode import Array, RenderedEpisode
from robobake.transforms.shards.cameras import Picture, pictures
from robobake.transforms.source.columns import Integers


class Samples(Struct, frozen=True):
    bodies: list[tuple[Any, ...]]  # for each sample, the bytes of each of the job's members
    facts: Integers  # for each sample: episode, frame, each member's size, and each picture's source and checksum
    encoded: int  # pictures
    reused: int


def make_samples(job: Job, script: RenderedEpisode, chosen: slice, known: Mapping[int, PictureLocation]) -> Samples:
    rows, last = script.rows[chosen], len(script.index) - 1

    def reach(feature: str) -> Integers:
        """The rows that each sample's window asks for, some of them perhaps outside the episode."""
        window = job.settings.windows.get(feature)
        return rows[:, None] + np.array(window.offsets) if window else rows

    shots = {
        camera: pictures(job, script, camera, np.unique(reach(camera).clip(0, last)).tolist(), known)
        for camera in job.dataset.cameras
    }
    shown: list[list[Picture]] = []

    def column(member: Member) -> Sequence[Any]:
        if member.kind == "json":
            return _json(script, chosen)
        if member.kind == "array":
            return _npy(script.arrays[member.feature][reach(member.feature).clip(0, last)])
        if member.kind == "padding":
            return _npy((reach(member.feature) < 0) | (reach(member.feature) > last))
        shown.append([shots[member.feature][row] for row in (rows + (member.offset or 0)).clip(0, last).tolist()])
        return [picture.data for picture in shown[-1]]

    columns = [column(member) for member in job.members]
    facts = [np.full(len(rows), script.episode), script.frame_index[rows]]
    facts += [np.fromiter(map(len, values), np.int64, len(rows)) for values in columns]
    for own in shown:
        facts += [np.array([it.source for it in own]), np.array([hash63(it.data) for it in own])]
    reused = [picture.reused for own in shots.values() for picture in own.values()]
    return Samples(list(zip(*columns)), np.stack(facts, 1), len(reused) - sum(reused), sum(reused))


def _json(script: RenderedEpisode, chosen: slice) -> list[bytes]:
    rows = script.rows[chosen]
    ends = msgspec.json.encode(script.timestamp[rows].tolist())[1:-1].split(b",")
    if script.texts:
        features = ({name: texts[row] for name, texts in script.texts.items()} for row in rows.tolist())
        ends = [b'%b,"features":%b' % (end, msgspec.json.encode(own)) for end, own in zip(ends, features)]
    conversations = map(script.conversations.__getitem__, script.conversation[chosen].tolist())
    fields = zip(conversations, script.index[rows].tolist(), script.frame_index[rows].tolist(), ends)
    return list(map(b'%b,"index":%d,"frame_index":%d,"timestamp":%b}'.__mod__, fields))


def _npy(values: Array) -> list[bytes]:
    """Each row as a `.npy` file."""
    header = _npy_header(values.dtype.str, values.shape[1:])
    files = np.empty((len(values), len(header) + values[0].nbytes), np.uint8)
    files[:, : len(header)] = header
    files[:, len(header) :] = values.reshape(len(values), -1).view(np.uint8)
    return list(files.view(f"V{files.shape[1]}").ravel().tolist())


@functools.cache
def _npy_header(dtype: str, shape: tuple[int, ...]) -> Array:
    np.lib.format.write_array_header_1_0(
        buffer := io.BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return np.frombuffer(buffer.getvalue(), np.uint8)
