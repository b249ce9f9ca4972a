"""What else differs between two sets of runs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from gpulake.base.quantities import quantity
from gpulake.schemas.tables import DEVICES, SUMMARIES
from gpulake.tasks.advise.regressions.configurations import Row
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
_MOST_RUNS = 5  # of each side


def what_changed(snapshot: Snapshot, before: Sequence[Row], after: Sequence[Row], with_telemetry: bool) -> list[str]:
    if not before or not after:
        return []
    found = list(_facts(before[-1], after[-1]))
    if with_telemetry:
        then, now = ([_Telemetry.of(snapshot, run) for run in side[-_MOST_RUNS:]] for side in (before, after))
        found += [*_differs("driver", then[-1].driver, now[-1].driver), *_moves(then, now)]
    return found


class _Telemetry(NamedTuple):
    driver: str | None
    means: dict[tuple[str, str], float]
    """By signal and unit, of the run's own GPUs. A counter other than CPU time counts by its growth."""

    @classmethod
    def of(cls, snapshot: Snapshot, run: Row) -> "_Telemetry":
        unit = f"dt={run['dt']}/benchmark={run['benchmark']}/{run['run_id']}"
        devices = [one for one in snapshot.of_run(DEVICES, unit).to_pylist() if one["assigned"]]
        ours, values = {None, *(one["gpu_uuid"] for one in devices)}, defaultdict(list)
        for row in snapshot.of_run(SUMMARIES, unit).to_pylist():
            value = row["increase"] if row["mean_value"] is None else row["mean_value"]
            if row["signal"] in _SIGNALS and row["gpu_uuid"] in ours and value is not None:
                values[row["signal"], row["unit"]].append(value)
        return cls(devices[0]["driver"] if devices else None, {key: fmean(own) for key, own in values.items()})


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


def _moves(earlier: Sequence[_Telemetry], later: Sequence[_Telemetry]) -> list[str]:
    """The signals that left their earlier range, those that moved most first."""
    moves = []
    for key in earlier[-1].means.keys() & later[-1].means.keys():
        before, after = ([one.means[key] for one in side if key in one.means] for side in (earlier, later))
        then, now, (signal, unit) = median(before), median(after), key
        if (
            not min(before) <= now <= max(before)
            and (move := abs(now - then) / (max(abs(now), abs(then)) or 1)) >= _LEAST_MOVE
        ):
            moves.append((move, f"{signal} {quantity(then, unit)} → {quantity(now, unit)}"))
    return [words for _, words in sorted(moves, reverse=True)[:_MOST_MOVES]]
