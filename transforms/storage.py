"""`open_store`, beside the transforms that take its result. The stores themselves are in `robobake.storage`."""

from robobake.storage import open_store

__all__ = ["open_store"]
