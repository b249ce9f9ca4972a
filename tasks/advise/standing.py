"""Where a benchmark stands: all that the report shows of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from gpulake.base.times import DAY
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL, IS_RANKED_SQL, is_merged_or_own_sql
from gpulake.schemas.records.steps import RunStatus
from gpulake.schemas.records.training import STEADY_STEPS, TRACE_STEPS, Explanation, StepRow
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.tables import RUNS, STEPS
from gpulake.tasks.advise.regressions.configurations import Configuration
from gpulake.tasks.advise.regressions.pairings import Comparison
from gpulake.tasks.advise.regressions.renames import read_history
from gpulake.tasks.advise.regressions.verdicts import judge_benchmark
from gpulake.tasks.advise.sweeps.selection import Selection, read_selection
from gpulake.tasks.advise.why import explain_runs
from gpulake.tasks.lake.evidence import read_log_tails
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.lake.query import Snapshot

_MOST_WITH_LOGS = 20

_LATELY_FAILED = f"""
    SELECT * FROM runs WHERE benchmark = $1 AND ({IS_RANKED_SQL} OR {IS_ORDINARY_SQL}) AND {is_merged_or_own_sql("$2")}
    QUALIFY status NOT IN ('succeeded', 'cancelled') AND (
        batch_id = arg_max(batch_id, (started_at, run_id)) OVER ()
        OR started_at > max(started_at) OVER () - INTERVAL 12 HOUR
    ) ORDER BY started_at DESC, run_id"""
_TROUBLED_RUNS = f"""
    WITH recent AS (
        SELECT *, max(started_at) OVER () AS newest FROM runs
        WHERE benchmark = $1 AND {IS_ORDINARY_SQL} AND epoch_ms(started_at) <= $2 AND {is_merged_or_own_sql("$3")}
    )
    SELECT status, count(*) AS runs, arg_max(run_id, started_at) AS run_id, arg_max(reason, started_at) AS reason,
        arg_max(cluster, started_at) AS cluster
    FROM recent
    WHERE started_at > newest - INTERVAL 12 HOUR AND epoch_ms(newest) > $2 - {7 * DAY}
        AND status <> 'cancelled' AND (status <> 'succeeded' OR quality = 'degraded')
    GROUP BY status ORDER BY status = 'succeeded'"""
_TROUBLED_SOURCE = """
    SELECT source || ' ' || query || ': ' || coalesce(detail, status) AS words FROM sources
    WHERE benchmark = $1 AND run_id = $2 AND status <> 'ok'
    ORDER BY status IN ('empty', 'unavailable'), status DESC LIMIT 1"""
_LAST_RUN = f"""
    SELECT epoch_ms(max(ended_at) FILTER (epoch_ms(started_at) <= $2 AND {is_merged_or_own_sql("$3")})) AS ended_at,
        list(DISTINCT cluster) AS clusters
    FROM runs WHERE benchmark = $1"""


class TroubledRuns(NamedTuple):
    """Those of one status in a benchmark's latest twelve hours, and the latest of them."""

    status: RunStatus
    runs: int
    run_id: str
    reason: str | None
    """For a run that succeeded, what degraded it."""
    cluster: str


class Failure(NamedTuple):
    """Runs that ended alike, the newest first."""

    runs: Sequence[RunRow]
    log_tails: Sequence[LogTail] | None
    """The newest's. None where there are too many failures to read them all."""


class LoggedRun(NamedTuple):
    row: RunRow
    steps: Sequence[StepRow]


@dataclass(frozen=True)
class Standing:
    benchmark: str
    clusters: Sequence[str]
    last_ended_at: int | None
    selection: Selection
    history: Sequence[Configuration]
    verdicts: Sequence[Verdict]
    failures: Sequence[Failure]
    """Of the latest batch, and of the twelve hours before the latest run."""
    troubles: Sequence[TroubledRuns]
    explanation: Explanation | None
    """Of its first slowdown that has a cause, or else of its latest run that logged steps or left a trace."""
    logged_runs: Sequence[LoggedRun]
    """That run and its baseline's latest, as far as they have timed steps."""


def read_standing(snapshot: Snapshot, config: Config, name: str, as_of: int, pull_request: str | None) -> Standing:
    (last,) = snapshot.sql(_LAST_RUN, [name, as_of, pull_request]).to_pylist()
    history = read_history(snapshot, config, name, as_of)
    alike: dict[object, list[RunRow]] = {}
    for run in snapshot.rows(RUNS, _LATELY_FAILED, [name, pull_request]):
        alike.setdefault((run.params, run.status, run.reason), []).append(run)
    verdicts = list(judge_benchmark(snapshot, history, config, Comparison(as_of)))
    selection = read_selection(snapshot, name, pull_request)
    runs, baseline = _runs_to_explain(history.configurations, verdicts, selection.runs)
    latest = [own[-1] for own in (runs, baseline) if own]
    logged = [LoggedRun(run, snapshot.inventory.records(STEPS, run.unit)) for run in latest]
    troubles = snapshot.rows(TroubledRuns, _TROUBLED_RUNS, [name, as_of, pull_request])
    return Standing(
        benchmark=name,
        clusters=last["clusters"],
        last_ended_at=last["ended_at"],
        selection=selection,
        history=history.configurations,
        verdicts=verdicts,
        explanation=explain_runs(snapshot, runs, baseline) if runs else None,
        logged_runs=list(takewhile(lambda run: any(step.seconds for step in run.steps), logged)),
        failures=[read_failure(snapshot, runs, place < _MOST_WITH_LOGS) for place, runs in enumerate(alike.values())],
        troubles=[_explained(snapshot, name, own) for own in troubles],
    )


def _runs_to_explain(
    history: Sequence[Configuration], verdicts: Sequence[Verdict], ranked: Sequence[RunDetails]
) -> tuple[list[RunRow], list[RunRow]]:
    """With their baseline."""
    by_id = {run.run_id: run for own in history for run in own.runs}
    if row := next((row for row in verdicts if row.cause), None):
        return [by_id[name] for name in row.candidate_runs], [by_id[name] for name in row.baseline_runs]
    timed = [run.row for run in ranked if any(own.metric in (STEADY_STEPS, TRACE_STEPS) for own in run.results)]
    baselines = (row.baseline_runs for row in verdicts if timed and timed[-1].run_id in row.candidate_runs)
    return timed[-1:], [by_id[name] for name in next(filter(None, baselines), ())]


def read_failure(snapshot: Snapshot, runs: Sequence[RunRow], with_logs: bool = True) -> Failure:
    """Where one command gave several runs, the first has the logs."""
    launches = (unit for unit in snapshot.inventory.units(RUNS) if unit.endswith(f"/{runs[0].launch_id}"))
    return Failure(runs, read_log_tails(snapshot.store, next(launches, runs[0].unit)) if with_logs else None)


def _explained(snapshot: Snapshot, name: str, trouble: TroubledRuns) -> TroubledRuns:
    if trouble.status != "succeeded":
        return trouble
    return trouble._replace(
        reason=" ".join(snapshot.sql(_TROUBLED_SOURCE, [name, trouble.run_id])["words"].to_pylist())
    )
