"""Figures that the user points out: by a path into any JSON, or by a pattern over any text.

One that is logged many times is a series. Its last value lands too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpulake.base.errors import suggest
from gpulake.base.text import sentence
from gpulake.schemas.config.benchmark import CustomFigure
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.records.training import STEP_SECONDS
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import Parsed, Reader, result
from gpulake.tasks.results.training.logged import Logged, TrainingLog, number_in, step_in, time_in
from gpulake.tasks.results.training.phases import Occasion, column, divide
from gpulake.tasks.results.training.step_figures import statistics_of, with_phases
from gpulake.tasks.results.training.trainer_logs import json_lines

_SHORTEST_SERIES = 3


class _Found(NamedTuple):
    written: Any
    line: int | None = None
    step: int | None = None
    time: float | None = None


def _read_json(document: Document) -> list[Parsed]:
    records = _records_of(document)

    def find(_: str, figure: CustomFigure) -> list[_Found]:
        """A record of another kind is passed over."""
        found, problem = [], None
        for line, record in records:
            try:
                keys = record if isinstance(record, dict) else {}
                found.append(_Found(_follow(record, figure.at), line, step_in(keys), time_in(keys)))
            except UnreadableError as error:
                problem = error
        if problem and not found:
            raise problem
        return found

    return _read_each(document, find)


def _records_of(document: Document) -> Sequence[tuple[int | None, Any]]:
    """Each with its line. JSON Lines may be among other lines, as in a log, and the last may be cut short."""
    lines = list(json_lines(document.printed.text.split("\n")))
    try:
        whole = [(None, record.value) for record in document.records]
    except UnreadableError:
        if len(lines) < 2 and (document.is_json or not lines):
            raise
        return lines
    return lines if len(lines) == len(whole) else whole


def _read_text(document: Document) -> list[Parsed]:
    return _read_each(document, partial(_matches, document))


def _read_each(document: Document, find: Callable[[str, CustomFigure], list[_Found]]) -> list[Parsed]:
    """A figure that is missing does not take the others with it."""
    found, problems = {}, []
    for name, figure in document.figures.items():
        try:
            found[name] = find(name, figure)
        except UnreadableError as error:
            problems.append(error)
    if problems and not found:
        raise problems[0]
    last = [_figure(name, own[-1].written, document.figures[name]) for name, own in found.items()]
    parsed = Parsed(last, shortfall=sentence(f"In {document.path.name}, {problems[0]}") if problems else None)
    series = {name: own for name, own in found.items() if len(own) >= _SHORTEST_SERIES}
    return [_with_series(parsed, series, document) if series else parsed]


def _with_series(parsed: Parsed, series: dict[str, list[_Found]], document: Document) -> Parsed:
    last = {figure.metric: figure for figure in parsed.results if figure.metric in series}
    timed = [name for name in series if last[name].unit == "seconds"]
    own_seconds = (
        STEP_SECONDS if STEP_SECONDS in timed else max(timed, key=lambda name: len(series[name]), default=None)
    )
    leader = own_seconds or max(series, key=lambda name: len(series[name]))
    log = TrainingLog(_steps_of(series, leader, document), document.arrivals(), own_seconds=own_seconds)
    phases = divide(log, Occasion(document.lifetime, document.warmup))
    rows = phases.is_steady if phases.is_steady.any() else np.full(len(log.steps), True)
    results = list(parsed.results)
    for name, figure in last.items():
        values = column(log, name)[rows]
        stats = ("mean", "p50", "p99") if figure.better == "lower" else ("mean", "p50")
        results += statistics_of(values[np.isfinite(values)], replace(figure, flag=None, raw_value=None), stats)
    return replace(with_phases(replace(parsed, results=results), log, phases), window=None)


def _steps_of(series: dict[str, list[_Found]], leader: str, document: Document) -> list[Logged]:
    """One for each value of the `leader`. Another figure's value goes to the step that it is logged with, or after."""
    has_numbers = all(own.step is not None for own in series[leader])
    leading = (
        list({own.step: own for own in reversed(series[leader])}.values())[::-1] if has_numbers else series[leader]
    )
    leading.sort(key=lambda own: own.line or 0)
    lines = [own.line or 0 for own in leading]
    figures: dict[int, dict[str, float]] = defaultdict(dict)
    for name, found in (series | {leader: leading}).items():
        is_in_step = len(found) == len(leading)
        places = (
            range(len(found)) if is_in_step else np.searchsorted(lines, [own.line or 0 for own in found], "right") - 1
        )
        for place, own in zip(places, found, strict=True):
            value = _figure(name, own.written, document.figures[name]).value
            figures[max(int(place), 0)].setdefault(name, np.nan if value is None else value)
    return [
        Logged(own.step if has_numbers and own.step is not None else place + 1, figures[place], own.time, own.line)
        for place, own in enumerate(leading)
    ]


def _matches(document: Document, name: str, figure: CustomFigure) -> list[_Found]:
    """A pattern may rely on a launcher's prefix, or be upset by one."""
    found: list[_Found] = []
    for text in (document.text, document.printed.text):
        line, reached, matches = 0, 0, []
        for match in re.finditer(figure.at, text, re.MULTILINE):
            line, reached = line + text.count("\n", reached, match.start()), match.start()
            matches.append(_Found(match[1] or "", line))
        found = matches or found
        if found and number_in(found[-1].written) is not None:
            break
    if not found:
        raise UnreadableError(f'nothing matches the pattern of "{name}"')
    return found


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
    unit, number = figure.unit, number_in(value) if isinstance(value, str) else None
    if number is not None and value.strip().endswith("%"):
        unit = "ratio"
    read = result(name, value if number is None else number, unit)
    return replace(read, better=figure.better or read.better)


JSON = Reader(_read_json, files_are_cases=True)
REGEX = Reader(_read_text, files_are_cases=True)
