"""Figures that the user points out: by a path into any JSON, or by a pattern over any text."""

import re
from dataclasses import replace
from typing import Any

from gpulake.base.errors import suggest
from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document, Parsed, Reader, UnreadableError, result


def _read_json(document: Document) -> Parsed:
    """Of JSON Lines, the last line counts."""
    return Parsed(
        [_figure(name, _follow(document.records[-1], figure.at), figure) for name, figure in document.figures.items()]
    )


def _read_text(document: Document) -> Parsed:
    """The last match counts, since progress lines come before the final figure."""
    results = []
    for name, figure in document.figures.items():
        matches = re.findall(figure.at, document.text, re.MULTILINE)
        if not matches:
            raise UnreadableError(f'nothing in it matches the pattern of "{name}"')
        results.append(_figure(name, matches[-1], figure))
    return Parsed(results)


def _follow(value: Any, path: str) -> Any:
    rest = re.sub(r"\[(-?\d+)\]", r".\1", path.removeprefix("$")).lstrip(".")
    while rest:
        step = rest.partition(".")[0]
        if isinstance(value, dict):
            # A key may have dots of its own, as p99.9 does.
            key = max((key for key in value if f"{rest}.".startswith(f"{key}.")), key=len, default=None)
            if key is None:
                raise UnreadableError(
                    f'the path {path} finds no "{step}". {suggest(step, list(value)[:30]).rstrip(".")}'
                )
            value, step = value[key], key
        elif isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            raise UnreadableError(f'the path {path} finds no "{step}"')
        rest = rest[len(step) + 1 :]
    return value


def _figure(name: str, value: Any, figure: CustomFigure) -> Result:
    found = result(name, value, figure.unit)
    return replace(found, better=figure.better or found.better)


JSON = Reader(_read_json)
REGEX = Reader(_read_text)
