"""The points of a sweep, with their figures, and whether those meet a target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from gpulake.base.errors import UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.base.text import quantity
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.measurements import Result
from gpulake.schemas.slo import FigureName, Objective
from gpulake.schemas.templates import Parameters
from gpulake.schemas.units import is_of_pace

_USABLE_FLAGS = (None, "few_refreshes", "coarse_times", "extrapolated")


@dataclass(frozen=True)
class Point:
    """The runs that have the same parameters."""

    runs: Sequence[RunDetails]

    @property
    def params(self) -> Parameters:
        return self.runs[0].row.parameters

    def values(self, name: FigureName) -> list[float]:
        """One for each run that succeeded and has it."""
        good = [run for run in self.runs if run.row.status == "succeeded"]
        of_runs = (results_named(run, name) for run in good)
        return [median(result.value or 0 for result in results) for results in of_runs if results]

    def value(self, name: FigureName) -> float | None:
        values = self.values(name)
        return median(values) if values else None

    def why_it_misses(self, objectives: Sequence[Objective]) -> str | None:
        """None if most of its runs succeed, and meet them all."""
        misses = list(filter(None, (why_run_misses(run, objectives) for run in self.runs)))
        if 2 * len(misses) < len(self.runs):
            return None
        return misses[-1] if len(self.runs) == 1 else f"In {len(misses)} of {len(self.runs)} runs: {misses[-1]}"


def points_of(runs: Iterable[RunDetails]) -> list[Point]:
    """A run that was stopped from outside says nothing of its setting, and a search's finding is no setting."""
    told = [run for run in runs if not run.row.was_stopped]
    searches = {run.row.batch_id for run in told if run.row.purpose == "probe"}
    settings = (run for run in told if run.row.purpose == "probe" or run.row.batch_id not in searches)
    by_params = grouped(settings, lambda run: run.row.params)
    return [Point(own) for own in by_params.values()]


def results_named(run: RunDetails, name: FigureName) -> list[Result]:
    """The run's own figure, or else that of each of its cases."""
    usable = [
        result
        for result in run.results
        if result.metric == name.metric and result.value is not None and result.flag in _USABLE_FLAGS
    ]
    # Where a time or a rate is logged many times, `value` is only the last.
    usual = ["mean", "value"] if usable and is_of_pace(usable[0].unit) else ["value", "mean"]
    for stat in [name.stat] if name.stat else usual:
        if of_stat := [result for result in usable if result.stat == stat]:
            return [result for result in of_stat if not result.case_name][:1] or of_stat
    return []


def worst_value(run: RunDetails, objective: Objective) -> float | None:
    values = [result.value or 0 for result in results_named(run, objective.figure)]
    if not values:
        return None
    return max(values) if objective.is_ceiling else min(values)


def why_run_misses(run: RunDetails, objectives: Sequence[Objective]) -> str | None:
    if run.row.status != "succeeded":
        return f"It did not succeed. {run.row.reason}"
    for objective in objectives:
        value = worst_value(run, objective)
        if value is None:
            return f"{objective.figure} was not measured."
        if not objective.is_met_by(value):
            unit = results_named(run, objective.figure)[0].unit
            return f"With {quantity(value, unit)}, it misses {objective.text}."
    return None


def example_of(runs: Sequence[RunDetails], name: FigureName) -> Result:
    """For its unit and its direction. Raises if none of the runs has it."""
    for run in runs:
        if named := results_named(run, name):
            return named[0]
    results = [result for run in runs for result in run.results if result.value is not None]
    names = {result.metric if result.stat == "value" else f"{result.metric}.{result.stat}" for result in results}
    step = "Set advise.prices before running it." if name.metric.startswith("cost") else suggest(str(name), names)
    raise UsageError(f'No ranked run of {runs[0].row.benchmark} has the figure "{name}". {step}')


def check_objectives(runs: Sequence[RunDetails], objectives: Sequence[Objective]) -> None:
    """A misspelt figure, or a wrong unit, would otherwise read as a miss."""
    good = [run for run in runs if run.row.status == "succeeded"]
    for objective in objectives if good else ():
        unit = example_of(good, objective.figure).unit
        if objective.unit not in (None, unit):
            raise UsageError(f'"{objective.text}" is in {objective.unit}, and the figure in {unit}. Correct its unit.')
