"""Reading a dataset: its metadata, rows, annotations and video, and the choice of episodes and splits."""

from robobake.transforms.source.dataset import Dataset, Source
from robobake.transforms.source.opening import open_source

__all__ = ["Dataset", "Source", "open_source"]
