"""A sample's bytes in a shard, as its members."""

from typing import Any

from robobake.schemas.shard import BLOCK, CHECKSUM, NAME, members_in

StoredSample = dict[str, Any]  # `__key__`, `__url__`, and each member's bytes under its suffix

_FIRST_SUFFIX = b".json"
_CHECKSUM_FIELD = slice(CHECKSUM.start, CHECKSUM.start + 8)  # its digits and their ending count as spaces in the sum


def split_members(data: memoryview, shard_path: str) -> StoredSample:
    """One sample, as `webdataset` gives it undecoded. Raises `ValueError` on anything else."""
    sample: StoredSample = {"__key__": "", "__url__": shard_path}
    for name, body in members_in(data):
        sample["__key__"], _, suffix = name.partition(".")  # a key has no dot, and a suffix may have several
        sample[suffix] = body
    return sample


def is_whole_sample(onwards: memoryview, size: int) -> bool:
    """Whether the first `size` bytes are one sample with sound headers. It takes the next block to tell.

    This is all that can be checked of a sample without a checksum.
    """
    if len(onwards) < size + BLOCK:
        return False
    start = 0
    try:
        for _, body in members_in(onwards[:size]):
            header = bytes(onwards[start : start + BLOCK])
            if not _is_sound(header) or _opens_a_sample(header) != (start == 0):
                return False
            start += BLOCK + len(body) + -len(body) % BLOCK
    except ValueError:
        return False
    following = bytes(onwards[size : size + BLOCK])
    return start == size and (_opens_a_sample(following) or not any(following))


def _opens_a_sample(header: bytes) -> bool:
    return header[NAME].rstrip(b"\0").endswith(_FIRST_SUFFIX)


def _is_sound(header: bytes) -> bool:
    field = header[_CHECKSUM_FIELD]
    return int(header[CHECKSUM], 8) == sum(header) - sum(field) + ord(" ") * len(field)
