"""Recipes as people type them."""

import json

import pytest
import yaml

from robobake.recipes import RobobakeError, parse_recipe
from tests.support import bound

PLAIN = """\
blend:
  think:
    weight: 0.01
    messages:
      - {role: user, content: "${task} 🤖", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true}
  act:
    weight: 0.5
    messages:
      - {role: user, content: "${subtask}", stream: low_level}
"""
MERGED = """\
blend:
  think:
    weight: 0.01
    messages:
      - &ask {role: user, content: "${task} 🤖", stream: high_level}
      - {<<: *ask, role: assistant, content: &step "${subtask}", target: true}
  act:
    weight: 0.5
    messages:
      - {<<: [{stream: low_level}, *ask], content: *step}
"""
FORMS = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "powershell": PLAIN.encode("utf-16"),
    "anchors and merge keys": MERGED,
    "json": json.dumps(yaml.safe_load(PLAIN)),
    "json with tabs": json.dumps(yaml.safe_load(PLAIN), indent="\t"),
    "nulls": "messages: null\nbindings:\n" + PLAIN.replace("true}", "true, if_present: null}") + "    route: ~\n",
    "weights as text": PLAIN.replace("0.01", "1e-2").replace("0.5", '"0.5"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_spelling_is_the_same_recipe(form):
    recipe = parse_recipe(FORMS[form])
    assert recipe.definition == parse_recipe(PLAIN).definition
    assert [component.weight for component in recipe.components] == [0.01, 0.5]
    assert recipe.components[0].turns[0].content == "${task} 🤖"


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        (PLAIN.replace("target:", "traget:"), 6, "Did you mean 'target'?"),
        (PLAIN.replace("  act:", "  think:"), 7, "'think' is repeated"),
        (PLAIN.replace("${task}", "${tsak}"), 5, "Did you mean 'task'?"),
        (PLAIN.replace("true}", "true, if_present: subtsk}"), 6, "Did you mean 'subtask'?"),
        (PLAIN.replace("low_level", "lowlevel"), 10, "Did you mean 'low_level'?"),
        (PLAIN.replace("low_level", "high_level"), 7, "trains nothing"),
        (PLAIN.replace("true", '"false"'), 6, "true or false"),
        (PLAIN.replace("    weight: 0.5\n", ""), 7, "needs a `weight`"),
        (PLAIN.replace("0.5", "0.5\n    blend: {}"), 9, "do not nest"),
        (PLAIN.replace('"${task} 🤖"', "12"), 5, "quotes"),
        (PLAIN.replace("  act:", "\tact:"), 7, "not valid YAML"),
        *(
            (PLAIN.replace("0.5", weight), 8, "finite")
            for weight in ("0", "-1", ".inf", ".nan", '"inf"', "true", "heavy", "[1]")
        ),
        (bound("activ_at(t, style=plan)"), 2, "Did you mean 'active_at'?"),
        (bound("active_at(t, styel=plan)"), 2, "Did you mean 'style'?"),
        (bound("active_at(t, style=plan, role=asistant)"), 2, "Did you mean 'assistant'?"),
        (bound("active_at(t, style=vqa)"), 2, "needs a persistent style"),
        (bound("nth_prev(t)"), 2, "needs a persistent style"),
        (bound("nth_next(style=plan, offset=0)"), 2, "other than 0"),
        (PLAIN.replace("weight: 0.5", "weight:\xa00.5"), 9, "no-break spaces"),
        ("blend: {}", 1, "at least one"),
        ("", 1, "must be a mapping"),
    ],
)
def test_a_mistake_is_given_with_its_line(text, line, hint):
    with pytest.raises(RobobakeError) as caught:
        parse_recipe(text, "mine.yaml")
    assert str(caught.value).startswith(f"mine.yaml, line {line}: ")
    assert hint in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "#" * 300_000,
        "messages: " + "[" * 100_000,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)),
        f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]",
        "messages: &self [*self]",
    ],
    ids=["size", "depth", "aliases", "merges", "long alias", "cycle"],
)
def test_a_recipe_past_a_limit_is_refused(text):
    with pytest.raises(RobobakeError, match="limit"):
        parse_recipe(text)
