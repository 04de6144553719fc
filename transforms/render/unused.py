"""Notes on a whole recipe that goes unused, and on annotations for which there is no recipe."""

from collections.abc import Iterator

from robobake.recipes import Recipe, load_recipe
from robobake.recipes.recipe import Component, Turn
from robobake.schemas.findings import Counts
from robobake.schemas.settings import Settings
from robobake.transforms.render.fit import can_find, can_render, possible_turns, shows_events, vqa_cameras

_FULLEST_RECIPE = "subtask_mem_vqa_speech"
_FROM_THE_SIMPLEST = ("subtask", "subtask_mem", _FULLEST_RECIPE)
_REPHRASINGS = "task_aug"
_NO_ANNOTATIONS = Counts()


def unused_annotations(settings: Settings, counts: Counts) -> Iterator[str]:
    """For a build without a recipe: what the dataset has, and the command that would use it."""
    amounts = {style: rows for style, rows in counts.persistent_rows.items() if style != _REPHRASINGS}
    amounts |= counts.events_available
    usable = _shown_by(load_recipe(_FULLEST_RECIPE), counts) | {f"vqa on {camera}" for camera in vqa_cameras(counts)}
    bundled = [f"{kind} ({amount:,})" for kind, amount in amounts.items() if kind in usable]
    others = [f"{kind} ({amount:,})" for kind, amount in amounts.items() if kind not in usable]
    if bundled:
        way = _way_to_use(usable, settings, counts)
        yield f"Without --recipe, these annotations go unused: {', '.join(bundled)}. {way}"
    if others:
        yield (
            f"No bundled recipe shows these annotations, which go unused: {', '.join(others)}. "
            "Print one with `robobake recipe subtask`, and add a turn for them."
        )


def unused_rephrasings(settings: Settings, counts: Counts) -> Iterator[str]:
    """The task fallback never shows a rephrasing, so the option alone may not be enough."""
    if not counts.rephrasings_available:
        return
    opening = f"task rephrasings: {counts.rephrasings_used:,} of {counts.rephrasings_available:,} used."
    if not counts.matched_frames:
        yield (
            f"{opening} They need --rephrase-tasks, and a recipe that shows ${{task}}: "
            "`--recipe subtask_joint --rephrase-tasks` works even without subtasks."
        )
    elif not settings.rephrase_tasks:
        yield f"{opening} Add --rephrase-tasks to rotate through them."


def unused_recipe(recipe: Recipe, settings: Settings, counts: Counts) -> Iterator[str]:
    """Why frames without annotations get the task fallback, and whether an option would change that."""
    waiting = [component for component in recipe.components if _adds_to_the_task(component)]
    if waiting and counts.unannotated_frames and not settings.render_unannotated:
        if counts.annotated_frames:
            opening = f"The recipe goes unused on the {counts.unannotated_frames:,} frames that have no annotations."
        else:
            opening = "The dataset has no language annotations, so the recipe goes unused."
        yield f"{opening} Add --render-unannotated to run it on every frame.{_warning_of_blanks(recipe)}"
    elif not counts.annotated_frames and not counts.matched_frames:
        yield "The dataset has no language annotations, so every sample is the task fallback."


def with_same_labels(settings: Settings) -> str:
    """The words that keep a suggested `recipe --for` from missing the labels that options bring in."""
    return " with the same --annotations and --language" if settings.annotations or settings.language else ""


def _shown_by(recipe: Recipe, counts: Counts) -> set[str]:
    """The dataset's persistent styles and kinds of event that a recipe can show."""
    shown: set[str] = set()
    for component in recipe.components:
        if can_render(component, counts):
            styles = {binding.style for binding in component.bindings.values()}
            shown.update(style for style in counts.persistent_rows if style in styles)
            shown.update(kind for kind in counts.events_available if shows_events(component, kind))
    return shown


def _way_to_use(usable: set[str], settings: Settings, counts: Counts) -> str:
    """A bundled recipe that shows them all and has no idle branch, or else one that is fitted to the dataset."""
    for name in _FROM_THE_SIMPLEST:
        recipe = load_recipe(name)
        has_no_idle_branch = all(can_render(component, counts) for component in recipe.components)
        if has_no_idle_branch and _shown_by(recipe, counts) == usable:
            return f"To use them, give `--recipe {name}` to `build`, or to `update` for a finished build."
    return (
        f"To use them, run `robobake recipe --for DATASET > mine.yaml`{with_same_labels(settings)}, "
        "and give `--recipe mine.yaml` to `build`, or to `update` for a finished build."
    )


def _adds_to_the_task(component: Component) -> bool:
    """Whether it would give a frame without annotations anything other than the task fallback."""
    if not can_render(component, _NO_ANNOTATIONS):
        return False
    first, *others = possible_turns(component, _NO_ANNOTATIONS)
    return bool(others) or first.target or (first.role, first.content) != ("user", "${task}")


def _warning_of_blanks(recipe: Recipe) -> str:
    lines = [str(turn.line) for component in recipe.components for turn in _turns_left_blank(component)]
    if not lines:
        return ""
    return f" First give an `if_present` to each turn that needs annotations, at line {' and '.join(lines)}."


def _turns_left_blank(component: Component) -> Iterator[Turn]:
    """Those that would stay in the conversation of a frame without annotations, with nothing to fill them."""
    if not can_render(component, _NO_ANNOTATIONS):
        return
    for turn in possible_turns(component, _NO_ANNOTATIONS):
        if not all(can_find(component, name, _NO_ANNOTATIONS) for name in turn.shown_bindings):
            yield turn
