"""Notes on targets and prompts that come out empty, each with its cause and its first frame."""

from collections.abc import Mapping, Sequence

from robobake.recipes import Rendering
from robobake.recipes.conversation import Blank
from robobake.schemas.findings import Counts


def remark_on_blanks(
    counts: Counts, episode: int, frames: Sequence[int], renderings: Sequence[Rendering], uses: Mapping[Rendering, int]
) -> None:
    """`frames` and `renderings` have an entry for each sample, and `uses` says how many share each rendering."""
    first_frames = dict(zip(reversed(renderings), reversed(frames)))
    for rendering, samples in uses.items():
        for words in dict.fromkeys(map(_words, rendering.blanks)):  # two turns may stand on one line
            counts.remark(words, episode, first_frames[rendering], samples)


def _words(blank: Blank) -> str:
    turn = blank.turn
    state = "empty" if blank.is_empty else "incomplete"
    purpose = "target" if turn.target else "prompt"
    opening = f"samples have an {state} {purpose}: the {turn.role} turn at line {turn.line} of the recipe"
    if blank.binding is None:
        return f"{opening}. Give that turn some text."
    if blank.row is None:
        return f"{opening}. Give that turn `if_present: {blank.binding}`."
    if blank.binding == "task" and blank.row.style is None:
        return f"{opening} shows a task that is blank. Fill it in, or leave those episodes out with --episodes."
    rows = f"{blank.row.style or blank.binding} rows"
    if blank.row.origin:
        rows += f" from {blank.row.origin}"
    if blank.binding not in turn.placeholders:
        return f"{opening} shows {rows} that have no tool calls. Add tool_name= to the binding {blank.binding!r}."
    return f"{opening} shows {rows} whose content is empty. Fill them in, or remove them."
