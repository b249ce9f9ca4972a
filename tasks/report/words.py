"""Outside text, made fit to show."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_TAIL_BYTES, _TAIL_LINES = 4000, 8


def describe_parameters(params: Mapping[str, Any], repeat_index: int = 0) -> str:
    words = [f"{name}={value}" for name, value in params.items()]
    return " ".join([*words, f"(repeat {repeat_index + 1})"] if repeat_index else words)


def printable(text: str) -> str:
    """Without the control codes with which outside text could take over a terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", printable(text)).replace("\n", "; ")


def log_tail(path: Path) -> tuple[str, list[str]]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return path.name, file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    if not rows:
        return "No rows.\n"
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([markdown_text(text) for text in row.values()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
