"""Ranking the points of a sweep."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from gpulake.base.errors import UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.schemas.records.commits import RunDetails
from gpulake.schemas.records.measurements import Better
from gpulake.schemas.slo import FigureName, Objective
from gpulake.schemas.templates import Parameters
from gpulake.tasks.advise.regressions.statistics import Noise
from gpulake.tasks.advise.sweeps.points import Point, check_objectives, example_of, points_of, results_named

THROUGHPUTS = ("output_tokens_per_second", "requests_per_second", "total_tokens_per_second")
"""The best first."""

_ALWAYS_SHOWN = [FigureName("cost_per_million_output_tokens")]
_CHANCE = 0.05  # of calling one of two equal settings the better


@dataclass(frozen=True, kw_only=True)
class Standing:
    params: Parameters
    hardware: str | None
    run_ids: Sequence[str]
    figures: Mapping[str, float | None]
    """Medians over its runs, by METRIC or METRIC.STAT."""
    miss: str | None
    """Why it does not meet the target."""
    is_best: bool = False
    is_within_noise: bool | None = None
    """Of the best. None where the noise is not known, and for the best itself."""

    @property
    def meets_slo(self) -> bool:
        return self.miss is None


@dataclass(frozen=True, kw_only=True)
class Ranking:
    benchmark: str
    standings: Sequence[Standing]
    """Within each value of `by`, those that meet the target first, and the best of them first."""
    goal: str
    """The figure or the parameter that they are ranked by."""
    better: Better
    slo: Sequence[str]
    by: str | None
    units: Mapping[str, str | None]


@dataclass(frozen=True)
class Goal:
    name: FigureName
    """A figure, or a parameter."""
    better: Better


def rank(runs: Sequence[RunDetails], objectives: Sequence[Objective], goal: Goal | None, by: str | None) -> Ranking:
    points = points_of(runs)
    if not points:
        raise UsageError("The benchmark has no run that finished. Run it again.")
    runs = [run for point in points for run in point.runs]
    parameters = {name for point in points for name in point.params}
    if by and by not in parameters:
        raise UsageError(f'The ranked runs have no parameter "{by}". {suggest(by, parameters)}')
    check_objectives(runs, objectives)
    goal = goal or usual_goal(runs)
    is_parameter = str(goal.name) in parameters
    has_succeeded = any(run.row.status == "succeeded" for run in runs)
    if has_succeeded and not is_parameter:
        example_of(runs, goal.name)

    wanted = [goal.name, *(objective.figure for objective in objectives), usual_goal(runs).name, *_ALWAYS_SHOWN]
    shown = [name for name in dict.fromkeys(wanted) if any(results_named(run, name) for run in runs)]
    groups = grouped(points, lambda point: point.params.get(by) if by else None)
    noise = None if is_parameter else _noise_of(points, goal.name)
    return Ranking(
        benchmark=runs[0].row.benchmark,
        standings=[
            standing for group in groups.values() for standing in _ranked(group, objectives, goal, shown, noise)
        ],
        goal=str(goal.name),
        better=goal.better,
        slo=[objective.text for objective in objectives],
        by=by,
        units={str(name): example_of(runs, name).unit for name in shown},
    )


def usual_goal(runs: Sequence[RunDetails]) -> Goal:
    """A throughput, or else the tool's first figure that has a direction, or else the duration."""
    results = [result for run in runs for result in run.results if result.better and result.value is not None]
    of_tool = [result for result in results if result.origin == "tool" and result.metric != "error_ratio"]
    throughputs = (result for name in THROUGHPUTS for result in of_tool if result.metric == name)
    chosen = next(throughputs, None) or next(iter(of_tool), None)
    if chosen is None or chosen.better is None:
        return Goal(FigureName("duration_seconds"), "lower")
    return Goal(FigureName(chosen.metric, None if chosen.stat in ("value", "mean") else chosen.stat), chosen.better)


def _ranked(
    points: Sequence[Point],
    objectives: Sequence[Objective],
    goal: Goal,
    shown: Sequence[FigureName],
    noise: Noise | None,
) -> Iterator[Standing]:
    standings = [
        Standing(
            params=point.params,
            hardware=point.runs[-1].row.hardware,
            run_ids=[run.row.run_id for run in point.runs],
            figures={str(name): point.value(name) for name in shown},
            miss=point.why_it_misses(objectives),
        )
        for point in points
    ]
    scored = [(_score(point, goal), point, standing) for point, standing in zip(points, standings, strict=True)]
    scored.sort(key=lambda entry: (not entry[2].meets_slo, -entry[0]))
    best = scored[0][1]
    for score, point, standing in scored:
        if not standing.meets_slo or math.isinf(score):
            yield standing
        elif point is best:
            yield replace(standing, is_best=True)
        else:
            yield replace(standing, is_within_noise=_are_within_noise(best, point, goal.name, noise))


def _score(point: Point, goal: Goal) -> float:
    """The higher the better. A point that lacks the figure has none."""
    value = point.params.get(str(goal.name), point.value(goal.name))
    if isinstance(value, str):
        raise UsageError(f'The parameter "{goal.name}" is not a number. Name a figure, or a parameter that is one.')
    if value is None:
        return -math.inf
    return value if goal.better == "higher" else -value


def _noise_of(points: Sequence[Point], name: FigureName) -> Noise | None:
    """That of the repeats, over all the points."""
    repeats = [point.values(name) for point in points]
    noise = Noise.of([np.log(values) for values in repeats if values and min(values) > 0])
    return replace(noise, drift=0) if noise else None


def _are_within_noise(best: Point, other: Point, name: FigureName, noise: Noise | None) -> bool | None:
    first, second = best.values(name), other.values(name)
    if noise is None or min(*first, *second) <= 0:
        return None
    distance = abs(fmean(map(math.log, first)) - fmean(map(math.log, second)))
    return distance <= noise.margin(len(first), len(second), _CHANCE / 2)
