"""Markdown in which outside text stays text."""

import re
from collections.abc import Mapping, Sequence

from gpulake.base.text import printable


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", printable(text)).replace("\n", "; ")


def markdown_block(text: str) -> str:
    """Lines as they are, within a fence that none of them can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(longest_run + 1, 3)
    return f"{fence}\n{printable(text)}\n{fence}\n"


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    if not rows:
        return "No rows.\n"
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([markdown_text(text) for text in row.values()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
