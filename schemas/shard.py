"""The tar layout of a shard, as far as a reader needs it."""

from collections.abc import Iterator

BLOCK = 512  # a header is one block, and a member's body is padded to whole ones
END = bytes(2 * BLOCK)  # what closes a tar

# The fields of a header. Numbers are in octal digits.
NAME = slice(0, 100)
SIZE = slice(124, 135)
CHECKSUM = slice(148, 154)


def parse_header(header: bytes) -> tuple[bytes, int]:
    """A member's name and size. Raises `ValueError` on anything else."""
    size_digits = header[SIZE]
    if not size_digits.isdigit():
        raise ValueError("not a tar header")
    return header[NAME].rstrip(b"\0"), int(size_digits, 8)


def members_in(data: bytes | memoryview) -> Iterator[tuple[str, memoryview]]:
    """The name and body of each member in a range of whole samples.

    Shards are plain USTAR, which `tarfile` parses far more slowly.
    """
    view = memoryview(data)
    header_start = 0
    while header_start < len(data):
        body_start = header_start + BLOCK
        name, size = parse_header(bytes(view[header_start:body_start]))
        body_end = body_start + size
        yield name.decode(), view[body_start:body_end]
        padding = -size % BLOCK
        header_start = body_end + padding
