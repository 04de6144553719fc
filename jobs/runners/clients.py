"""What a cluster's workers need in order to open a store: its protocol's package, and the right to read."""

from collections.abc import Iterable
from importlib import metadata

import fsspec
from fsspec.registry import known_implementations

from robobake.jobs.runners.failures import RunnerError
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.storage import RemoteStore, Store

_SAMPLE_FILES = ("meta/info.json", MANIFEST)  # a dataset has the one, and a build the other


def protocols_of(stores: Iterable[Store]) -> list[str]:
    """A URL may chain several, as `simplecache::s3://bucket` does."""
    urls = [store.url for store in stores if isinstance(store, RemoteStore)]
    return sorted({link.partition("://")[0] for url in urls for link in url.split("::")})


def client_requirement(protocol: str) -> str | None:
    """What pip installs to give a worker this protocol. None if it is not from a package index."""
    filesystem = fsspec.get_filesystem_class(protocol)
    package = filesystem.__module__.partition(".")[0]
    distributions = metadata.packages_distributions().get(package)
    if protocol not in known_implementations or not distributions:
        return None
    distribution = metadata.distribution(distributions[0])
    if package == "fsspec":  # it names each extra after the module that needs it
        module = filesystem.__module__.rpartition(".")[2]
        extra = f"[{module}]" if module in distribution.metadata.get_all("Provides-Extra", []) else ""
        return f"fsspec{extra}=={distribution.version}"
    if distribution.read_text("direct_url.json"):
        return None
    return f"{distribution.name}=={distribution.version}"


def check_access(stores: Iterable[Store]) -> None:
    """Refuse a store that only this process can read."""
    for store in stores:
        protocols = protocols_of([store])
        if "memory" in protocols:
            raise RunnerError(f"{store} is in this process's memory, which the runner's workers cannot see.")
        if "hf" in protocols and isinstance(store, RemoteStore) and _needs_launchers_token(store):
            raise RunnerError(
                f"{store} needs a token, and this machine's is not sent to the runner's workers. Either set HF_TOKEN "
                "on the workers and add --storage-option hf.token=true, or pass it with --storage-option "
                'hf.token="$HF_TOKEN", which puts it in the job\'s graph.'
            )


def _needs_launchers_token(store: RemoteStore) -> bool:
    """A gated repository lists its files to anyone, so one is read."""
    is_chained = "::" in store.url  # then the arguments are by protocol
    given = store.arguments.get("hf", {}) if is_chained else store.arguments
    if "token" in given:
        return False
    anonymous = RemoteStore.at(store.url.rpartition("::")[2], given | {"token": False})
    path = next(filter(store.stat, _SAMPLE_FILES), None)
    try:
        if path:
            anonymous.read(path, 0, 1)
    except (FileNotFoundError, RobobakeError):
        return True
    return False
