"""Reading shards in a trainer. Needs the `torch` extra, and imports neither Beam nor PyAV."""

from robobake.loaders.collator import TargetCollator
from robobake.loaders.dataset import ShardDataset

__all__ = ["ShardDataset", "TargetCollator"]
