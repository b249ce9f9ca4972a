"""The short account of one run, for the terminal and for Prefect."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from gpulake.base.groups import grouped
from gpulake.base.text import counted, printable, quantity
from gpulake.base.times import format_time
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.measurements import Health, Origin, Result
from gpulake.schemas.templates import describe_parameters
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.report.tables import markdown_block, markdown_text
from gpulake.tasks.report.terminal.progress import bars_hidden

_HEADLINE_STATS = ("value", "mean", "p50", "p99")
_MOST_TOOL_LINES = 10


@dataclass(frozen=True)
class RunSummary:
    run: RunDetails
    in_full: bool = False
    log_tails: Sequence[LogTail] = ()

    def print(self) -> None:
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="dim", overflow="fold")
        grid.add_column(overflow="fold")
        tails = [(tail.name, tail.text) for tail in self.log_tails if tail.text]
        for label, text in (*self._lines(), *tails):
            grid.add_row(Text(printable(label)), Text(printable(text), "yellow" if label == "note" else ""))
        console = Console(highlight=False)
        console.width = console.width if console.is_terminal else 400
        with console.capture() as captured:
            console.print(Text(printable(self.title), f"bold {self._colour()}"), soft_wrap=True)
            console.print(Padding(grid, (0, 0, 0, 2), expand=False))
        with bars_hidden():
            print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n", flush=True)

    def markdown(self) -> str:
        rows = "".join(
            f"- **{markdown_text(label or 'also')}** {markdown_text(text)}\n" for label, text in self._lines()
        )
        logs = [f"The end of {tail.name}:\n\n{markdown_block(tail.text)}\n" for tail in self.log_tails if tail.text]
        return f"## {markdown_text(self.title)}\n\n{''.join(logs)}{rows}"

    def _colour(self) -> str:
        if self.run.row.status != "succeeded":
            return "red"
        return "yellow" if self.run.row.quality == "degraded" else "green"

    @property
    def title(self) -> str:
        row = self.run.row
        name = f"{row.benchmark} {describe_parameters(row.parameters, row.repeat_index)}".strip()
        degraded = ", degraded" if row.quality == "degraded" else ""
        return f"{name}: {row.status.replace('_', ' ')}{degraded}"

    def _lines(self) -> Iterator[tuple[str, str]]:
        row = self.run.row
        facts: dict[str, str | None] = {"run": row.run_id}
        if self.in_full:
            facts["started"] = f"{format_time(row.started_at)} UTC"
            facts |= {"cluster": row.cluster, "git_commit": row.git_commit, "flow_run_id": row.flow_run_id}
            facts["nodes"] = ", ".join(row.nodes or ())
        facts |= {
            "job": row.job_id,
            "why": row.reason,
            "hardware": row.hardware,
            "tags": describe_parameters(dict(sorted(row.tags.items()))),
        }
        yield from ((name, text) for name, text in facts.items() if text)

        of_tool = list(self._figures("tool"))
        if self.in_full or len(of_tool) <= _MOST_TOOL_LINES:
            yield from of_tool
        else:
            yield from of_tool[:_MOST_TOOL_LINES]
            yield "", f"and {len(of_tool) - _MOST_TOOL_LINES} more: gpulake show {row.run_id}"
        yield from self._figures("telemetry")

        by_source = grouped(self.run.sources, lambda health: health.source)
        yield from ((source, self._describe_source(queries)) for source, queries in by_source.items())
        yield from (("note", note) for note in row.notes)

    def _figures(self, origin: Origin) -> Iterator[tuple[str, str]]:
        own = (result for result in self.run.results if result.origin == origin)
        for name, results in grouped(own, lambda result: f"{result.case_name} {result.metric}".strip()).items():
            shown = [result for result in results if result.stat in _HEADLINE_STATS] or results
            yield name, ", ".join(map(_describe_result, shown))

    def _describe_source(self, queries: Sequence[Health]) -> str:
        lines = []
        row_count = sum(health.row_count for health in queries)
        flagged = sum(health.flagged for health in queries)
        if row_count:
            noun = "figure" if queries[0].source == "results" else "sample"
            lines.append(counted(row_count, noun) + (f", {flagged:,} flagged" if flagged else ""))

        # An optional query that matched nothing is worth a line only when something is amiss.
        shows_empty = self.in_full or self.run.row.quality == "degraded"
        remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
        for health in queries:
            if health.detail and (health.status != "empty" or shows_empty):
                remarks[health.status, health.detail].append(health.query)
        for (status, detail), names in remarks.items():
            whose = f"{', '.join(names)} " if len(queries) > 1 else ""
            lines.append(f"{whose}{status}: {detail}")
        return "\n".join(lines) or queries[0].status


def _describe_result(result: Result) -> str:
    stat = "" if result.stat == "value" else f"{result.stat} "
    flag = f" ({result.flag})" if result.flag else ""
    return f"{stat}{quantity(result.value, result.unit)}{flag}"
