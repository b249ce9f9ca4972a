"""What somebody should look at, of benchmarks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpulake.base.quantities import counted
from gpulake.base.times import DAY, format_minute
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL
from gpulake.schemas.records.steps import RunStatus
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark import BenchmarkReport
from gpulake.tasks.report.html.benchmark.failures import failures_anchor
from gpulake.tasks.report.html.benchmark.results import describe_miss, results_anchor
from gpulake.tasks.report.html.benchmark.trends import history_anchor
from gpulake.tasks.report.html.elements import OVERDUE, SYNTHETIC, Item
from gpulake.tasks.report.verdicts import describe_regressions

_TROUBLED_RUNS = f"""
    SELECT benchmark, status, count(*) AS runs, arg_max(run_id, started_at) AS run_id,
        arg_max(reason, started_at) AS reason, arg_max(cluster, started_at) AS cluster
    FROM (
        SELECT *, max(started_at) OVER (PARTITION BY benchmark) AS newest FROM runs
        WHERE {IS_ORDINARY_SQL} AND epoch_ms(started_at) <= $2
    )
    WHERE started_at > newest - INTERVAL 12 HOUR AND epoch_ms(newest) > $1
        AND status <> 'cancelled' AND (status <> 'succeeded' OR quality = 'degraded')
    GROUP BY benchmark, status ORDER BY status = 'succeeded', benchmark"""
_TROUBLED_SOURCE = """
    SELECT source || ' ' || query || ': ' || coalesce(detail, status) FROM sources
    WHERE benchmark = $1 AND run_id = $2 AND status <> 'ok'
    ORDER BY status IN ('empty', 'unavailable'), status DESC LIMIT 1"""
_LAST_RUNS = """
    SELECT benchmark, epoch_ms(max(ended_at)) AS ended_at FROM runs
    WHERE epoch_ms(started_at) <= $1 GROUP BY ALL ORDER BY ALL"""


class _TroubledRuns(NamedTuple):
    """Those of one status in a benchmark's latest twelve hours, and the latest of them."""

    benchmark: str
    status: RunStatus
    runs: int
    run_id: str
    reason: str | None
    cluster: str


class _LastRun(NamedTuple):
    benchmark: str
    ended_at: int


def benchmark_items(snapshot: Snapshot, config: Config, as_of: int, reports: Sequence[BenchmarkReport]) -> list[Item]:
    by_name = {report.name: report for report in reports}
    verdicts = [row for report in reports for row in report.verdicts]
    regressions = [
        Item("regression", text, history_anchor(name), by_name[name].is_synthetic)
        for name, text in describe_regressions(verdicts)
    ]
    return [
        *regressions,
        *_troubled_runs(snapshot, as_of, by_name),
        *_missed_targets(reports),
        *_overdue_benchmarks(snapshot, config, as_of, by_name),
    ]


def _troubled_runs(snapshot: Snapshot, as_of: int, reports: Mapping[str, BenchmarkReport]) -> Iterator[Item]:
    for trouble in snapshot.rows(_TroubledRuns, _TROUBLED_RUNS, [as_of - 7 * DAY, as_of]):
        name, is_synthetic = trouble.benchmark, trouble.cluster == SYNTHETIC
        if name not in reports:
            continue
        see = f"See `gpulake show {trouble.run_id}`."
        if trouble.status == "succeeded":
            why = snapshot.value(_TROUBLED_SOURCE, [name, trouble.run_id]) or ""
            text = f"{name} has {counted(trouble.runs, 'degraded run')}. {why} {see}"
            yield Item("degraded", text, results_anchor(name), is_synthetic)
        else:
            runs = counted(trouble.runs, f"{trouble.status.replace('_', '-')} run")
            anchor = failures_anchor(name) if reports[name].failed else results_anchor(name)
            yield Item("failed", f"{name} has {runs}. {trouble.reason or ''} {see}", anchor, is_synthetic)


def _missed_targets(reports: Sequence[BenchmarkReport]) -> Iterator[Item]:
    for report in reports:
        if report.batch and (miss := report.batch.target_problem or describe_miss(report.batch)):
            yield Item("missed", f"{report.name}: {miss}", results_anchor(report.name), report.is_synthetic)


def _overdue_benchmarks(
    snapshot: Snapshot, config: Config, as_of: int, reports: Mapping[str, BenchmarkReport]
) -> Iterator[Item]:
    for last in snapshot.rows(_LastRun, _LAST_RUNS, [as_of]):
        benchmark = config.benchmarks.get(last.benchmark)
        if last.benchmark in reports and benchmark and benchmark.nightly and last.ended_at < as_of - OVERDUE:
            yield Item("missing", f"{last.benchmark} has not run since {format_minute(last.ended_at)} UTC.")
