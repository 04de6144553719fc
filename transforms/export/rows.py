"""From a stored sample to a row of the sharegpt format."""

import io
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from PIL import Image

from robobake.loaders.chat import depth_as_grey
from robobake.loaders.members import StoredSample
from robobake.loaders.sharegpt import fold
from robobake.schemas.errors import RobobakeError
from robobake.schemas.sample import Member, SampleJson
from robobake.transforms.export.job import ExportedDataset

SCHEMA = pa.schema(
    {
        "messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})),
        "images": pa.list_(pa.struct({"bytes": pa.binary(), "path": pa.string()})),
        "tools": pa.string(),
        "key": pa.string(),
        "dataset": pa.string(),
        "branch": pa.string(),
        "episode_index": pa.int64(),
        "frame_index": pa.int64(),
    }
)

_decode_fields = msgspec.json.Decoder(SampleJson).decode


def row_of(sample: StoredSample, dataset: ExportedDataset) -> dict[str, Any] | None:
    """None if the sample has no target, or only empty ones."""
    fields = _decode_fields(sample["json"])
    if not fields.target_message_indices:
        return None
    try:
        pictures = dataset.layout.place_pictures(fields)
        turns, shown = fold(fields.messages, fields.target_message_indices)
    except RobobakeError as error:
        raise error.at(f"{sample['__url__']}, sample {sample['__key__']}") from None
    if not turns:
        return None
    return {
        "messages": turns,
        "images": [_image(sample, member) for member in pictures[:shown]],
        "tools": dataset.tools,
        "key": sample["__key__"],
        "dataset": dataset.name,
        "branch": fields.branch,
        "episode_index": fields.episode_index,
        "frame_index": fields.frame_index,
    }


def _image(sample: StoredSample, member: Member) -> dict[str, Any]:
    data = bytes(sample[member.suffix])  # PyArrow never lets go of a memoryview, and so of all that was read with it
    if member.kind == "depth":
        data = _grey_png(data)
    return {"bytes": data, "path": f"{sample['__key__']}.{member.suffix}"}


def _grey_png(depth_png: bytes) -> bytes:
    """A trainer would clip 16 bits to 8, which leaves everything beyond 255 mm white."""
    depths = np.asarray(Image.open(io.BytesIO(depth_png), formats=["PNG"]))
    buffer = io.BytesIO()
    Image.fromarray(depth_as_grey(depths)).save(buffer, "PNG")
    return buffer.getvalue()
