"""Local folders behind an address that robobake takes for a remote store's, with a record of what is read."""

import fsspec
from fsspec.implementations.local import LocalFileSystem

_reads = []  # each one's path and size


class RecordedFileSystem(LocalFileSystem):
    protocol = "recorded"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("recorded://"))

    def cat_file(self, path, start=None, end=None, **options):
        data = super().cat_file(path, start, end)
        _reads.append((path, len(data)))
        return data


fsspec.register_implementation("recorded", RecordedFileSystem)


def as_remote(folder):
    """Only the test's own process knows the protocol, so use it with the `inline` fixture."""
    return f"recorded://{folder}"


def sizes_read(folder, ending):
    """Of each remote read, so far, of a file below `folder` whose name has this ending."""
    return [size for path, size in _reads if path.startswith(f"{folder}/") and path.endswith(ending)]
