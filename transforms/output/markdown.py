"""Putting users' text into Markdown so that it stays text."""

import html
import re

_MARKDOWN_SYMBOL = r"([\\`*_\[\]|!~$:@])"
_SHORTEST_FENCE = 3


def escaped(text: str) -> str:
    """One line, kept from being read as Markdown or HTML."""
    one_line = " ".join(text.split())
    without_html = html.escape(one_line, quote=False)
    return re.sub(_MARKDOWN_SYMBOL, r"\\\1", without_html)


def code_block(language: str, code: str) -> str:
    """The fence is longer than any run of backticks in the code, which therefore cannot close it."""
    longest_run = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"
