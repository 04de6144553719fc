"""Reading shards in a trainer. Imports neither Beam nor PyAV.

The datasets and `TargetCollator` need the `torch` extra. They are imported on first use, so that the modules for
ordering and reading work without it.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["IndexedDataset", "ShardDataset", "TargetCollator", "inference_messages"]

_MODULE_BY_NAME = {
    "IndexedDataset": "indexed",
    "ShardDataset": "dataset",
    "TargetCollator": "collator",
    "inference_messages": "prompt",
}

if TYPE_CHECKING:
    from robobake.loaders.collator import TargetCollator
    from robobake.loaders.dataset import ShardDataset
    from robobake.loaders.indexed import IndexedDataset
    from robobake.loaders.prompt import inference_messages
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}")
        return getattr(module, name)

    def __dir__() -> list[str]:
        return sorted([*globals(), *__all__])
