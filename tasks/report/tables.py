"""An answer's columns, declared once. The terminal, Markdown, CSV and the page all draw what they give."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

import pyarrow as pa

from gpulake.base.text import printable, quantity
from gpulake.base.times import format_minute, format_time, slurm_time, to_datetime

R = TypeVar("R")

Tone = Literal["", "good", "warning", "bad"]
Priority = Literal["main", "if_it_varies", "unless_zero", "below"]
"""A column that is blank throughout is never shown. One `below` has sentences, which go under the row's cells."""

_FORMATS: dict[str | None, Callable[[float], str]] = {
    "gpu_hours": lambda hours: f"{hours:,.0f}" if abs(hours) >= 100 else f"{hours:.2f}",
    "money": "{:,.2f}".format,
    "share": "{:.0%}".format,
    "whole": "{:.0f}".format,
    "length": slurm_time,
    "second": lambda at: format_time(int(at)),
    "minute": lambda at: format_minute(int(at)),
    "day": lambda at: f"{to_datetime(int(at)):%Y-%m-%d}",
}
_TIMES = ("second", "minute", "day")
_LEAST_SHOWN = 0.005
_MOST_IN_PANE = 20
_PANE_WIDTH, _PADDING = 72, 3  # in characters


def written(value: float, unit: str | None) -> str:
    """`unit` is a base unit, or a way to write a number."""
    return _FORMATS[unit](value) if unit in _FORMATS else quantity(value, unit)


class Cell(NamedTuple):
    heading: str
    text: str
    """Empty where nothing is known."""
    number: float | None = None
    """What the page sorts it by, in a base unit. Without one it sorts by its text."""
    tone: Tone = ""


class Row(NamedTuple):
    cells: Sequence[Cell]
    detail: str = ""
    is_marked: bool = False


@dataclass(frozen=True)
class Column(Generic[R]):
    heading: str
    value: str | Callable[[R], str | float | None]
    """A field of the record, or a function of it. None is blank."""
    unit: str | Callable[[R], str | None] | None = None
    priority: Priority = "main"
    words: Callable[[R], str] | None = None
    """In place of the value, which then only sorts the rows."""
    is_measured: Callable[[R], bool] = lambda _: True
    """Where it is not, the cell is blank, whatever the record has."""
    tone: Callable[[R], Tone] = lambda _: ""

    def value_of(self, record: R) -> str | float | None:
        if not self.is_measured(record):
            return None
        return getattr(record, self.value) if isinstance(self.value, str) else self.value(record)

    def cell_of(self, record: R) -> Cell:
        value, unit = self.value_of(record), self.unit(record) if callable(self.unit) else self.unit
        if isinstance(value, str | None):
            text, number = value or "", None
        else:
            text, number = written(value, unit), None if unit in _TIMES else value
        return Cell(self.heading, self.words(record) if self.words else text, number, self.tone(record))


def tabulate(columns: Iterable[Column[R]], records: Sequence[R]) -> list[Row]:
    shown, details = [], []
    for column in columns:
        cells = [column.cell_of(record) for record in records]
        if column.priority == "below":
            details.append(cells)
        elif _is_worth_showing(column.priority, cells):
            shown.append(cells)
    return [
        Row([cells[place] for cells in shown], " ".join(cells[place].text for cells in details).strip())
        for place in range(len(records))
    ]


def without_blank_columns(rows: Sequence[Row]) -> list[Row]:
    """For some of an answer's rows, or rows that were made by hand."""
    filled = sorted({place for row in rows for place, cell in enumerate(row.cells) if cell.text})
    return [row._replace(cells=[row.cells[place] for place in filled]) for row in rows]


def blank_where_unmeasured(table: pa.Table, columns: Iterable[Column[R]], records: Sequence[R]) -> pa.Table:
    """For CSV, which has every field of the records under its own name."""
    for column in columns:
        if column.value in table.column_names and not all(map(column.is_measured, records)):
            field = table.schema.field(column.value).with_nullable(True)
            values = pa.array(map(column.value_of, records), field.type)
            table = table.set_column(table.column_names.index(column.value), field, values)
    return table


def _is_worth_showing(priority: Priority, cells: Sequence[Cell]) -> bool:
    if priority == "if_it_varies":
        return len({cell.text for cell in cells}) > 1
    if priority == "unless_zero":
        return any(abs(cell.number or 0) >= _LEAST_SHOWN for cell in cells)
    return any(cell.text for cell in cells)


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", printable(text)).replace("\n", "; ")


def markdown_block(text: str) -> str:
    """Lines as they are, within a fence that none of them can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(longest_run + 1, 3)
    return f"{fence}\n{printable(text)}\n{fence}\n"


def markdown_table(rows: Sequence[Row]) -> str:
    if not rows:
        return "No rows.\n"
    has_details = any(row.detail for row in rows)
    headings = [cell.heading for cell in rows[0].cells] + ["why"] * has_details
    texts = ([cell.text for cell in row.cells] + [row.detail] * has_details for row in rows)
    lines = [headings, ["---"] * len(headings), *(map(markdown_text, line) for line in texts)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def narrow_markdown(rows: Sequence[Row]) -> str:
    """For Prefect's pane, where a table's cells never wrap. Rows that would not fit are a list."""
    shown, more = without_blank_columns(rows[:_MOST_IN_PANE]), len(rows) - _MOST_IN_PANE
    rest = f"\nAnd {more:,} more.\n" if more > 0 else ""
    columns = zip(*(row.cells for row in shown), strict=True)
    width = sum(max(len(cells[0].heading), *(len(cell.text) for cell in cells)) + _PADDING for cells in columns)
    if width <= _PANE_WIDTH and not any(row.detail for row in shown):
        return markdown_table(shown) + rest
    return "".join(map(_as_list_item, shown)) + rest


def _as_list_item(row: Row) -> str:
    first, *others = sorted(row.cells, key=lambda cell: cell.heading == "cluster")
    figures = " · ".join(f"{cell.heading.strip()} {cell.text}" for cell in others if cell.text)
    detail = f"  \n  {markdown_text(row.detail)}" if row.detail else ""
    return f"- **{markdown_text(first.text or first.heading)}** {markdown_text(figures)}{detail}\n"
