"""What the `advise` flow found, for its state's message and its artifact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.text import counted
from gpulake.schemas.records.advice import Advice
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.finding import Checkup
from gpulake.schemas.records.gpu_hours import ClusterHours, Waste
from gpulake.tasks.report.fleet import (
    CAPACITY_COLUMNS,
    describe_checkup,
    describe_cluster,
    describe_finding,
    waste_columns,
)
from gpulake.tasks.report.savings import SAVINGS_COLUMNS, describe_totals
from gpulake.tasks.report.sizing import SIZING_COLUMNS, can_shrink, must_grow
from gpulake.tasks.report.tables import Cell, Row, markdown_text, narrow_markdown, tabulate, written
from gpulake.tasks.report.unmeasured import gaps_of_fleet

_MOST_ROWS = 20
_OF_SIZES = ("workload", "resource", "now", "advised", "saves", "slowdown")
_OF_WASTE = ("workload", "GPUs", "unused h", "stalled h", "busy", "unused cost")
_OF_ROOMS = ("cluster", "pool", "resource", "allocatable", "requested", "pending", "headroom", "runs out")


@dataclass(frozen=True)
class AdviceSummary:
    advice: Advice
    changes: Sequence[Change]
    totals: Sequence[ClusterHours]
    waste: Sequence[Waste]
    """By workload. It is of the past week, as is the checkup."""
    checkup: Checkup

    def in_short(self) -> str:
        return " ".join(self._sentences())

    def markdown(self) -> str:
        sizes = [row for row in self.advice.preferred if must_grow(row) or can_shrink(row)]
        faults, changes = [own for own in self.checkup.findings if own.is_of_hardware], self.changes
        sick = [Row([Cell("node", own.node or own.cluster)], describe_finding(own)) for own in faults]
        parts = [
            _part("Sick GPUs", "health", describe_checkup(self.checkup), sick),
            _part("What to request", "recommend", "", _only(_OF_SIZES, tabulate(SIZING_COLUMNS, sizes[:_MOST_ROWS]))),
            _part(
                "Waste",
                "waste",
                " ".join(map(describe_cluster, self.totals)),
                _only(_OF_WASTE, tabulate(waste_columns(["workload"], self.waste), self.waste[:_MOST_ROWS])),
            ),
            _part("Changes", "savings", describe_totals(changes) * bool(changes), tabulate(SAVINGS_COLUMNS, changes)),
            _part("Room to spare", "capacity", "", _only(_OF_ROOMS, tabulate(CAPACITY_COLUMNS, self.advice.capacity))),
        ]
        return "".join([*(f"- {markdown_text(line)}\n" for line in self._sentences()), *parts])

    def _sentences(self) -> Iterator[str]:
        if faults := [own for own in self.checkup.findings if own.is_of_hardware]:
            nodes = list(dict.fromkeys(own.node or own.gpu_uuid for own in faults))
            more = f" and {len(nodes) - 3:,} more" if len(nodes) > 3 else ""
            yield f"{counted(len({own.gpu_uuid for own in faults}), 'sick GPU')}, on {', '.join(nodes[:3])}{more}."
        elif self.checkup.gpu_count:
            yield f"None of {counted(self.checkup.gpu_count, 'GPU')} is sick."
        if sizes := self.advice.preferred:
            growing, shrinking = sum(map(must_grow, sizes)), sum(map(can_shrink, sizes))
            yield f"Of {counted(len(sizes), 'size')}, {growing:,} must grow and {shrinking:,} can shrink."
        for own in self.totals:
            if own.busy_gpu_hours + own.unused_gpu_hours:
                cost = f", which cost {written(own.unused_cost, 'money')}" if own.unused_cost else ""
                hours = written(own.unused_gpu_hours, "gpu_hours")
                yield f"{own.cluster} left {hours} GPU-hours unused in a week{cost}."
        if harming := sum(change.is_harming for change in self.changes):
            yield f"{counted(harming, 'change')} did harm."
        yield from map(str, gaps_of_fleet(self.totals, self.checkup, self.advice))


def _part(title: str, command: str, words: str, rows: Sequence[Row]) -> str:
    if not (words or rows):
        return ""
    table = narrow_markdown(rows) if rows else ""
    return f"\n## {title}\n\n{markdown_text(words)} `gpulake {command}` has all of it.\n\n{table}"


def _only(headings: Sequence[str], rows: Sequence[Row]) -> list[Row]:
    return [Row([cell for cell in row.cells if cell.heading in headings]) for row in rows]
