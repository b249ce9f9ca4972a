"""Rows on standard output: as a table, JSON or CSV."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, islice, repeat
from typing import Any, TypeVar

import pyarrow as pa
from rich.cells import cell_len

from gpulake.base.errors import UsageError
from gpulake.base.text import CONTROL_CODES, printable
from gpulake.tasks.report.tables import Column, Row, blank_where_unmeasured, tabulate

R = TypeVar("R")

_MOST_TABLE_ROWS = 1000
_BATCH_ROWS = 10_000


def print_rows(data: pa.Table | pa.RecordBatchReader, form: str) -> None:
    """A stream is printed as it comes, and is read only as far as it is shown."""
    batches = data.to_reader(_BATCH_ROWS) if isinstance(data, pa.Table) else data
    if form == "json":
        _print_json(batches)
    elif form == "csv":
        _print_csv(batches)
    else:
        _print_table(batches)


def print_answer(
    columns: Sequence[Column[R]], records: Sequence[R], form: str = "table", table: pa.Table | None = None
) -> None:
    """`table` has the records as programs get them, for JSON and CSV."""
    if form == "csv":
        print_rows(blank_where_unmeasured(table, columns, records), form)
    elif form == "json":
        print_rows(table, form)
    elif records:
        print_cells(tabulate(columns, records))


def print_cells(rows: Sequence[Row]) -> None:
    headings = [cell.heading for cell in rows[0].cells]
    columns = [[cell.text for cell in cells] for cells in zip(*(row.cells for row in rows), strict=True)]
    _print_table(pa.table(columns, names=headings).to_reader(), [row.detail for row in rows])


def json_text(value: Any) -> str:
    """Every control code is escaped, so that it reaches a program and not a terminal."""
    text = json.dumps(_plain(value), ensure_ascii=False)
    return CONTROL_CODES.sub(lambda code: f"\\u{ord(code[0]):04x}", text)


def _rows(data: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in data:
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        raise UsageError("The result has a time that Python cannot hold. Cast that column to VARCHAR.") from None


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, pa.MonthDayNano):
        days = "".join(f"{count}{unit}" for count, unit in ((value.months, "M"), (value.days, "D")) if count)
        return f"P{days}T{value.nanoseconds / 1e9:.12g}S"
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _print_json(data: pa.RecordBatchReader) -> None:
    names: list[str] = []
    for name in data.schema.names:  # A join can give two columns one name, and an object cannot.
        while name in names:
            name += "_1"
        names.append(name)
    sys.stdout.write("[")
    for index, row in enumerate(_rows(data)):
        sys.stdout.write((",\n " if index else "") + json_text(dict(zip(names, row, strict=True))))
    sys.stdout.write("]\n")


def _print_csv(data: pa.RecordBatchReader) -> None:
    for row in chain([data.schema.names], _rows(data)):
        sys.stdout.write((",".join(map(_csv_cell, row)) or '""') + "\n")


def _csv_cell(value: Any) -> str:
    """Python's own writer leaves a lone carriage return unquoted, and a reader takes that for the row's end."""
    if isinstance(value, int | float | None):
        return _text(value)
    text = "\r".join(map(printable, _text(value).split("\r")))
    # A spreadsheet would run such text as a formula.
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _is_number(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _print_table(data: pa.RecordBatchReader, remarks: Sequence[str] = ()) -> None:
    """Nothing is cut to fit the terminal: half an id or half a number is worse than a long line."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.0f}" if 1e6 <= abs(value) < 1e18 else f"{value:.6g}"
        return printable(_text(value)).replace("\n", "\\n")

    rows = list(islice(_rows(data), _MOST_TABLE_ROWS + 1))
    lines = [[cell(value) for value in row] for row in (data.schema.names, *rows[:_MOST_TABLE_ROWS])]
    widths = [max(cell_len(line[index]) for line in lines) for index in range(len(data.schema))]
    numeric = [pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in data.schema.types]
    lines.insert(1, ["-" * width for width in widths])
    for line, remark in zip(lines, chain(["", ""], remarks, repeat("")), strict=False):
        padding = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = (pad + text if right else text + pad for text, pad, right in zip(line, padding, numeric, strict=True))
        print("  ".join(cells).rstrip())
        if remark:
            print(
                textwrap.fill(printable(remark), max(sum(widths), 80), initial_indent="    ", subsequent_indent="    ")
            )
    if len(rows) > _MOST_TABLE_ROWS:
        print(f"These are the first {_MOST_TABLE_ROWS:,} rows. Use --format csv or json for all.")
    elif not rows:
        print("No rows.")


def _text(value: Any) -> str:
    plain = _plain(value)
    if plain is None:
        return ""
    return plain if isinstance(plain, str) else json_text(plain)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
