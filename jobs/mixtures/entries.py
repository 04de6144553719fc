"""A mixture file as typed values, with each dataset ready to be opened."""

from collections.abc import Mapping

from msgspec import Struct

from robobake.recipes import Recipe
from robobake.schemas.errors import Problem
from robobake.schemas.settings import Settings
from robobake.storage import StorageOptions, Store


class Entry(Struct, frozen=True, kw_only=True):
    """One dataset of a mixture. A pattern gives an entry for each of its matches."""

    name: str
    place: str  # `file, line N`
    store: Store
    recipe: Recipe
    settings: Settings  # with its `reshaping`; `cameras` are the slots, and `features` those after joining
    group: str  # the key in the file that it came from
    weight: float | None  # of that key


class Mixture(Struct, frozen=True, kw_only=True):
    """A mixture file, checked as far as the datasets' `info.json` allow."""

    entries: list[Entry]
    alpha: float = 1.0
    notes: list[str] = []
    broken: dict[str, Problem] = {}  # by name: the datasets whose metadata cannot be read, which have no entry
    storage_options: StorageOptions | None = None

    def shares(self, samples: Mapping[str, int]) -> dict[str, float]:
        """Each dataset's share of the samples that are drawn, given how many each has in the main split."""
        group_samples: dict[str, int] = {}
        for entry in self.entries:
            group_samples[entry.group] = group_samples.get(entry.group, 0) + samples.get(entry.name, 0)
        weights = {}
        for entry in self.entries:
            count = samples.get(entry.name, 0)
            if not count:
                weights[entry.name] = 0.0
            elif entry.weight is None:
                weights[entry.name] = float(count**self.alpha)
            else:
                weights[entry.name] = entry.weight * count / group_samples[entry.group]
        total = sum(weights.values()) or 1
        return {name: weight / total for name, weight in weights.items()}
