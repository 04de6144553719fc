"""Packing the robobake that is running into a wheel for a cluster's workers, however it was installed."""

import base64
import hashlib
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from importlib import metadata, resources
from pathlib import Path

from robobake.storage import EXTRAS, Store
from robobake.transforms.job import LIBRARIES

_WORKER_PACKAGES = ("schemas", "recipes", "storage", "loaders", "transforms")
_PACKED_SUFFIXES = (".py", ".yaml")
# Workers' images bring their own Beam, and they neither talk to the user nor stream shards to a trainer.
_DRIVER_ONLY = ("apache-beam", "cloudpickle", "jinja2", "loky", "tqdm", "webdataset")
_WHEEL_FILE = b"Wheel-Version: 1.0\nGenerator: robobake\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: str, stores: Iterable[Store]) -> str:
    """Write the wheel into `folder`, and return its path. It requires what a worker needs to reach `stores`."""
    version = LIBRARIES["robobake"]
    dist_info = f"robobake-{version}.dist-info"
    record_name = f"{dist_info}/RECORD"
    files = _package_files()
    files[f"{dist_info}/METADATA"] = _metadata_file(version, _requirements(stores))
    files[f"{dist_info}/WHEEL"] = _WHEEL_FILE
    files[record_name] = _record_file(files, record_name)

    path = os.path.join(folder, f"robobake-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


def _package_files() -> dict[str, bytes]:
    """The code and the bundled recipes, by their names in the wheel."""
    files = {}
    for package in _WORKER_PACKAGES:
        root = Path(str(resources.files(f"robobake.{package}")))
        for path in sorted(root.rglob("*")):
            if path.suffix in _PACKED_SUFFIXES:
                files[f"robobake/{package}/{path.relative_to(root)}"] = path.read_bytes()
    return files


def _requirements(stores: Iterable[Store]) -> list[str]:
    """The driver's own versions, since other versions of a codec would write other bytes."""
    protocols = {store.url.partition("://")[0] for store in stores}
    extras = {EXTRAS.get(protocol) for protocol in protocols}
    names = set()
    for requirement in metadata.requires("robobake") or ():
        name = re.split(r"[^\w-]", requirement)[0]
        only_for_extra = re.search(r"extra == .(\w+)", requirement)
        if not only_for_extra or only_for_extra[1] in extras:
            names.add(name)
    return [f"{name}=={metadata.version(name)}" for name in sorted(names) if name not in _DRIVER_ONLY]


def _metadata_file(version: str, requirements: Iterable[str]) -> bytes:
    lines = ["Metadata-Version: 2.1", "Name: robobake", f"Version: {version}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    return _text_file(lines)


def _record_file(files: Mapping[str, bytes], record_name: str) -> bytes:
    lines = [f"{name},sha256={_sha256(data)},{len(data)}" for name, data in files.items()]
    lines.append(f"{record_name},,")  # it cannot hold its own hash
    return _text_file(lines)


def _text_file(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _sha256(data: bytes) -> str:
    """In the form that a wheel's RECORD takes."""
    digest = hashlib.sha256(data).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
