"""The head of the page: what somebody should look at."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpulake.base.quantities import counted
from gpulake.base.times import DAY, HOUR, format_time
from gpulake.schemas.config.settings import Config
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.advice import recommendation_cells
from gpulake.tasks.report.html.elements import Item
from gpulake.tasks.report.verdicts import describe_regressions

Row = Mapping[str, Any]

_OVERDUE = 26 * HOUR
_MOST_SIZES = 3

_TROUBLED_RUNS = """
    SELECT benchmark, status, count(*) AS runs, arg_max(run_id, started_at) AS run_id,
        arg_max(reason, started_at) AS why
    FROM (
        SELECT *, max(started_at) OVER (PARTITION BY benchmark) AS newest FROM runs WHERE purpose <> 'proof'
    )
    WHERE started_at > newest - INTERVAL 12 HOUR AND epoch_ms(newest) > $1
        AND status <> 'cancelled' AND (status <> 'succeeded' OR quality = 'degraded')
    GROUP BY benchmark, status ORDER BY status = 'succeeded', benchmark"""
_TROUBLED_SOURCE = """
    SELECT source || ' ' || query || ': ' || coalesce(detail, status) FROM sources
    WHERE benchmark = $1 AND run_id = $2 AND status <> 'ok'
    ORDER BY status IN ('empty', 'unavailable'), status DESC LIMIT 1"""
_HOURS = """
    SELECT cluster, profile, epoch_ms(min(slot_start)) AS first, epoch_ms(max(slot_end)) AS last, count(*) AS hours,
        count(*) FILTER (status = 'partial') AS partial, count(*) FILTER (status = 'no_data') AS empty
    FROM harvests WHERE epoch_ms(slot_end) > $1 GROUP BY ALL ORDER BY ALL"""


def needs_attention(
    snapshot: Snapshot, config: Config, as_of: int, verdicts: Sequence[Row], sizes: Sequence[Row]
) -> list[Item]:
    regressions = [Item("regression", text, f"benchmark-{name}") for name, text in describe_regressions(verdicts)]
    return [*regressions, *_runs(snapshot, config, as_of), *_hours(snapshot, config, as_of), *_sizes(sizes)]


def _runs(snapshot: Snapshot, config: Config, as_of: int) -> Iterator[Item]:
    """Those of each benchmark's latest night."""
    for row in snapshot.sql(_TROUBLED_RUNS, [as_of - 7 * DAY]).to_pylist():
        is_degraded, why = row["status"] == "succeeded", row["why"]
        if is_degraded:
            why = "".join(snapshot.sql(_TROUBLED_SOURCE, [row["benchmark"], row["run_id"]])[0].to_pylist())
        runs = counted(row["runs"], f"{'degraded' if is_degraded else row['status'].replace('_', '-')} run")
        text = f"{row['benchmark']} has {runs}. {why} See `gpulake show {row['run_id']}`."
        yield Item("degraded" if is_degraded else "failed", text, f"benchmark-{row['benchmark']}")
    for row in snapshot.sql(
        "SELECT benchmark, epoch_ms(max(ended_at)) AS last FROM runs GROUP BY ALL ORDER BY ALL"
    ).to_pylist():
        if (one := config.benchmarks.get(row["benchmark"])) and one.nightly and row["last"] < as_of - _OVERDUE:
            yield Item("missing", f"{row['benchmark']} has not run since {format_time(row['last'])[:-3]} UTC.")


def _hours(snapshot: Snapshot, config: Config, as_of: int) -> Iterator[Item]:
    rows = snapshot.sql(_HOURS, [as_of - config.collect.horizon]).to_pylist()
    for profile in set(config.collect.profiles) - {row["profile"] for row in rows if row["cluster"] == config.cluster}:
        yield Item("missing", f"No recent hour of {profile} has landed. Run `gpulake collect`.")
    for row in rows:
        counts = {"missing": (row["last"] - row["first"]) // HOUR - row["hours"], "partial": row["partial"]}
        counts["without data"] = row["empty"]
        words = [f"{counted(count, 'hour')} {what}" for what, count in counts.items() if count]
        words += [f"nothing since {format_time(row['last'])[:-3]} UTC"] if row["last"] < as_of - _OVERDUE else []
        if words:
            yield Item("missing", f"{row['profile']} on {row['cluster']} has {', '.join(words)}.")


def _sizes(rows: Sequence[Row]) -> Iterator[Item]:
    """The rows come with the largest saving first."""
    short = [row for row in reversed(rows) if _must_grow(row)]
    for one in recommendation_cells(short[:_MOST_SIZES]):
        yield Item(
            "grow", f"{one['workload']} needs more {one['resource']}: {one['now']} → {one['advised']}.", "sizing"
        )
    for one in recommendation_cells([row for row in rows if (row["saving"] or 0) > 0][:_MOST_SIZES]):
        text = f"{one['workload']}, {one['resource']}: {one['now']} → {one['advised']} saves {one['saves']}."
        yield Item("saving", text, "sizing")


def _must_grow(row: Row) -> bool:
    was_killed = json.loads(row["evidence"]).get("oom_kills") and (row["limit_value"] or 0) > (
        row["current_limit"] or 0
    )
    return bool(was_killed or (row["saving"] or 0) < 0)
