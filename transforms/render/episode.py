"""An episode after rendering: all that its samples need but the pixels, staged for the encoding step."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from robobake.schemas.dataset import Clip
from robobake.transforms.output.catalogue import ReusablePictures, hash63
from robobake.transforms.output.folder import Folder
from robobake.transforms.source.locate import RowGroupRef

Array = np.ndarray[Any, Any]


class RenderedEpisode(Struct, frozen=True):
    episode: int
    # One entry for each sample:
    rows: Array
    conversation: Array
    # Each distinct conversation, as a JSON object that is still open for the frame's own fields:
    conversations: list[bytes]
    # One entry for each frame, since a window reaches frames that are not samples:
    index: Array
    frame_index: Array
    timestamp: Array
    arrays: dict[str, Array]
    texts: dict[str, list[Any]]
    video_times: dict[str, Array]
    piece: Array
    row_in_piece: Array
    # Where pictures come from:
    clips: dict[str, Clip]
    pieces: list[RowGroupRef]
    known: list[ReusablePictures]

    def dumps(self) -> bytes:
        return msgspec.msgpack.encode(self, enc_hook=lambda it: (it.dtype.str, it.shape, it.tobytes()))

    @classmethod
    def loads(cls, data: bytes) -> "RenderedEpisode":
        return msgspec.msgpack.decode(data, type=cls, dec_hook=lambda _, it: np.frombuffer(it[2], it[0]).reshape(it[1]))


class StagedEpisode(Struct, frozen=True):
    episode: int
    split: str
    samples: int
    path: str
    start: int
    end: int


def main_split(scripts: Iterable[StagedEpisode]) -> str:
    """The split that `--shards` is about."""
    return min((script.split for script in scripts), key=lambda name: (name != "train", name))


def stage_scripts(folder: Folder | None, scripts: list[tuple[str, RenderedEpisode]]) -> list[StagedEpisode]:
    """Write a batch's scripts, each given with its split, as one file. Without a folder, only describe them."""
    dumps = [script.dumps() if folder else b"" for _, script in scripts]
    data, path = b"".join(dumps), ""
    if folder and data:
        folder.write(path := f"{folder.staging}/scripts/{hash63(data):016x}", data)
    spans = pairwise(accumulate(map(len, dumps), initial=0))
    return [StagedEpisode(it.episode, split, len(it.rows), path, *span) for (split, it), span in zip(scripts, spans)]
