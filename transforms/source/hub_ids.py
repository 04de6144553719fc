"""Telling a user who gives a dataset's name on the Hub, as LeRobot takes it, what its address is."""

import os
import re

from robobake.schemas.errors import RobobakeError
from robobake.storage import Location

_HUB_ID = re.compile(r"(?:datasets/)?(?P<id>\w[\w.-]*/\w[\w.-]*(?:@[\w./-]+)?)/?", re.ASCII)


def refuse_bare_hub_id(location: Location) -> None:
    """Raise for `ORG/NAME` unless it exists here. The Hub is not asked, since this may be a mistyped folder."""
    typed = os.fspath(location)
    hub_id = _HUB_ID.fullmatch(typed)
    if hub_id and not os.path.lexists(typed):
        raise RobobakeError(
            f"There is no folder {typed} here. If it is on the Hugging Face Hub, "
            f"give its address instead: hf://datasets/{hub_id['id']}"
        )
