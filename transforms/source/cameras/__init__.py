"""A camera's pictures, whether they are in videos, in the parquet or in files."""
