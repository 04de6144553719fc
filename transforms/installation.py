"""The software that decides what a step writes, which must be the same on a worker as on the launcher."""

import functools
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

import av

from robobake.schemas.errors import EnvironmentalError
from robobake.schemas.hashing import Checksum
from robobake.transforms.job import LIBRARIES

_WORKER_PACKAGES = ("schemas", "recipes", "storage", "loaders", "transforms")
_WORKER_SUFFIXES = (".py", ".yaml")


def worker_files() -> dict[str, bytes]:
    """The code and the bundled recipes that a worker needs, by their names in a wheel."""
    files = {}
    for package in _WORKER_PACKAGES:
        root = Path(str(resources.files(f"robobake.{package}")))
        for path in sorted(root.rglob("*")):
            if path.suffix in _WORKER_SUFFIXES:
                files[f"robobake/{package}/{path.relative_to(root)}"] = path.read_bytes()
    return files


def installed_versions() -> dict[str, str]:
    """A version of PyAV can be built on any FFmpeg, and two checkouts of robobake can have one version."""
    return LIBRARIES | {"FFmpeg": av.ffmpeg_version_info, "robobake's code": _checksum_of_code()}


def check_installation(of_launcher: Mapping[str, str]) -> None:
    """Other versions would write other bytes, under names and in records that promise the launcher's."""
    differences = [
        f"{name} {version} (the launcher has {of_launcher.get(name)})"
        for name, version in installed_versions().items()
        if version != of_launcher.get(name)
    ]
    if differences:
        raise EnvironmentalError(
            f"A worker has {', '.join(differences)}, so it has written nothing. "
            "Install the launcher's versions on the workers, or theirs on the launcher, and run the command again."
        )


@functools.cache
def _checksum_of_code() -> str:
    checksum = Checksum()
    for data in worker_files().values():
        checksum.update(data)
    return checksum.hexdigest()
