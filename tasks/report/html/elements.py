"""What the page is made of."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from gpulake.base.times import HOUR
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.report.html.charts import Chart
from gpulake.tasks.report.html.strips import Strip
from gpulake.tasks.report.tables import Row, Tone, without_blank_columns

SYNTHETIC = frozenset({"synthetic", "synthetic-slurm"})
"""The clusters of made-up data."""

OVERDUE = 26 * HOUR
"""What should land each night is missing after this long."""

MOST_ROWS = 200
"""Of a fleet's table. Its command prints the others."""

_ROWS_BEFORE_FOLD = 12

ItemKind = Literal["slower", "harm", "sick", "stalled", "failed", "missed", "degraded", "missing", "full", "grow"]
"""The most urgent first."""


def anchor_of(kind: str, *key: object) -> str:
    """A row's id. It has none of the user's text."""
    return f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"


class Item(NamedTuple):
    """Something that needs attention, in a line."""

    kind: ItemKind
    text: str
    anchor: str
    amount: str = ""
    is_synthetic: bool = False


class Saving(NamedTuple):
    """What one change would save. No two overlap."""

    text: str
    anchor: str
    amount: str
    worth: float
    """It only puts them in order."""
    per_month: float | None
    freed: Mapping[str, float]
    """By resource. A benchmark, which does not run all month, frees nothing."""
    is_synthetic: bool


@dataclass(frozen=True)
class Tile:
    """One figure, in large type."""

    label: str
    value: str
    note: str = ""
    tone: Tone = ""
    anchor: str | None = None


@dataclass(frozen=True)
class Log:
    """How a run ended, and the last lines that it wrote."""

    title: str
    text: str
    tails: Sequence[LogTail]
    anchor: str = ""


@dataclass(frozen=True)
class Code:
    """Lines to copy."""

    title: str
    text: str


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Evidence:
    """What opens below a row."""

    anchor: str = ""
    plots: Sequence[Strip | Chart] = ()
    code: Sequence[Code] = ()

    @property
    def title(self) -> str:
        """Empty if nothing opens."""
        names = ["Evidence", *(code.title.lower() for code in self.code)]
        return ", and ".join(names) if self.plots or self.code else ""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    """All have the same headings."""
    command: str = ""
    """The one that prints the same figures."""
    anchor: str = ""
    evidence: Sequence[Evidence] = ()
    """Of the first rows."""
    left_out: int = 0
    may_fold: bool = True
    is_terse: bool = False
    """Whether a row's sentences open with its evidence."""

    @property
    def shown_rows(self) -> list[Row]:
        return without_blank_columns(self.rows)

    @property
    def rows_before_fold(self) -> int:
        """The others are in the page too, behind a button. Only a few rows are not worth one."""
        is_long = len(self.rows) > 1.5 * _ROWS_BEFORE_FOLD
        return _ROWS_BEFORE_FOLD if self.may_fold and is_long else len(self.rows)


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    anchor: str
    clusters: Collection[str]
    """Where its data comes from."""
    subtitle: str = ""
    answer: str = ""
    """What somebody who reads nothing else should know."""
    tiles: Sequence[Tile] = ()
    parts: Sequence[Note | Table | Log | Sequence[Chart]] = ()
    """In order. A sequence of charts fills rows of the page."""
    items: Sequence[Item] = ()
    savings: Sequence[Saving] = ()
    """These two go to the top of the page, and lead back to its rows."""
    is_in_menu: bool = True

    @property
    def synthetic_label(self) -> str:
        return _synthetic_label(self.clusters)

    def stamped(self, chart: Chart) -> Chart:
        """A chart can be copied out of the page, so it says for itself that it is made up."""
        return replace(chart, stamp=_synthetic_label([chart.cluster] if chart.cluster else self.clusters))

    @property
    def charts(self) -> list[Chart]:
        return [self.stamped(chart) for part in self.parts if isinstance(part, Sequence) for chart in part]


def left_out_of(records: Sequence[object]) -> int:
    return max(len(records) - MOST_ROWS, 0)


def _synthetic_label(clusters: Collection[str]) -> str:
    if SYNTHETIC.isdisjoint(clusters):
        return ""
    return "synthetic data" if SYNTHETIC.issuperset(clusters) else "partly synthetic data"
