"""What else differs between two sets of runs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from gpulake.schemas.words import quantity
from gpulake.tasks.advise.regressions.series import Row
from gpulake.tasks.lake.query import Snapshot

_SIGNALS = (
    "gpu_sm_clock_hertz",
    "gpu_memory_clock_hertz",
    "gpu_power_throttled_seconds",
    "gpu_thermal_throttled_seconds",
    "gpu_temperature_celsius",
    "gpu_power_watts",
    "gpu_power_limit_watts",
    "gpu_busy_ratio",
    "gpu_sm_active_ratio",
    "gpu_dram_active_ratio",
    "cpu_used_cores",
    "cpu_throttled_cores",
    "node_cpu_used_cores",
    "kv_cache_used_ratio",
    "prefix_cache_hit_ratio",
    "waiting_requests",
    "preempted_requests",
)
_LEAST_MOVE = 0.03
_MOST_MOVES = 3


def what_changed(snapshot: Snapshot, before: Sequence[Row], after: Sequence[Row], with_telemetry: bool) -> list[str]:
    if not before or not after:
        return []
    where, values = "benchmark = $1 AND dt >= $2 AND list_contains($3, run_id)", _filter([*before, *after])
    found = list(_facts(before[-1], after[-1]))
    if with_telemetry:
        query = f"SELECT run_id, max(driver) AS driver FROM devices WHERE {where} AND assigned GROUP BY ALL"
        drivers = {row["run_id"]: row["driver"] for row in snapshot.sql(query, values).to_pylist()}
        found += _differs("driver", drivers.get(before[-1]["run_id"]), drivers.get(after[-1]["run_id"]))
        found += _telemetry(snapshot.sql(_means(where), values).to_pylist(), {run["run_id"] for run in after})
    return found


def _filter(runs: Sequence[Row]) -> list[object]:
    return [runs[0]["benchmark"], min(run["dt"] for run in runs), [run["run_id"] for run in runs]]


def _facts(then: Row, now: Row) -> Iterator[str]:
    yield from _differs("commit", *((run["git_commit"] or "")[:10] for run in (then, now)))
    for column in ("image", "hardware", "resources"):
        yield from _differs(column, then[column], now[column])
    for column, word in (("params", "parameter"), ("tags", "tag")):
        old, new = json.loads(then[column]), json.loads(now[column])
        for name in sorted(old.keys() | new.keys()):
            yield from _differs(f"{word} {name}", old.get(name), new.get(name))
    if "throttl" in now["notes"].lower() and "throttl" not in then["notes"].lower():
        yield "the GPU was throttled"


def _differs(what: str, then: object, now: object) -> Iterator[str]:
    if then != now:
        yield f"{what} {'none' if then in (None, '') else then} → {'none' if now in (None, '') else now}"


def _means(where: str) -> str:
    """Of the run's own GPUs. A counter other than CPU time counts by its growth."""
    return f"""
        SELECT run_id, signal, any_value(unit) AS unit, avg(coalesce(mean_value, increase)) AS value
        FROM (SELECT * FROM summaries WHERE {where}) AS series
        WHERE signal IN {_SIGNALS} AND coalesce(mean_value, increase) IS NOT NULL AND (gpu_uuid IS NULL
            OR (run_id, gpu_uuid) IN (SELECT (run_id, gpu_uuid) FROM devices WHERE {where} AND assigned))
        GROUP BY run_id, signal"""


def _telemetry(rows: Sequence[Row], later: set[str]) -> list[str]:
    """The signals that left their earlier range, those that moved most first."""
    sides: dict[tuple[str, str], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for row in rows:
        sides[row["signal"], row["unit"]][row["run_id"] in later].append(row["value"])
    moves = []
    for (signal, unit), (before, after) in sides.items():
        if before and after and not min(before) <= (now := median(after)) <= max(before):
            then = median(before)
            if (move := abs(now - then) / max(abs(now), abs(then))) >= _LEAST_MOVE:
                moves.append((move, f"{signal} {quantity(then, unit)} → {quantity(now, unit)}"))
    return [words for _, words in sorted(moves, reverse=True)[:_MOST_MOVES]]
