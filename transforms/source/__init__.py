"""Reading a dataset: its metadata, rows, annotations and video, and the choice of episodes and splits."""

from robobake.transforms.source.opening import Dataset, Source, open_source

__all__ = ["Dataset", "Source", "open_source"]
