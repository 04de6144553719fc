"""From counts to findings: the mix, and what goes unused with the way to use it."""

from collections.abc import Iterator

from robobake.recipes import Recipe
from robobake.recipes.resolvers import Binding
from robobake.schemas.findings import FALLBACK, MESSAGES, Counts, Share
from robobake.schemas.settings import Settings


def mix(recipe: Recipe, counts: Counts) -> list[Share]:
    total = max(counts.samples, 1)
    weights = sum(component.weight for component in recipe.components if not component.routed)
    shares = []
    for component in recipe.components:
        name = component.name
        samples = counts.samples - counts.fallbacks if name is None else counts.branches.get(name, 0)
        intended = None if component.routed else component.weight / weights
        shares.append(Share(name or MESSAGES, samples, samples / total, intended, component.routed))
    return [*shares, Share(FALLBACK, counts.fallbacks, counts.fallbacks / total, None)]


def notes_on(recipe: Recipe, settings: Settings, counts: Counts) -> Iterator[str]:
    if not recipe.components:
        return
    if not counts.annotated_frames:
        yield "The dataset has no language annotations, so every sample is the task fallback."
    for kind, available in counts.events_available.items():
        if (used := counts.events_used.get(kind, 0)) < available:
            yield f"{kind}: {used:,} of {available:,} events used. {_way_to_use(recipe, kind)}"
    if counts.rephrasings_available and not settings.rephrase_tasks:
        yield (
            f"task rephrasings: {counts.rephrasings_used:,} of {counts.rephrasings_available:,} used. "
            "Add --rephrase-tasks to rotate through them."
        )
    for turn, samples in counts.empty_targets.items():
        yield f"{samples:,} samples have an empty target: {turn} of the recipe. Give that turn an `if_present`."
    if counts.absolute_coordinates and settings.cameras and (settings.pictures.size or settings.pictures.max_side):
        yield (
            f"{counts.absolute_coordinates:,} samples have VQA coordinates above 1, which are written unchanged. "
            "If they are pixels, resizing makes them wrong: build without --size and --max-side. "
            "Fractions and a 0-1000 grid stay right."
        )


def _way_to_use(recipe: Recipe, kind: str) -> str:
    takers = [it for it in recipe.components if any(_selects(binding, kind) for binding in it.bindings.values())]
    if not takers:
        if kind.startswith("vqa on "):
            return "No binding names this camera. `robobake recipe NAME --for DATASET` prints a recipe that does."
        return "No binding selects them. Add a turn that shows one, bound with emitted_at."
    if unrouted := [component.name for component in takers if component.name and not component.routed]:
        return f"{unrouted[0]} is drawn by weight, not by event. Give it `route: vqa` to render it whenever it can."
    if any(component.routed for component in takers):
        return "The rest share a frame with another routed branch, or lack a row that their turns need."
    return "The rest are in turns that are left out, or that do not show them."


def _selects(binding: Binding, kind: str) -> bool:
    what, _, camera = kind.partition(" on ")
    if binding.resolver != "emitted_at" or binding.camera not in (None, camera):
        return False
    if binding.style is not None:
        return binding.style == what
    return binding.tool_name is None or what == (
        "speech" if binding.tool_name == "say" else f"tool call {binding.tool_name}"
    )
