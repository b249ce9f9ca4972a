"""History as CSV: `benchmark,time,metric,value`, with `unit`, `better`, `stat`, `case_name` and parameters."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta, timezone

from gpulake.base.logging import log
from gpulake.base.text import compact_json
from gpulake.schemas.fields import canonical, check_name, typed
from gpulake.schemas.records.measurements import Better, Result
from gpulake.tasks.results.cells import CellError, decimal_mark, grouped_numbers, parse_number, parse_times
from gpulake.tasks.results.document import Document, UnreadableError
from gpulake.tasks.results.parsed import result

_REQUIRED = ("benchmark", "time", "metric", "value")
_OPTIONAL = ("unit", "better", "stat", "case_name")
_OTHER_NAMES = {"timestamp": "time", "date": "time", "datetime": "time", "units": "unit"}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_END = "\x03"  # A line after the last, which only an unclosed quote reaches.
_LIKE_A_ROW = re.compile(rf"(^|[{_DELIMITERS}]) ?\d")
_BLANKS = {
    "",
    "-",
    "\u2013",
    "\u2014",
    "na",
    "n/a",
    "#n/a",
    "null",
    "none",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
}
_DIRECTIONS: dict[str, Better | None] = {"higher": "higher", "lower": "lower", "": None}

Row = dict[str, str]


@dataclass
class ImportedRun:
    benchmark: str
    at: int
    params: dict[str, bool | int | float | str]
    params_as_first_read: dict[str, bool | int | float | str]
    """Without regard to thousands marks. They are part of the run's id, which can never change."""
    is_local_time: bool = field(compare=False)
    results: dict[tuple[str, str, str], Result] = field(default_factory=dict)


def is_history(document: Document) -> bool:
    return document.path.suffix.lower() in (".csv", ".tsv") or _find_header(document.text) is not None


def read_history(document: Document, name: str | None, dates: str | None, decimal: str | None) -> list[ImportedRun]:
    """A run for each benchmark, time and set of parameters. `name` stands in for the `benchmark` column."""
    try:
        delimiter, rows = _read_rows(document.text, needs_name=name is None)
        times = parse_times({line: row["time"] for line, row in rows.items()}, document.zone or UTC, dates)
        mark = decimal_mark({line: row["value"] for line, row in rows.items()}, delimiter, decimal)
        local_lines = _lines_with_local_time(rows, times, dates)
        columns = [key for key in next(iter(rows.values()), ()) if key not in _REQUIRED + _OPTIONAL]
        grouped = {key: grouped_numbers({row[key] for row in rows.values()}, mark) for key in columns}
        _check_spellings(rows, [*([] if name else ["benchmark"]), "metric", "stat", "case_name", *columns])
        runs: dict[tuple[str, int, str], ImportedRun] = {}
        for line, row in rows.items():
            try:
                benchmark = check_name(name or row["benchmark"])
            except ValueError as error:
                raise CellError(line, str(error)) from None
            plain = {key: _parameter(row[key], mark) for key in columns if row[key]}
            params = {key: grouped[key].get(row[key], value) for key, value in plain.items()}
            blank = ImportedRun(benchmark, times[line], params, plain, is_local_time=line in local_lines)
            run = runs.setdefault((benchmark, times[line], compact_json(params)), blank)
            figure = _result(line, row, mark)
            if run.results.setdefault((figure.case_name, figure.metric, figure.stat), figure) != figure:
                raise CellError(
                    line,
                    f"this run has another value for {figure.metric} already. "
                    "Keep one, or add a column that tells them apart.",
                )
    except CellError as error:
        raise UnreadableError(f"{document.path}, {error}") from None
    if not runs:
        raise UnreadableError(f"{document.path} has a header and no rows. There is nothing to import.")
    return list(runs.values())


def _check_spellings(rows: dict[int, Row], columns: Sequence[str]) -> None:
    """A name that differs from another only in its capitals would start a history of its own."""
    for column in columns:
        first: dict[str, tuple[int, str]] = {}
        for line, row in rows.items():
            text = row.get(column, "")
            first_line, spelling = first.setdefault(text.casefold(), (line, text))
            if spelling != text and (
                column in _REQUIRED + _OPTIONAL or _parameter(text, ".") != _parameter(spelling, ".")
            ):
                raise CellError(
                    line, f'its {column} is "{text}", and line {first_line} has "{spelling}". Spell them alike.'
                )


def _lines_with_local_time(rows: dict[int, Row], times: dict[int, int], dates: str | None) -> set[int]:
    """Those whose time would be another in another zone."""
    elsewhere = parse_times({line: row["time"] for line, row in rows.items()}, timezone(timedelta(minutes=1)), dates)
    return {line for line, at in times.items() if at != elsewhere[line]}


def _column(title: str) -> str:
    return re.sub(r"\W+", "_", title.strip().lower()).strip("_")


def _find_header(text: str) -> tuple[int, str] | None:
    """The header's line and delimiter. Titles may stand above it."""
    for index, line in enumerate(text[:100_000].split("\n")[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            if {"metric", "value"} <= {_column(cell) for cell in line.split(delimiter)}:
                return index, delimiter
    return None


def _read_rows(text: str, needs_name: bool) -> tuple[str, dict[int, Row]]:
    header = _find_header(text)
    if not header:
        raise CellError(1, f"there is no header with the columns {', '.join(_REQUIRED)}. Add one.")
    skipped, delimiter = header
    lines = _cells(text.split("\n", skipped)[-1], delimiter, skipped)
    line, titles = next(lines)
    names = [_column(title) for title in titles]
    names = [_OTHER_NAMES[name] if _OTHER_NAMES.get(name, name) not in names else name for name in names]
    if missing := [name for name in _REQUIRED if name not in names and (needs_name or name != "benchmark")]:
        raise CellError(
            line,
            f"the header has no column {missing[0]}. Add it{', or give --name' if missing[0] == 'benchmark' else ''}.",
        )
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise CellError(line, f"the header has the column {twice[0]} twice. Keep one.")
    rows = {}
    for line, cells in lines:
        if not any(cells) or [_column(cell) for cell in cells] == [_column(title) for title in titles]:
            continue
        if any(cells[len(names) :]):
            raise CellError(
                line,
                f"it has more cells than the header. Put quotes around any cell that has a {delimiter!r} in it.",
            )
        # A column without a title is a spreadsheet's row numbers, or its margin.
        row = dict.fromkeys(filter(None, names), "") | {
            name: cell for name, cell in zip(names, cells, strict=False) if name
        }
        if not row["time"] and not row["metric"]:
            log.warning(f"Line {line} has neither a time nor a metric, and is left out: {' '.join(cells).strip()[:60]}")
        elif not row["time"] or not row["metric"] or len(cells) <= names.index("value"):
            raise CellError(
                line, f"its {next(name for name in _REQUIRED[1:] if not row[name])} is missing. Fill it in."
            )
        else:
            rows[line] = row
    return delimiter, rows


def _cells(text: str, delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    while True:
        line = skipped + reader.line_num + 1
        unclosed = CellError(line, "it opens a quote that is not closed, and would swallow the rows below. Close it.")
        try:
            cells = next(reader)
        except csv.Error:  # A cell has grown beyond all reason.
            raise unclosed from None
        if cells == [_END]:
            return
        if any(_has_swallowed_rows(cell, delimiter) for cell in cells):
            raise unclosed
        # Spreadsheets protect text from being read as a number by writing ="text".
        yield line, [re.sub(r'^="(.*)"$', r"\1", cell.replace("\xa0", " ").strip()) for cell in cells]


def _has_swallowed_rows(cell: str, delimiter: str) -> bool:
    """A remark may run over several lines, but not to the file's end, nor over lines that look like rows."""
    further_lines = cell.split("\n")[1:]
    return any(line == _END or (_LIKE_A_ROW.search(line) and line.count(delimiter) >= 3) for line in further_lines)


def _result(line: int, row: Row, mark: str) -> Result:
    text, unit = row["value"], row.get("unit")
    value = parse_number(text, mark)
    if value is None and text.lower() not in _BLANKS:
        raise CellError(
            line,
            f'"{text}" is not a number with the decimal mark "{mark}". A unit belongs in the column `unit`.',
        )
    direction = row.get("better", "").lower().removesuffix(" is better")
    if direction not in _DIRECTIONS:
        raise CellError(line, f'better is "{row["better"]}". Write higher or lower, or leave it empty.')
    figure = result(
        row["metric"],
        value,
        "%" if text.endswith("%") else unit,
        row.get("stat") or "value",
        row.get("case_name", ""),
    )
    return replace(figure, better=_DIRECTIONS[direction] or figure.better)


def _parameter(text: str, mark: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_decimal = mark == "," and re.fullmatch(r"-?\d+,\d+", text)
    value: bool | int | float | str = canonical(typed(text.replace(",", ".") if is_decimal else text))
    return value
