"""Reading repositories and buckets on the Hugging Face Hub, through the session and the login of huggingface_hub."""

import errno
import functools
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from fsspec.config import apply_config
from huggingface_hub import HfFileSystem, constants, errors
from huggingface_hub import utils as hub

from robobake.schemas.dataset import File
from robobake.schemas.errors import RobobakeError
from robobake.storage import failures
from robobake.storage.client import CONNECT_SECONDS, SILENCE_SECONDS, Client, join
from robobake.storage.patience import Contact, tell

_COMMIT = re.compile("[0-9a-f]{40}")
_MAIN = "main"
_FORMAT_TAGS = ("v3.0", "v2.1", "v2.0")  # each LeRobot reads the branch or tag that is named after its format
_LINKS_KEPT = 256
_MOST_REDIRECTS = 5


class _NotOnTheHubError(failures.StoreError):
    cause = "it is not on the Hub"
    way_out = "Check its name. If it is private, log in or set HF_TOKEN."


class _NoRevisionError(failures.StoreError):
    cause = "the repository has no such revision"
    way_out = "Give one of its branches, tags or commits after the `@`."


class _GatedError(failures.StoreError):
    cause = "the repository is gated"
    way_out = "Ask for access on its page, and log in or set HF_TOKEN."


class _Link:
    """Where a file's bytes are. Threads that want the same file wait for the one that asks."""

    def __init__(self) -> None:
        self.address: str | None = None
        self.lock = threading.Lock()


class HubClient(Client):
    """A folder at `hf://`. The Hub limits requests to its API and to its resolvers, but not those to its CDN."""

    requests_at_once = 16

    def __init__(self, url: str, arguments: Mapping[str, Any], contact: Contact) -> None:
        super().__init__(url, arguments, contact)
        try:
            self._place = hub.parse_hf_uri(url)
        except ValueError:
            forms = "hf://datasets/ORG/NAME, with @REVISION if you like, or hf://buckets/ORG/NAME"
            raise RobobakeError(f"{url} is not an address on the Hub. Write {forms}.") from None
        configured = apply_config(HfFileSystem, dict(arguments))
        self._endpoint = (configured.get("endpoint") or constants.ENDPOINT).rstrip("/")
        self._token = configured.get("token")
        self._api = f"{self._endpoint}/api/{self._place.type}s/{self._place.id}"
        self._link_of = functools.lru_cache(_LINKS_KEPT)(lambda path: _Link())

    def diagnose(self, error: Exception) -> failures.StoreError | FileNotFoundError:
        """The Hub's headers say more than its statuses."""
        if not isinstance(error, errors.HfHubHTTPError):
            return failures.diagnose(error)
        status = error.response.status_code
        words = f"HTTP {status}: {error.server_message or error.response.reason_phrase}"
        limit = hub.parse_ratelimit_headers(error.response.headers)
        if error.response.headers.get("X-Error-Code") == "EgressLimitReached":
            return failures.StoreError(words)
        if status == 429 and limit and not limit.remaining:
            seconds = limit.reset_in_seconds + 1  # the header rounds down
            return failures.RateLimitError(self._rate_limit_notice(seconds), seconds)
        if isinstance(error, errors.GatedRepoError):
            return _GatedError(words)
        if isinstance(error, errors.RevisionNotFoundError):
            return _NoRevisionError(words)
        # The Hub does not tell a stranger whether a private repository exists.
        is_stranger = status == 401 and not self._is_logged_in()
        if is_stranger or isinstance(error, errors.RepositoryNotFoundError | errors.BucketNotFoundError):
            return _NotOnTheHubError(words)
        return failures.diagnose_status(status, words)

    def pinned_url(self, as_dataset: bool) -> str:
        """The URL with the commit that it names now. A bucket has no commits."""
        place = self._place
        if place.is_bucket:
            return self.url
        if place.revision:
            commit = self._commit_of(place.revision)
        else:
            commit = self._commit_for_lerobot() if as_dataset else self._commit_of(_MAIN)
        return join(f"hf://{place.type}s/{place.id}@{commit}", place.path_in_repo)

    def list_files(self, folder: str) -> list[File]:
        """One request for each 1,000 files and folders."""
        full_folder = join(self._place.path_in_repo, folder)
        address = join(self._at_revision(f"{self._api}/tree"), quote(full_folder, safe="")) + "?recursive=true"
        entries = []
        while address:
            page = self._call("GET", address)
            entries += page.json()
            address = page.links.get("next", {}).get("url")
        # A bucket lists whatever begins with the same letters.
        prefix = f"{full_folder}/" if full_folder else ""
        return [self._file(entry) for entry in entries if entry["type"] == "file" and entry["path"].startswith(prefix)]

    def stat(self, path: str) -> File:
        """One request."""
        wanted = {"paths": [join(self._place.path_in_repo, path)]}
        for entry in self._call("POST", self._at_revision(f"{self._api}/paths-info"), json=wanted).json():
            if entry["type"] == "file":
                return self._file(entry)
        raise FileNotFoundError(errno.ENOENT, "no such file", path)

    def read(self, path: str, start: int | None, end: int | None) -> bytes:
        """The ranges of a commit's file come straight from the CDN. Any other read is redirected there."""
        if not start and end is None:
            return bytes(self._call("GET", self._resolver(path)).content)
        last = "" if end is None else end - 1
        headers = {"Range": f"bytes={start or 0}-{last}", "Accept-Encoding": "identity"}
        if _COMMIT.fullmatch(self._place.revision or ""):
            answer = self._get_by_link(path, headers)
        else:
            answer = self._call("GET", self._resolver(path), headers)
        is_partial = answer.status_code == 206
        return bytes(answer.content if is_partial else answer.content[start:end])

    def _get_by_link(self, path: str, headers: Mapping[str, str]) -> Any:
        link = self._link_of(path)
        address = self._address_of(link, path, expired=None)
        try:
            return self._call("GET", address, headers)
        except (failures.RefusedError, failures.BadRequestError, _NotOnTheHubError):  # a link is signed for a while
            return self._call("GET", self._address_of(link, path, expired=address), headers)

    def _address_of(self, link: _Link, path: str, expired: str | None) -> str:
        with link.lock:
            if link.address is None or link.address == expired:
                link.address = self._resolve(path)
            return link.address

    def _resolve(self, path: str) -> str:
        """Follow the Hub's redirects, such as a renamed repository's, until they leave it."""
        address = self._resolver(path)
        for _ in range(_MOST_REDIRECTS):
            redirect = self._call("HEAD", address, follow_redirects=False).next_request
            address = str(redirect.url) if redirect else address
            if not redirect or not self._is_on_the_hub(address):
                break
        return address

    def _commit_for_lerobot(self) -> str:
        refs = self._call("GET", f"{self._api}/refs").json()
        targets = {ref["name"]: ref["targetCommit"] for ref in [*refs["branches"], *refs["tags"]]}
        name = next((tag for tag in _FORMAT_TAGS if tag in targets), _MAIN)
        commit = self._commit_of(name)  # an annotated tag's target need not be a commit
        if commit != targets.get(_MAIN, commit):
            way_out = f"To read {_MAIN}, which is at another commit, write {self._place.id}@{_MAIN}."
            tell(f"Reading {self._place.id} at {name}, as LeRobot does. {way_out}")
        return commit

    def _commit_of(self, revision: str) -> str:
        if _COMMIT.fullmatch(revision):
            return revision
        return str(self._call("GET", f"{self._api}/revision/{quote(revision, safe='')}?expand=sha").json()["sha"])

    def _call(self, method: str, address: str, headers: Mapping[str, str] | None = None, **options: Any) -> Any:
        options = {"follow_redirects": True, "timeout": (CONNECT_SECONDS, SILENCE_SECONDS)} | options

        def request() -> Any:
            login = hub.build_hf_headers(token=self._token if self._is_on_the_hub(address) else False)
            answer = hub.get_session().request(method, address, headers={**login, **(headers or {})}, **options)
            hub.hf_raise_for_status(answer)
            return answer

        return self.send(request)

    def _resolver(self, path: str) -> str:
        kind = "" if self._place.type == "model" else f"{self._place.type}s/"
        route = self._at_revision(f"{self._endpoint}/{kind}{self._place.id}/resolve")
        return f"{route}/{quote(join(self._place.path_in_repo, path))}"

    def _at_revision(self, route: str) -> str:
        return route if self._place.is_bucket else f"{route}/{quote(self._place.revision or _MAIN, safe='')}"

    def _file(self, entry: Mapping[str, Any]) -> File:
        path = entry["path"][len(self._place.path_in_repo) :].lstrip("/")
        return File(path, entry["size"], entry["xetHash" if self._place.is_bucket else "oid"])

    def _is_on_the_hub(self, address: str) -> bool:
        return address.startswith(f"{self._endpoint}/")

    def _is_logged_in(self) -> bool:
        return "authorization" in hub.build_hf_headers(token=self._token)

    def _rate_limit_notice(self, seconds: int) -> str:
        advice = "" if self._is_logged_in() else " Log in or set HF_TOKEN for a higher one."
        return f"Waiting {seconds} s for the Hub's rate limit.{advice}"
