"""Packing the robobake that is running into a wheel for a cluster's workers, however it was installed."""

import base64
import hashlib
import os
import re
import zipfile
from importlib import metadata, resources
from pathlib import Path

from robobake.storage.store import EXTRAS
from robobake.transforms.job import LIBRARIES, Job

_PACKAGES = ("schemas", "recipes", "storage", "transforms")
# Workers' images bring their own Beam, and they neither talk to the user nor load shards.
_DRIVER_ONLY = ("apache-beam", "jinja2", "tqdm", "webdataset")


def write_wheel(folder: str, job: Job) -> str:
    version = LIBRARIES["robobake"]
    files = {
        f"robobake/{package}/{path.relative_to(root)}": path.read_bytes()
        for package in _PACKAGES
        for root in [Path(str(resources.files(f"robobake.{package}")))]
        for path in sorted(root.rglob("*"))
        if path.suffix in (".py", ".yaml")
    }
    info = f"robobake-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", "Name: robobake", f"Version: {version}"]
    files[f"{info}/METADATA"] = "\n".join(
        [*headers, *(f"Requires-Dist: {it}" for it in _requirements(job)), ""]
    ).encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: robobake\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [f"{name},sha256={_hash(data)},{len(data)}" for name, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    path = os.path.join(folder, f"robobake-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


def _requirements(job: Job) -> list[str]:
    """The driver's own versions, since other versions of a codec would write other bytes."""
    extras = {EXTRAS.get(store.url.partition("://")[0]) for store in job.stores}
    names = set()
    for requirement in metadata.requires("robobake") or ():
        extra = re.search(r"extra == .(\w+)", requirement)
        if not extra or extra[1] in extras:
            names.add(re.split(r"[^\w-]", requirement)[0])
    return [f"{name}=={metadata.version(name)}" for name in sorted(names) if name not in _DRIVER_ONLY]


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
