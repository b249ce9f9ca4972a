"""The short account of one run, for the terminal and for Prefect."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from gpulake.base.quantities import counted, quantity
from gpulake.base.text import printable
from gpulake.schemas.tables import RESULTS, SOURCES
from gpulake.schemas.tables.columns import Table
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.report.markdown import markdown_text
from gpulake.tasks.report.terminal.progress import bars_hidden

_HEADLINE_STATS = ("value", "mean", "p50", "p99")
_MOST_TOOL_LINES = 10


@dataclass(frozen=True)
class RunSummary:
    benchmark: str
    run: Mapping[str, Any]
    tables: Mapping[Table, pa.Table]
    in_full: bool = False

    def print(self, log_tails: Sequence[tuple[str, list[str]]] = ()) -> None:
        is_good = self.run["status"] == "succeeded"
        colour = "red" if not is_good else "yellow" if self.run["quality"] == "degraded" else "green"
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="dim", overflow="fold")
        grid.add_column(overflow="fold")
        tails = [(name, "\n".join(lines)) for name, lines in log_tails if lines]
        for label, text in (*self._lines(), *tails):
            grid.add_row(Text(printable(label)), Text(printable(text), "yellow" if label == "note" else ""))
        console = Console(highlight=False)
        console.width = console.width if console.is_terminal else 400
        with console.capture() as captured:
            console.print(Text(printable(self._title()), f"bold {colour}"), soft_wrap=True)
            console.print(Padding(grid, (0, 0, 0, 2), expand=False))
        with bars_hidden():
            print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n", flush=True)

    def markdown(self) -> str:
        rows = "".join(f"| {markdown_text(label)} | {markdown_text(text)} |\n" for label, text in self._lines())
        return f"## {markdown_text(self._title())}\n\n| | |\n|---|---|\n{rows}"

    def _title(self) -> str:
        run = self.run
        name = f"{self.benchmark} {describe_parameters(json.loads(run['params']), run['repeat_index'])}".strip()
        return f"{name}: {run['status'].replace('_', ' ')}{', degraded' if run['quality'] == 'degraded' else ''}"

    def _lines(self) -> Iterator[tuple[str, str]]:
        run = self.run
        yield "run", run["run_id"]
        if self.in_full:
            yield "started", f"{run['started_at']:%Y-%m-%d %H:%M:%S} UTC"
            yield from ((name, run[name]) for name in ("cluster", "git_commit", "flow_run_id") if run[name])
        for name, text in (("why", run["reason"]), ("hardware", run["hardware"])):
            if text:
                yield name, text
        if tags := describe_parameters(json.loads(run["tags"])):
            yield "tags", tags
        tool = list(self._figures("tool"))
        yield from tool if self.in_full else tool[:_MOST_TOOL_LINES]
        if not self.in_full and len(tool) > _MOST_TOOL_LINES:
            yield "", f"and {len(tool) - _MOST_TOOL_LINES} more: gpulake show {run['run_id']}"
        yield from self._figures("telemetry")
        yield from self._sources()
        yield from (("note", note) for note in json.loads(run["notes"]))

    def _figures(self, origin: str) -> Iterator[tuple[str, str]]:
        by_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in self.tables[RESULTS].to_pylist():
            if row["origin"] == origin:
                by_name[f"{row['case_name']} {row['metric']}".strip()].append(row)
        for name, rows in by_name.items():
            shown = [row for row in rows if row["stat"] in _HEADLINE_STATS] or rows
            yield name, ", ".join(map(_figure, shown))

    def _sources(self) -> Iterator[tuple[str, str]]:
        by_source: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in self.tables[SOURCES].to_pylist():
            by_source[row["source"]].append(row)
        for source, rows in by_source.items():
            count, flagged = (sum(row[column] for row in rows) for column in ("row_count", "flagged"))
            noun = "figure" if source == "results" else "sample"
            lines = [counted(count, noun) + (f", {flagged:,} flagged" if flagged else "")] if count else []
            remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
            for row in rows:
                # An optional query that matched nothing is worth a line only when something is amiss.
                if row["detail"] and (row["status"] != "empty" or self.in_full or self.run["quality"] == "degraded"):
                    remarks[row["status"], row["detail"]].append(row["query"])
            for (status, detail), queries in remarks.items():
                lines.append(f"{', '.join(queries) + ' ' if len(rows) > 1 else ''}{status}: {detail}")
            yield source, "\n".join(lines) or rows[0]["status"]


def _figure(row: Mapping[str, Any]) -> str:
    stat = "" if row["stat"] == "value" else f"{row['stat']} "
    return f"{stat}{quantity(row['value'], row['unit'])}" + (f" ({row['flag']})" if row["flag"] else "")
