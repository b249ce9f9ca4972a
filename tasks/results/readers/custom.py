"""Figures that the user points out: by a path into any JSON, or by a pattern over any text."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gpulake.base.errors import suggest
from gpulake.base.text import sentence
from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.schemas.records.measurements import Result
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, result


def _read_json(document: Document) -> list[Parsed]:
    """Of JSON Lines, the last line counts."""
    last = document.records[-1].value
    return _read_each(document, lambda name, figure: _figure(name, _follow(last, figure.at), figure))


def _read_text(document: Document) -> list[Parsed]:
    return _read_each(document, partial(_last_match, document))


def _read_each(document: Document, read: Callable[[str, CustomFigure], Result]) -> list[Parsed]:
    """A figure that is missing does not take the others with it."""
    results, problems = [], []
    for name, figure in document.figures.items():
        try:
            results.append(read(name, figure))
        except UnreadableError as error:
            problems.append(error)
    if problems and not results:
        raise problems[0]
    shortfall = sentence(f"In {document.path.name}, {problems[0]}") if problems else None
    return [Parsed(results, shortfall=shortfall)]


def _last_match(document: Document, name: str, figure: CustomFigure) -> Result:
    """Progress lines come before the final figure. A pattern may rely on a launcher's prefix, or be upset by one."""
    read = None
    for text in (document.text, document.printed.text):
        if matches := re.findall(figure.at, text, re.MULTILINE):
            read = _figure(name, matches[-1], figure)
            if read.flag != "not_a_number":
                break
    if read is None:
        raise UnreadableError(f'nothing matches the pattern of "{name}"')
    return read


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
    read = result(name, value, figure.unit)
    return replace(read, better=figure.better or read.better)


JSON = Reader(_read_json, files_are_cases=True)
REGEX = Reader(_read_text, files_are_cases=True)
