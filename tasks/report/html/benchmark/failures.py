"""The section on runs that did not succeed, with the end of each one's logs."""

from collections import defaultdict
from collections.abc import Sequence

from gpulake.base.quantities import counted
from gpulake.base.times import format_minute
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL, IS_RANKED_SQL
from gpulake.schemas.tables.runs import RUNS
from gpulake.tasks.lake.evidence import read_log_tails
from gpulake.tasks.lake.logs import LogTail
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark.batch import describe_some
from gpulake.tasks.report.html.elements import Log, Section

_MOST_WITH_LOGS = 20

_LATELY_FAILED = f"""
    SELECT * FROM runs WHERE benchmark = $1 AND ({IS_RANKED_SQL} OR {IS_ORDINARY_SQL})
    QUALIFY status NOT IN ('succeeded', 'cancelled') AND (
        batch_id = arg_max(batch_id, (started_at, run_id)) OVER ()
        OR started_at > max(started_at) OVER () - INTERVAL 12 HOUR
    ) ORDER BY started_at DESC, run_id"""


def failures_anchor(benchmark: str) -> str:
    return f"failures-{benchmark}"


def read_failures(snapshot: Snapshot, benchmark: str) -> list[RunRow]:
    """Of the latest batch, and of the twelve hours before the latest run. The newest first."""
    return snapshot.records(RUNS, _LATELY_FAILED, [benchmark])


def failures_section(
    snapshot: Snapshot, failed: Sequence[RunRow], varying: Sequence[str], title: str
) -> Section | None:
    """Repeats that ended alike are shown once."""
    if not failed:
        return None
    alike = defaultdict(list)
    for run in failed:
        alike[run.params, run.status, run.reason].append(run)
    logs = []
    for place, runs in enumerate(alike.values()):
        name = describe_some(runs[0].parameters, varying) or runs[0].benchmark
        logs.append(describe_failure(snapshot, runs, name, with_logs=place < _MOST_WITH_LOGS))
    anchor = failures_anchor(failed[0].benchmark)
    return Section(title=title, anchor=anchor, clusters={run.cluster for run in failed}, parts=logs)


def describe_failure(snapshot: Snapshot, runs: Sequence[RunRow], name: str, with_logs: bool = True) -> Log:
    """Of runs that ended alike, the newest first."""
    latest = runs[0]
    title = f"{name}: {counted(len(runs), 'run')} {latest.status.replace('_', ' ')}"
    tails = _read_tails(snapshot, latest) if with_logs else []
    sentences = [latest.reason, f"Run {latest.run_id} started at {format_minute(latest.started_at)} UTC."]
    if with_logs and not tails:
        sentences.append("The lake has no line of its log.")
    else:
        sentences.append(f"`gpulake show {latest.run_id} --log` prints its whole log.")
    return Log(title, " ".join(filter(None, sentences)), tails)


def _read_tails(snapshot: Snapshot, run: RunRow) -> list[LogTail]:
    """Where one command gave several runs, the first has the logs."""
    launches = (unit for unit in snapshot.runs if unit.endswith(f"/{run.launch_id}"))
    unit = next(launches, run.unit) if run.launch_id else run.unit
    return read_log_tails(snapshot.store, unit)
