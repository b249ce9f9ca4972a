"""What else differs between two sets of runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean, median
from typing import NamedTuple

from gpulake.base.quantities import quantity
from gpulake.base.text import compact_json
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.steps import Resources
from gpulake.schemas.tables.runs import DEVICES, SUMMARIES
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


def what_changed(
    snapshot: Snapshot, before: Sequence[RunRow], after: Sequence[RunRow], with_telemetry: bool
) -> list[str]:
    if not before or not after:
        return []
    found = list(_facts(before[-1], after[-1]))
    if with_telemetry:
        earlier = [_Telemetry.of(snapshot, run) for run in before[-_MOST_RUNS:]]
        later = [_Telemetry.of(snapshot, run) for run in after[-_MOST_RUNS:]]
        found += [*_differs("driver", earlier[-1].driver, later[-1].driver), *_moves(earlier, later)]
    return found


class _Telemetry(NamedTuple):
    driver: str | None
    means: dict[tuple[str, str | None], float]
    """By signal and unit, of the run's own GPUs. A counter other than CPU time counts by its growth."""

    @classmethod
    def of(cls, snapshot: Snapshot, run: RunRow) -> "_Telemetry":
        devices = [device for device in DEVICES.to_records(snapshot.of_run(DEVICES, run.unit)) if device.assigned]
        own_gpus = {None, *(device.gpu_uuid for device in devices)}
        values = defaultdict(list)
        for summary in SUMMARIES.to_records(snapshot.of_run(SUMMARIES, run.unit)):
            value = summary.increase if summary.mean_value is None else summary.mean_value
            if summary.signal in _SIGNALS and summary.gpu_uuid in own_gpus and value is not None:
                values[summary.signal, summary.unit].append(value)
        return cls(devices[0].driver if devices else None, {key: fmean(own) for key, own in values.items()})


def _describe_size(size: Resources | None) -> str | None:
    return compact_json({name: value for name, value in asdict(size).items() if value}) if size else None


def _facts(old: RunRow, new: RunRow) -> Iterator[str]:
    yield from _differs("commit", (old.git_commit or "")[:10], (new.git_commit or "")[:10])
    yield from _differs("image", old.image, new.image)
    yield from _differs("hardware", old.hardware, new.hardware)
    yield from _differs("resources", _describe_size(old.resources), _describe_size(new.resources))
    for name in sorted({*old.parameters, *new.parameters}):
        yield from _differs(f"parameter {name}", old.parameters.get(name), new.parameters.get(name))
    for name in sorted({*old.tags, *new.tags}):
        yield from _differs(f"tag {name}", old.tags.get(name), new.tags.get(name))
    if new.was_throttled and not old.was_throttled:
        yield "the GPU was throttled"


def _differs(what: str, old: object, new: object) -> Iterator[str]:
    def shown(value: object) -> object:
        return "none" if value in (None, "") else value

    if old != new:
        yield f"{what} {shown(old)} → {shown(new)}"


def _moves(earlier: Sequence[_Telemetry], later: Sequence[_Telemetry]) -> list[str]:
    """The signals that left their earlier range, those that moved most first."""
    moves = []
    for key in earlier[-1].means.keys() & later[-1].means.keys():
        signal, unit = key
        before = [run.means[key] for run in earlier if key in run.means]
        old = median(before)
        new = median(run.means[key] for run in later if key in run.means)
        move = abs(new - old) / (max(abs(new), abs(old)) or 1)
        if move >= _LEAST_MOVE and not min(before) <= new <= max(before):
            moves.append((move, f"{signal} {quantity(old, unit)} → {quantity(new, unit)}"))
    return [words for _, words in sorted(moves, reverse=True)[:_MOST_MOVES]]
