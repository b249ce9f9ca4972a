"""The pipeline's own health."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from gpulake.base.times import HOUR, SECOND, Window, now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import LandedHours
from gpulake.schemas.records.purpose import IS_ORDINARY_SQL
from gpulake.schemas.records.steps import RunStatus
from gpulake.tasks.engine.limits import read_limits
from gpulake.tasks.exporter.server import Family, Point
from gpulake.tasks.lake.days import landed_hours
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.lake.spool import Spool

LAST_SUCCESS = Family(
    "gpulake_last_success_timestamp_seconds", "When a benchmark last succeeded; 0 for a nightly one that never has."
)
RECENT_RUNS = Family("gpulake_recent_runs", "A benchmark's runs that ended in the last 24 hours, by status.")
DEGRADED = Family("gpulake_recent_degraded_runs", "How many of them are degraded.")
BEHIND = Family(
    "gpulake_collect_behind_seconds", "The time since the end of a profile's newest hour, at most the horizon."
)
MISSING = Family(
    "gpulake_collect_missing_slots",
    "Hours not landed between a profile's first and newest in the horizon.",
)
FLAGGED = Family("gpulake_recent_flagged_rows", "Flagged samples of the last 24 hours, by benchmark or by profile.")
SPOOL_ENTRIES = Family("gpulake_spool_entries", "Runs and hours in the spool that no gpulake is working on.")
SPOOL_BYTES = Family("gpulake_spool_bytes", "The size of the spool.")
LIMIT_RUNNING = Family("gpulake_limit_running", "Slots in use of a Prefect concurrency limit.")
LIMIT_MAXIMUM = Family("gpulake_limit_maximum", "Its slots.")
LIMIT_PERCENT = Family("gpulake_limit_used_percent", "The percentage of its slots in use; absent for a limit of 0.")

_IS_RECENT = "ended_at > now() - INTERVAL 24 HOUR"
_BY_BENCHMARK = f"""
    SELECT benchmark, epoch(max(ended_at) FILTER (status = 'succeeded')) AS last_success,
        list(status) FILTER ({_IS_RECENT}) AS statuses,
        count(*) FILTER ({_IS_RECENT} AND quality = 'degraded') AS degraded
    FROM runs WHERE cluster = $1 AND {IS_ORDINARY_SQL} AND pull_request IS NULL GROUP BY ALL"""
_FLAGGED_IN_RUNS = f"""
    SELECT sources.benchmark, sum(flagged)::BIGINT AS flagged FROM sources JOIN runs USING (run_id)
    WHERE cluster = $1 AND sources.dt >= current_date - 2 AND {_IS_RECENT} GROUP BY ALL"""


class _RecentRuns(NamedTuple):
    benchmark: str
    last_success: float | None = None
    statuses: list[RunStatus] | None = None
    degraded: int = 0


def lake_health(config: Config) -> Iterator[Point]:
    snapshot = Snapshot(config, Window(now() - config.collect.horizon - HOUR, now()))
    yield from _benchmarks_health(snapshot, config)
    yield from _collect_health(snapshot, config)


def _benchmarks_health(snapshot: Snapshot, config: Config) -> Iterator[Point]:
    benchmarks = {name: _RecentRuns(name) for name in config.benchmarks}
    benchmarks |= {runs.benchmark: runs for runs in snapshot.rows(_RecentRuns, _BY_BENCHMARK, [config.cluster])}
    for name, runs in benchmarks.items():
        labels = {"benchmark": name}
        is_nightly = name in config.benchmarks and config.benchmarks[name].nightly
        if is_nightly or runs.last_success:
            yield LAST_SUCCESS.at(runs.last_success or 0, labels | {"nightly": str(is_nightly).lower()})
        for status in get_args(RunStatus):
            yield RECENT_RUNS.at((runs.statuses or []).count(status), labels | {"status": status})
        yield DEGRADED.at(runs.degraded, labels)
    for row in snapshot.sql(_FLAGGED_IN_RUNS, [config.cluster]).to_pylist():
        yield FLAGGED.at(row["flagged"], {"benchmark": row["benchmark"]})


def _collect_health(snapshot: Snapshot, config: Config) -> Iterator[Point]:
    horizon = now() - config.collect.horizon
    profiles = {own.profile: own for own in landed_hours(snapshot, horizon) if own.cluster == config.cluster}
    for name in config.collect.profiles:
        landed = profiles.get(name, LandedHours(config.cluster, name, first=horizon, last=horizon))
        labels = {"profile": name}
        yield BEHIND.at((now() - landed.last) / SECOND, labels)
        yield MISSING.at(landed.missing, labels)
        if landed.flagged is not None:
            yield FLAGGED.at(landed.flagged, labels)


def spool_health(config: Config) -> Iterator[Point]:
    spool = Spool(config)
    yield SPOOL_ENTRIES.at(spool.count_abandoned())
    yield SPOOL_BYTES.at(spool.size())


def limits() -> Iterator[Point]:
    for limit in read_limits():
        labels = {"name": limit.name}
        yield LIMIT_RUNNING.at(limit.running, labels)
        yield LIMIT_MAXIMUM.at(limit.maximum, labels)
        if limit.maximum:
            yield LIMIT_PERCENT.at(100 * limit.running / limit.maximum, labels)
