"""Turning a finished build into parquet for ms-swift and LLaMA-Factory. `transforms.exporting` wires the steps."""
