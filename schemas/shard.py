"""The tar layout of a shard, as far as a reader needs it."""

from collections.abc import Iterator

BLOCK = 512
NAME, SIZE, CHECKSUM = slice(0, 100), slice(124, 135), slice(148, 154)  # fields of a header
END = bytes(2 * BLOCK)


def parse_header(header: bytes) -> tuple[bytes, int]:
    """A member's name and size. Raises `ValueError` on anything else."""
    if not header[SIZE].isdigit():
        raise ValueError("not a tar header")
    return header[NAME].rstrip(b"\0"), int(header[SIZE], 8)


def members_in(data: bytes) -> Iterator[tuple[str, memoryview]]:
    """The members in a range of whole samples. Shards are plain USTAR, which `tarfile` parses far more slowly."""
    view, position = memoryview(data), 0
    while position < len(data):
        name, size = parse_header(data[position : (position := position + BLOCK)])
        yield name.decode(), view[position : position + size]
        position += size + -size % BLOCK
