"""The command that trains on a build or a mixture, as its summary prints it."""

import json
import re
import shlex
from collections.abc import Iterator

from robobake.schemas.lerobot import READER_PACKAGE
from robobake.storage import Store

_PLAIN_IN_YAML = re.compile(r"[\w/@%+=,.:-]*\w")


def describe_training(store: Store) -> Iterator[str]:
    """The folder is named in full, so that the command works from anywhere, and without any credential."""
    root = str(store)
    if not _PLAIN_IN_YAML.fullmatch(root):  # LeRobot reads each value as YAML, which would end a path at ` #`
        root = json.dumps(root, ensure_ascii=False)
    yield "\nTo train with LeRobot:"
    yield f"  lerobot-train --dataset.repo_id=local/shards --dataset.root={shlex.quote(root)} \\"
    yield f"      --dataset.discover_packages_path={READER_PACKAGE} --policy.type=act --policy.push_to_hub=false"
