"""A table on the page. Its words are those of the terminal, and its numbers let the browser sort them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["", "good", "warning", "bad"]

_ROWS_BEFORE_FOLD = 12
_LONGEST_UNBROKEN = 24


@dataclass(frozen=True)
class Cell:
    heading: str
    text: str
    """Empty where nothing is known."""
    number: float | None = None
    """What it sorts by, in a base unit. Without one it sorts by its text."""
    tone: Tone = ""

    @property
    def is_long(self) -> bool:
        """Such as a GPU's UUID. It may be broken over lines to make the table fit."""
        return len(self.text) > _LONGEST_UNBROKEN


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    detail: str = ""
    """Sentences, which go below the cells so that they take no column."""
    is_marked: bool = False


@dataclass(frozen=True)
class Column:
    index: int
    heading: str
    is_number: bool


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    """All have the same headings."""
    command: str = ""
    """The one that prints the same figures."""
    anchor: str = ""
    may_fold: bool = True

    @property
    def columns(self) -> list[Column]:
        """Without those that are empty in every row."""
        columns = []
        for index, cells in enumerate(zip(*(row.cells for row in self.rows), strict=True)):
            filled = [cell for cell in cells if cell.text]
            if filled:
                is_number = any(cell.number is not None for cell in filled)
                columns.append(Column(index, filled[0].heading, is_number))
        return columns

    @property
    def rows_before_fold(self) -> int:
        """The others are in the page too, behind a button. Only a few rows are not worth one."""
        is_long = len(self.rows) > 1.5 * _ROWS_BEFORE_FOLD
        return _ROWS_BEFORE_FOLD if self.may_fold and is_long else len(self.rows)


def row_of(
    texts: Mapping[str, str],
    numbers: Mapping[str, float | None],
    detail: str = "",
    tones: Mapping[str, Tone] | None = None,
    without: Collection[str] = (),
) -> Row:
    """From the cells that a command prints, by heading. `detail` is the heading of the one that goes below."""
    tones = tones or {}
    cells = [
        Cell(heading, text, numbers.get(heading), tones.get(heading, ""))
        for heading, text in texts.items()
        if heading != detail and heading not in without
    ]
    return Row(cells, texts.get(detail, ""))
