"""A benchmark's runs and figures, by configuration."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gpulake.base.groups import grouped
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.measurements import Better, Origin
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL
from gpulake.schemas.records.verdict import Figure
from gpulake.schemas.tables import RUNS
from gpulake.tasks.advise.regressions.judge import Batch
from gpulake.tasks.lake.query import Snapshot

JUDGED_STATS = ("value", "mean", "p50", "p90", "p95", "p99")
# Power rises when the same work is done sooner. Cost only repeats time and throughput, until a price changes.
_NOT_JUDGED = ("gpu_power_mean_watts", "cost", "cost_per_million_output_tokens")
_GPU_COUNT = re.compile(r"\b\d+x ")

_RUNS = f"""
    SELECT * EXCLUDE (objects) FROM runs
    WHERE benchmark = $1 AND epoch_ms(ended_at) <= $2 AND {IS_ORDINARY_SQL}"""
_FIGURES = f"""
    SELECT params, hardware, origin, case_name, metric, stat, unit, better, list(run_id) AS run_ids,
        list(value) AS "values"
    FROM (SELECT * FROM results WHERE benchmark = $1) JOIN (SELECT * FROM runs WHERE benchmark = $1) USING (run_id)
    WHERE status = 'succeeded' AND flag IS NULL AND value IS NOT NULL AND better IS NOT NULL
        AND stat IN {JUDGED_STATS}
    GROUP BY ALL ORDER BY origin DESC, case_name, metric, stat"""
_UNREAD = "SELECT run_id, detail FROM sources WHERE benchmark = $1 AND source = 'results' AND status <> 'ok'"


class _FigureHistory(NamedTuple):
    params: str
    hardware: str | None
    origin: Origin
    case_name: str
    metric: str
    stat: str
    unit: str | None
    better: Better
    run_ids: list[str]
    values: list[float]


@dataclass(frozen=True)
class Configuration:
    """The runs with one set of parameters on one kind of hardware, oldest first. Profiled ones stand apart."""

    benchmark: str
    params: str
    hardware: str | None
    runs: Sequence[RunRow]
    values: Mapping[Figure, Mapping[str, float]]
    """By run; only those that are unflagged, of runs that succeeded."""
    unread: Mapping[str, str | None]
    """By run, why the tool's results could not all be read."""

    @classmethod
    def of(cls, runs: Sequence[RunDetails], ignored: Sequence[str]) -> Self:
        """It takes its name, parameters and hardware from the last run."""
        values: dict[Figure, dict[str, float]] = defaultdict(dict)
        for run in runs:
            for result in run.results if run.row.status == "succeeded" else ():
                if result.better and result.value is not None and not result.flag:
                    names = result.origin, result.case_name, result.metric, result.stat, result.unit
                    values[Figure(*names, result.better)][run.row.run_id] = result.value
        unread = {
            run.row.run_id: health.detail
            for run in runs
            for health in run.sources
            if health.source == "results" and health.status != "ok"
        }
        judged = {figure: own for figure, own in values.items() if is_judged(figure, ignored)}
        last = runs[-1].row
        return cls(last.benchmark, last.params, last.hardware, [run.row for run in runs], judged, unread)

    @property
    def regular(self) -> list[RunRow]:
        return [run for run in self.runs if run.is_regular]

    def batches(self, figure: Figure, runs: Iterable[RunRow]) -> list[Batch]:
        values = self.values.get(figure, {})
        by_batch = grouped((run for run in runs if run.run_id in values), lambda run: run.batch_id)
        return [
            Batch(own[0].started_at, tuple(run.run_id for run in own), tuple(values[run.run_id] for run in own))
            for own in by_batch.values()
        ]


def read_benchmark(snapshot: Snapshot, names: Sequence[str], as_of: int, ignored: Sequence[str]) -> list[Configuration]:
    """In the order of their latest runs. `names` are the benchmark's own and then its former ones."""
    every_run = [run for name in names for run in snapshot.rows(RUNS, _RUNS, [name, as_of])]
    successes = [run for run in every_run if run.status == "succeeded"]
    runs = grouped(sorted(every_run, key=in_order), lambda run: (run.params, *_kind_meant(run, successes)))

    values: dict[tuple[str, str | None], dict[Figure, dict[str, float]]] = defaultdict(dict)
    unread: dict[str, str | None] = {}
    for name in names:
        for row in snapshot.rows(_FigureHistory, _FIGURES, [name]):
            figure = Figure(row.origin, row.case_name, row.metric, row.stat, row.unit, row.better)
            if is_judged(figure, ignored):
                values[row.params, row.hardware].setdefault(figure, {}).update(
                    zip(row.run_ids, row.values, strict=True)
                )
        if any(run.quality == "degraded" for run in every_run):
            unread |= {row["run_id"]: row["detail"] for row in snapshot.sql(_UNREAD, [name]).to_pylist()}

    configurations = [Configuration(names[0], *key[:2], own, values[key[:2]], unread) for key, own in runs.items()]
    return sorted(configurations, key=lambda configuration: in_order(configuration.runs[-1]))


def _kind_meant(run: RunRow, successes: Sequence[RunRow]) -> tuple[str | None, bool]:
    """Its hardware, and whether it was profiled. A run that fails early is given all the machine's GPUs, and leaves no
    trace. It belongs with its like that succeeded."""
    if run.status == "succeeded":
        return run.hardware, bool(run.is_profiled)
    model = _GPU_COUNT.sub("", run.hardware or "")
    alike = (own for own in successes if own.params == run.params and _GPU_COUNT.sub("", own.hardware or "") == model)
    nearest = min(alike, key=lambda own: abs(own.started_at - run.started_at), default=run)
    return nearest.hardware, bool(nearest.is_profiled)


def in_order(run: RunRow) -> tuple[int, str]:
    return run.started_at, run.run_id


def is_judged(figure: Figure, ignored: Sequence[str]) -> bool:
    return figure.stat in JUDGED_STATS and not any(map(figure.matches, (*_NOT_JUDGED, *ignored)))
