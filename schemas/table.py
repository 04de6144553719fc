"""The table beside each shard: a `.npy` file with one record for each sample, in the shard's order."""

import io

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

PICTURE = np.dtype(
    [
        ("row", "<i8"),  # of its episode, counted from 0
        ("key", "<i8"),  # a hash of the compressed data that it was decoded from
        ("checksum", "<i8"),  # `hash63` of its bytes
        ("offset", "<i8"),  # of its bytes in the shard
        ("size", "<i8"),
    ]
)


def table_dtype(pictures: int) -> np.dtype[np.void]:
    """A sample's record, in a build whose samples have this many pictures."""
    return np.dtype(
        [
            ("offset", "<i8"),  # of its first tar header
            ("size", "<i8"),  # of all its members, with their headers and padding
            ("episode", "<i8"),
            ("frame", "<i8"),
            ("checksum", "<i8"),  # `hash63` of those bytes
            ("pictures", PICTURE, (pictures,)),  # in the order of the manifest's members
        ]
    )


def dump_table(table: Records) -> bytes:
    """The bytes of the file."""
    buffer = io.BytesIO()
    np.save(buffer, table)
    return buffer.getvalue()


def parse_table(data: bytes) -> Records:
    """Read a file whose checksum is known to hold."""
    table: Records = np.load(io.BytesIO(data))
    return table
