"""From counts to findings: the mix, and what goes unused with the way to use it."""

import re
from collections.abc import Iterator

from robobake.recipes import Recipe
from robobake.schemas.findings import FALLBACK, MESSAGES, Counts, Share
from robobake.schemas.settings import Settings
from robobake.transforms.render.fit import shows_events
from robobake.transforms.render.unused import unused_annotations, unused_recipe, unused_rephrasings, with_same_labels

_LITERALS_SHOWN = 5
_LONGEST_LITERAL_SHOWN = 60
_SUBJECT = re.compile(r"^(frame|sample|episode|annotation row)s\b")
# Verbs that do not change are listed too, so that a later one is not taken for the first.
_SINGULAR_VERBS = {"are": "is", "have": "has", "had": "had", "follow": "follows", "show": "shows", "moved": "moved"}
_VERB = re.compile(rf"\b({'|'.join(_SINGULAR_VERBS)})\b")


def mix(recipe: Recipe, counts: Counts) -> list[Share]:
    """Each branch's share of the samples beside the share that its weight intends, and then the fallback's."""
    total_samples = max(counts.samples, 1)
    total_weight = sum(component.weight for component in recipe.components if not component.routed)
    shares = []
    for component in recipe.components:
        samples = _samples_of(component.name, counts)
        share = Share(
            branch=component.name or MESSAGES,
            samples=samples,
            actual=samples / total_samples,
            intended=None if component.routed else component.weight / total_weight,
            routed=component.routed,
        )
        shares.append(share)
    fallback = Share(FALLBACK, counts.fallbacks, actual=counts.fallbacks / total_samples, intended=None)
    return [*shares, fallback]


def _samples_of(branch: str | None, counts: Counts) -> int:
    if branch is None:  # the recipe is not a blend
        return counts.samples - counts.fallbacks
    return counts.branches.get(branch, 0)


def remarks_in(counts: Counts) -> Iterator[str]:
    """A note for each odd thing that was counted."""
    for words, remark in counts.remarks.items():
        frame = "" if remark.frame is None else f", frame {remark.frame}"
        agreeing = _in_singular(words) if remark.count == 1 else words
        yield f"{remark.count:,} {agreeing} The first is episode {remark.episode}{frame}."


def _in_singular(words: str) -> str:
    """A remark's words, with their subject and their first verb made to follow the number 1."""
    with_one_subject = _SUBJECT.sub(r"\1", words)
    return _VERB.sub(lambda verb: _SINGULAR_VERBS[verb[0]], with_one_subject, count=1)


def notes_on(recipe: Recipe, settings: Settings, counts: Counts) -> Iterator[str]:
    """What a user would want to know before training: annotations that go unused, and samples that look wrong."""
    if not recipe.components:
        yield from unused_annotations(settings, counts)
        yield from unused_rephrasings(settings, counts)
        return
    yield from _literals(recipe)
    yield from unused_recipe(recipe, settings, counts)
    for kind, available in counts.events_available.items():
        used = counts.events_used.get(kind, 0)
        if used < available:
            yield f"{kind}: {used:,} of {available:,} events used. {_way_to_use(recipe, kind, settings)}"
    yield from unused_rephrasings(settings, counts)
    if counts.absolute_coordinates:
        yield (
            f"{counts.absolute_coordinates:,} samples have VQA coordinates above 1, which are written unchanged. "
            "If they are pixels, resizing makes them wrong: build without --size and --max-side. "
            "Fractions and a 0-1000 grid stay right."
        )


def _literals(recipe: Recipe) -> Iterator[str]:
    literals = list(dict.fromkeys(literal for turn in recipe.turns for literal in turn.literals))
    if not literals:
        return
    places = [f"`{literal.text[:_LONGEST_LITERAL_SHOWN]}` at line {literal.line}" for literal in literals]
    if len(places) > _LITERALS_SHOWN:
        places[_LITERALS_SHOWN:] = [f"and {len(places) - _LITERALS_SHOWN:,} more"]
    yield (
        f"The recipe has text that is no placeholder, and goes into the samples as it stands: {', '.join(places)}. "
        "A placeholder is a binding's name, such as ${subtask}, in `content` or directly in one of its blocks. "
        "To show a column's text, read it as a style, with --language subtask=COLUMN for example."
    )


def _way_to_use(recipe: Recipe, kind: str, settings: Settings) -> str:
    """Why events of a kind go unused, and the change to the recipe that would use them."""
    selecting = [component for component in recipe.components if shows_events(component, kind)]
    if not selecting:
        if kind.startswith("vqa on "):
            command = f"`robobake recipe NAME --for DATASET`{with_same_labels(settings)}"
            return f"No binding names this camera. {command} prints a recipe that does."
        return "No binding selects them. Add a turn that shows one, bound with emitted_at."
    for component in selecting:
        if component.name and not component.routed:
            return (
                f"{component.name} is drawn by weight, not by event. Give it `route: vqa` to render it whenever it can."
            )
    if any(component.routed for component in selecting):
        return "The rest share a frame with another routed branch, or lack a row that their turns need."
    return "The rest are in turns that are left out, or that do not show them."
