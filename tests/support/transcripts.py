"""The `console` blocks of a page: its commands, and the output that it shows for each."""

import re
from dataclasses import dataclass, field

import pytest

ANYTHING = "…"
"""As a line, any lines. At the end of one, the rest of it."""

_VARYING = re.compile(r"\d{8}T\d{6}-[0-9a-f]{8}|\d{4}-\d\d-\d\d(?: \d\d:\d\d)?")
_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)


def blocks(language, path):
    return re.findall(rf"^```{language}\n(.*?)^```", path.read_text(), re.MULTILINE | re.DOTALL)


def steps_of(path):
    steps = []
    for line in "".join(blocks("console", path)).splitlines():
        if line.startswith("$ "):
            steps.append(Step(line.removeprefix("$ ")))
        else:
            steps[-1].shown.append(line)
    return steps


def check_output(step, printed, tolerance=0):
    """Run ids, dates and the widths of columns may differ, and numbers by `tolerance`."""
    if step.shown:
        is_alike = _match(_meaningful(step.shown), _meaningful(printed.splitlines()), tolerance)
        assert is_alike, f"`{step.command}` printed:\n{printed}"


def _meaningful(lines):
    return [" ".join(_VARYING.sub("WHEN", line).split()) for line in lines if line.strip("- ")]


def _match(shown, printed, tolerance):
    if not shown:
        return not printed
    if shown[0] == ANYTHING:
        return any(_match(shown[1:], printed[skipped:], tolerance) for skipped in range(len(printed) + 1))
    return bool(printed) and _is_alike(shown[0], printed[0], tolerance) and _match(shown[1:], printed[1:], tolerance)


def _is_alike(shown, printed, tolerance):
    words, numbers = _NUMBER.sub("#", shown.removesuffix(ANYTHING)), _numbers(shown)
    printed_words = _NUMBER.sub("#", printed)
    has_words = printed_words.startswith(words.rstrip()) if shown.endswith(ANYTHING) else printed_words == words
    return has_words and _numbers(printed)[: len(numbers)] == pytest.approx(numbers, rel=tolerance)


def _numbers(line):
    return [float(number.replace(",", "")) for number in _NUMBER.findall(line)]
