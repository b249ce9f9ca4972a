"""What the page is made of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gpulake.base.times import HOUR
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.report.html.charts import Chart
from gpulake.tasks.report.tables import Row, Tone, markdown_text, without_blank_columns

SYNTHETIC = frozenset({"synthetic", "synthetic-slurm"})
"""The cluster of made-up data."""

OVERDUE = 26 * HOUR
"""What should land each night is missing after this long."""

_ROWS_BEFORE_FOLD = 12

ItemKind = Literal[
    "regression", "harm", "sick", "stalled", "failed", "missed", "degraded", "missing", "full", "grow", "saving"
]
"""The most urgent first."""


@dataclass(frozen=True)
class Item:
    """Something that needs attention."""

    kind: ItemKind
    text: str
    anchor: str | None = None
    is_synthetic: bool = False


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
    def shown_rows(self) -> list[Row]:
        return without_blank_columns(self.rows)

    @property
    def rows_before_fold(self) -> int:
        """The others are in the page too, behind a button. Only a few rows are not worth one."""
        is_long = len(self.rows) > 1.5 * _ROWS_BEFORE_FOLD
        return _ROWS_BEFORE_FOLD if self.may_fold and is_long else len(self.rows)


@dataclass(frozen=True)
class Note:
    text: str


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


@dataclass(frozen=True, kw_only=True)
class Page:
    lake: str
    time: str
    title: str = "gpulake report"
    lead: Sequence[Section] = ()
    """What comes even before the list of what needs attention."""
    attention: Sequence[Item] = ()
    all_clear: str = ""
    """What stands in place of that list if it is empty."""
    rest: Sequence[Section] = ()
    is_empty: bool = False

    @property
    def sections(self) -> list[Section]:
        return [*self.lead, *self.rest]

    @property
    def has_synthetic_data(self) -> bool:
        in_sections = any(section.synthetic_label for section in self.sections)
        return in_sections or any(item.is_synthetic for item in self.attention)

    def markdown(self) -> str:
        label = "The cluster `synthetic` is made up.\n\n" if self.has_synthetic_data else ""
        answers = [
            f"## {markdown_text(section.title)}\n\n{markdown_text(section.answer)}\n\n"
            for section in self.lead
            if section.answer
        ]
        lines = [f"- **{item.kind}** {markdown_text(item.text)}\n" for item in self.attention]
        return f"{label}{''.join(answers)}## Needs attention\n\n{''.join(lines) or 'Nothing.'}"

    def key_charts(self) -> list[Chart]:
        return [section.charts[0] for section in self.sections if section.charts]


def _synthetic_label(clusters: Collection[str]) -> str:
    if SYNTHETIC.isdisjoint(clusters):
        return ""
    return "synthetic data" if SYNTHETIC.issuperset(clusters) else "partly synthetic data"
