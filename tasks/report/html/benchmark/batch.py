"""A benchmark's latest runs, ranked as `gpulake best` ranks them, and the figures that are worth showing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpulake.base.errors import UsageError
from gpulake.base.text import quantity
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.slo import FigureName, Objective
from gpulake.schemas.templates import describe_some, varying_names
from gpulake.tasks.advise.sweeps.best import Ranking, Standing, rank, usual_goal
from gpulake.tasks.advise.sweeps.points import Point, example_of, points_of, results_named

COST = FigureName("cost")
COST_OF_TOKENS = FigureName("cost_per_million_output_tokens")
FIRST_TOKEN = "time_to_first_token_seconds"
LATENCY = "request_latency_seconds"

_TITLES = {
    FIRST_TOKEN: "Time to first token",
    LATENCY: "Request latency",
    "time_per_output_token_seconds": "Time per output token",
    "output_tokens_per_second": "Output throughput",
    "requests_per_second": "Request throughput",
    "error_ratio": "Errors",
    "duration_seconds": "Duration",
    "gpu_memory_peak_bytes": "Peak GPU memory",
    "memory_peak_bytes": "Peak memory",
    "gpu_energy_joules": "GPU energy",
    COST.metric: "Cost of a run",
    COST_OF_TOKENS.metric: "Cost of 1M output tokens",
}
_OF_TELEMETRY = ("gpu_memory_peak_bytes", "gpu_energy_joules", "duration_seconds", "memory_peak_bytes", COST.metric)
_MOST_FIGURES = 7


@dataclass(frozen=True)
class Setting:
    """One set of parameters: its runs, and how it stands."""

    point: Point
    standing: Standing

    @property
    def has_failed(self) -> bool:
        return all(run.row.status != "succeeded" for run in self.point.runs)


@dataclass(frozen=True)
class Batch:
    ranking: Ranking
    settings: Sequence[Setting]
    """The best first."""
    objectives: Sequence[Objective]
    limits: Sequence[RunDetails]
    """What a search found, which lands as a run for each point of its matrix."""
    target_problem: str | None
    """Why the configured target could not be applied. There is then no winner."""

    @cached_property
    def runs(self) -> list[RunDetails]:
        return [run for setting in self.settings for run in setting.point.runs]

    @property
    def is_sweep(self) -> bool:
        return len(self.settings) > 1

    @property
    def winner(self) -> Setting | None:
        first = self.settings[0]
        return first if first.standing.is_best and not self.target_problem else None

    @cached_property
    def varying(self) -> list[str]:
        return varying_names([setting.point.params for setting in self.settings])

    @cached_property
    def goal(self) -> FigureName:
        return usual_goal(self.runs).name

    @cached_property
    def main_figures(self) -> list[FigureName]:
        """The delays that a user feels, what is maximized, the target's other figures, and the cost."""
        targeted = [objective.figure for objective in self.objectives]
        delays = []
        for metric in (FIRST_TOKEN, LATENCY):
            choices = [*(name for name in targeted if name.metric == metric), FigureName(metric, "p99")]
            delays += self._measured([*choices, FigureName(metric)])[:1]
        return self._measured([*delays, self.goal, *targeted, COST_OF_TOKENS])

    @cached_property
    def figures(self) -> list[FigureName]:
        """The main ones, and others while a table has room."""
        others = [FigureName("time_per_output_token_seconds")]
        if not any(name.metric in (FIRST_TOKEN, LATENCY) for name in self.main_figures):
            results = [result for run in self.runs for result in run.results]
            others += [FigureName(result.metric) for result in results if result.origin == "tool" and result.better]
        others += map(FigureName, _OF_TELEMETRY)
        return self._measured([*self.main_figures, *others])[: max(_MOST_FIGURES, len(self.main_figures))]

    def unit_of(self, name: FigureName) -> str | None:
        return example_of(self.runs, name).unit

    def title_of(self, name: FigureName) -> str:
        """A name without a statistic can stand for a mean, and then the title says so."""
        title = _TITLES.get(name.metric, name.metric.replace("_", " "))
        stat = example_of(self.runs, name).stat
        return title if stat == "value" else f"{title} {stat}"

    def title_in_sentence(self, name: FigureName) -> str:
        title = self.title_of(name)
        is_capitalized = name.metric in _TITLES and title[1].islower()
        return title[0].lower() + title[1:] if is_capitalized else title

    def shown(self, setting: Setting, name: FigureName) -> str:
        """Empty where the setting lacks the figure."""
        value = setting.point.value(name)
        return "" if value is None else quantity(value, self.unit_of(name))

    def name_of(self, setting: Setting) -> str:
        return describe_some(setting.point.params, self.varying)

    def _measured(self, names: Iterable[FigureName]) -> list[FigureName]:
        succeeded = [run for run in self.runs if run.row.status == "succeeded"]
        return [name for name in dict.fromkeys(names) if any(results_named(run, name) for run in succeeded)]


def rank_batch(runs: Sequence[RunDetails], slo: Sequence[str]) -> Batch:
    """Raises where `gpulake best` would, even without a target."""
    points = {point.runs[0].row.run_id: point for point in points_of(runs)}
    objectives = [Objective.parse(text) for text in slo]
    target_problem = None
    try:
        ranking = rank(runs, objectives, None, None)
    except UsageError as error:
        target_problem = str(error)
        objectives = []
        ranking = rank(runs, objectives, None, None)
    settings = [Setting(points[standing.run_ids[0]], standing) for standing in ranking.standings]
    searches = {run.row.batch_id for run in runs if run.row.purpose == "probe"}
    limits = [run for run in runs if run.row.batch_id in searches and run.row.purpose != "probe"]
    return Batch(ranking, settings, objectives, limits, target_problem)
