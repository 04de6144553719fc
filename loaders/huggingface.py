"""Samples as a `datasets.Dataset`, which is what TRL takes. It stores only their indices, and reads them on demand."""

from functools import partial
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from robobake.loaders.indexed import NumberedSamples

_INDEX = "__sample__"


def as_huggingface(samples: NumberedSamples, seed: int | None) -> Any:
    """With a seed they are shuffled, so that a mixture is mixed even for a trainer that reads it in order."""
    indices = np.arange(len(samples), dtype=np.min_scalar_type(len(samples)))
    if seed is not None:
        np.random.default_rng(seed).shuffle(indices)
    # Without a fingerprint, `datasets` would hash every index to make one.
    fingerprint = datasets.fingerprint.Hasher.hash((len(samples), seed))
    dataset = datasets.Dataset(pa.table({_INDEX: indices}), fingerprint=fingerprint)
    return dataset.with_transform(partial(_read_columns, samples))


def _read_columns(samples: NumberedSamples, stored: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Columns that `map` has stored take the place of a sample's own."""
    rows = samples.read(stored.pop(_INDEX, []))
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names} | stored
