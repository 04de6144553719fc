"""The tar writer agrees with Python's own."""

import io
import tarfile

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from robobake.transforms.output import tar

SUFFIXES = (".json", ".a.b.npy")
KEYS = st.from_regex(r"[a-z0-9_]{1,60}", fullmatch=True)
BODIES = st.tuples(st.binary(max_size=1100), st.binary(max_size=3))


def written_by_tarfile(samples):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for key, bodies in samples:
            for suffix, body in zip(SUFFIXES, bodies):
                info = tarfile.TarInfo(key + suffix)
                info.size = len(body)
                archive.addfile(info, io.BytesIO(body))
        return buffer.getvalue()  # before closing adds the end of the archive


@given(st.lists(st.tuples(KEYS, BODIES), min_size=1, max_size=5))
def test_tar_entries_are_those_that_tarfile_writes(samples):
    keys = [key.encode() for key, _ in samples]
    suffixes = [suffix.encode() for suffix in SUFFIXES]
    bodies = [body for _, pair in samples for body in pair]
    sizes = np.array([len(body) for body in bodies])
    written = tar.members(keys, suffixes, tar.binaries(b"".join(bodies), sizes), sizes)
    assert written == written_by_tarfile(samples)
