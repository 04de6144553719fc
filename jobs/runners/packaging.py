"""Packing the robobake that is running into a wheel for a cluster's workers, however it was installed."""

import base64
import hashlib
import os
import re
import zipfile
from collections.abc import Iterable, Mapping
from importlib import metadata

from robobake.jobs.runners.clients import client_requirement, protocols_of
from robobake.jobs.runners.failures import RunnerError
from robobake.storage import Store
from robobake.transforms.installation import worker_files
from robobake.transforms.job import LIBRARIES

# Workers' images bring their own Beam, and they neither talk to the user nor stream shards to a trainer.
_DRIVER_ONLY = ("apache-beam", "cloudpickle", "jinja2", "loky", "tqdm", "webdataset")
_WHEEL_FILE = b"Wheel-Version: 1.0\nGenerator: robobake\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: str, stores: Iterable[Store], has_own_packages: bool = False) -> str:
    """Write the wheel into `folder`, and return its path. It requires what a worker needs to reach `stores`.

    `has_own_packages` says that the user sends the workers whatever no package index has.
    """
    version = LIBRARIES["robobake"]
    dist_info = f"robobake-{version}.dist-info"
    record_name = f"{dist_info}/RECORD"
    files = worker_files()
    files[f"{dist_info}/METADATA"] = _metadata_file(version, _requirements(stores, has_own_packages))
    files[f"{dist_info}/WHEEL"] = _WHEEL_FILE
    files[record_name] = _record_file(files, record_name)

    path = os.path.join(folder, f"robobake-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


def _requirements(stores: Iterable[Store], has_own_packages: bool) -> list[str]:
    """The launcher's own versions, since other versions of a codec would write other bytes."""
    listed = [requirement for requirement in metadata.requires("robobake") or () if "extra ==" not in requirement]
    names = {re.split(r"[^\w-]", requirement)[0] for requirement in listed}
    requirements = {f"{name}=={metadata.version(name)}" for name in names if name not in _DRIVER_ONLY}
    for protocol in protocols_of(stores):
        client = client_requirement(protocol)
        if client:
            requirements.add(client)
        elif not has_own_packages:
            raise RunnerError(
                f"The runner's workers cannot install what opens {protocol}://, since it is not from a package index. "
                "Send it to them with --extra_package=WHEEL or --requirements_file, or use --sdk_container_image."
            )
    return sorted(requirements)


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
