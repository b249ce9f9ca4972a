"""The runs of one batch as one table, for the terminal and for Prefect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.text import counted, printable, quantity
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.slo import FigureName, Objective
from gpulake.schemas.templates import describe_parameters, text_of, varying_names
from gpulake.tasks.advise.sweeps.best import usual_goal
from gpulake.tasks.advise.sweeps.points import Point, points_of, results_named, why_run_misses
from gpulake.tasks.report.ranking import heading_of
from gpulake.tasks.report.tables import Cell, Row, markdown_text, narrow_markdown, without_blank_columns
from gpulake.tasks.report.terminal.progress import bars_hidden
from gpulake.tasks.report.terminal.rows import print_cells

_COST_OF_TOKENS = FigureName("cost_per_million_output_tokens")
_HEADLINES = [
    FigureName("time_to_first_token_seconds", "p99"),
    FigureName("request_latency_seconds", "p99"),
    _COST_OF_TOKENS,
    FigureName("duration_seconds"),
    FigureName("gpu_memory_peak_bytes"),
    FigureName("memory_peak_bytes"),
]
_MOST_FIGURES = 4


@dataclass(frozen=True)
class BatchSummary:
    runs: Sequence[RunDetails]
    objectives: Sequence[Objective]
    winners: Sequence[str]
    searched: str | None = None
    """The parameter whose limit was searched for."""

    def print(self) -> None:
        with bars_hidden():
            print(printable(self._title()))
            print_cells(self._rows())
            print("".join(f"{printable(line)}\n" for line in self._conclusions()), flush=True)

    def in_short(self) -> str:
        """Without a conclusion, it has the main figure."""
        conclusions = list(self._conclusions()) or self._describe_goal()
        return " ".join([f"{self._title()}.", *conclusions])

    def markdown(self) -> str:
        conclusions = "".join(f"\n{markdown_text(line)}\n" for line in self._conclusions())
        return f"## {markdown_text(self._title())}\n{conclusions}\n{narrow_markdown(self._rows())}"

    @property
    def _probes(self) -> list[RunDetails]:
        return [run for run in self.runs if run.row.purpose == "probe"]

    @property
    def _limits(self) -> list[RunDetails]:
        """The findings of a search, which land as a run each."""
        return [run for run in self.runs if self.searched and run.row.purpose != "probe"]

    def _title(self) -> str:
        listed = self._probes or self.runs
        good = sum(run.row.status == "succeeded" for run in listed)
        return f"{self.runs[0].row.benchmark}: {good} of {counted(len(listed), 'run')} succeeded"

    def _rows(self) -> list[Row]:
        listed = self._probes or self.runs
        settings = [run.row.parameters for run in listed]
        varying = varying_names(settings)
        wanted = [usual_goal(listed).name, *(objective.figure for objective in self.objectives)]
        figures = [
            name for name in dict.fromkeys([*wanted, *_HEADLINES]) if any(results_named(run, name) for run in listed)
        ]
        figures = figures[: max(_MOST_FIGURES, len(set(wanted)) + 1)]

        rows, said = [], set[str]()
        for run, params in zip(listed, settings, strict=True):
            cells = {"run": run.row.run_id}
            cells |= {f"{name} ": text_of(name, params) if name in params else "" for name in varying}
            cells["status"] = run.row.status.replace("_", " ") + (", degraded" if run.row.quality == "degraded" else "")
            cells |= {heading_of(str(name)): _shown([run], name) for name in figures}
            if self.objectives:
                cells["slo"] = "missed" if why_run_misses(run, self.objectives) else "met"
            troubles = [f"{health.source}: {health.detail}" for health in run.sources if health.is_trouble]
            remarks = [
                remark for remark in (run.row.reason, *troubles, *run.row.notes) if remark and remark not in said
            ]
            said.update(remarks)
            rows.append(Row([Cell(heading, text) for heading, text in cells.items()], " ".join(remarks)))
        return without_blank_columns(rows)

    def _conclusions(self) -> Iterator[str]:
        yield from self.winners
        for limit in self._limits:
            words = " ".join([*filter(None, [limit.row.reason]), *limit.row.notes, self._cost_at(limit)]).strip()
            yield f"{describe_parameters(limit.row.parameters)}: {words}" if len(self._limits) > 1 else words

    def _describe_goal(self) -> list[str]:
        goal = usual_goal(self.runs).name
        measured = [(value, point) for point in points_of(self.runs) if (value := point.value(goal)) is not None]
        ordered = [_shown(point.runs, goal) for _, point in sorted(measured, key=lambda entry: entry[0])]
        ends = dict.fromkeys(ordered[:1] + ordered[-1:])
        return [f"{goal}: {' to '.join(ends)}."] if ends else []

    def _cost_at(self, limit: RunDetails) -> str:
        for result in limit.results:
            params = {**limit.row.parameters, str(self.searched): result.value}
            for point in points_of(self._probes):
                if point.params == params and (cost := _shown(point.runs, _COST_OF_TOKENS)):
                    return f"At {result.value:g}, a million output tokens cost {cost}."
        return ""


def _shown(runs: Sequence[RunDetails], name: FigureName) -> str:
    value = Point(runs).value(name)
    if value is None:
        return ""
    return quantity(value, next(result.unit for run in runs for result in results_named(run, name)))
