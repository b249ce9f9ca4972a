"""Markdown in which outside text stays text."""

import re
from collections.abc import Sequence

from gpulake.base.text import printable
from gpulake.tasks.report.tables import Row


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", printable(text)).replace("\n", "; ")


def markdown_block(text: str) -> str:
    """Lines as they are, within a fence that none of them can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(longest_run + 1, 3)
    return f"{fence}\n{printable(text)}\n{fence}\n"


def markdown_table(rows: Sequence[Row], detail_heading: str = "why") -> str:
    if not rows:
        return "No rows.\n"
    has_details = any(row.detail for row in rows)
    headings = [cell.heading for cell in rows[0].cells] + [detail_heading] * has_details
    texts = ([cell.text for cell in row.cells] + [row.detail] * has_details for row in rows)
    lines = [headings, ["---"] * len(headings), *(map(markdown_text, line) for line in texts)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
