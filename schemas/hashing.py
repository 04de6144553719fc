"""The hashes by which robobake knows files, episodes and pictures."""

import msgspec
import xxhash

Checksum = xxhash.xxh3_128


def checksum_of(data: bytes) -> str:
    """XXH3-128 in hex, as `xxhsum -H2` prints it."""
    return Checksum(data).hexdigest()


def digest(value: object) -> str:
    """A short name for a value that can be written as JSON."""
    return checksum_of(msgspec.json.encode(value))


def hash63(data: bytes | memoryview, seed: int = 0) -> int:
    """A hash that fits a signed 64-bit column."""
    return xxhash.xxh3_64_intdigest(data, seed) >> 1
