"""Rows that end."""

import pytest

from robobake.recipes import Renderer, parse_recipe
from robobake.schemas.errors import EpisodeError
from robobake.schemas.language import Row
from tests.support import bound

# At times 0 to 7: nothing, a, b, a gap of two, c, and nothing.
SPANS = tuple(
    Row("assistant", text, "subtask", start, end=end) for text, start, end in [("a", 1, 2), ("b", 2, 3), ("c", 5, 6)]
)


def shown(expression, rows, times):
    renderer = Renderer(parse_recipe(bound(expression)))
    return "".join(renderer.render(0, time, "task", rows, ()).messages[0]["content"] or "-" for time in times)


@pytest.mark.parametrize(
    ("expression", "texts"),
    [
        ("active_at(t, style=subtask)", "-ab--c--"),
        ("nth_prev(style=subtask)", "--abbbcc"),
        ("nth_prev(style=subtask, offset=2)", "---aaabb"),
        ("nth_next(style=subtask)", "abccc---"),
        ("nth_next(style=subtask, offset=2)", "bc------"),
        ("nth_next(style=subtask, offset=-1)", "--abbbcc"),
        ("emitted_at(t, style=subtask)", "-ab--c--"),
    ],
)
def test_a_gap_lies_between_the_span_that_has_ended_and_the_one_to_come(expression, texts):
    assert shown(expression, SPANS, range(8)) == texts


def test_spans_within_the_tolerance_of_each_other_are_not_ambiguous_as_stored_rows_are():
    spans = (Row("assistant", "a", "subtask", 1.0, end=1.05), Row("assistant", "b", "subtask", 1.05, end=2.0))
    assert shown("emitted_at(t, style=subtask)", spans, [0.92, 1.0, 1.12, 1.2]) == "abb-"
    stored = (Row("assistant", "a", "subtask", 1.0), Row("assistant", "b", "subtask", 1.05))
    with pytest.raises(EpisodeError, match="ambiguous"):
        shown("emitted_at(t, style=subtask)", stored, [1.0])
