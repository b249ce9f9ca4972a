"""The rows of `gpu_hours`, and their sums by workload, namespace, node, model or owner."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.base.errors import UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.base.times import HOUR, MINUTE, Window
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.records.gpu_hours import GpuHours, Waste
from gpulake.schemas.telemetry.workloads import owner_labels_in
from gpulake.tasks.models import Models

GROUPINGS = ("workload", "namespace", "node", "model")

_LEAST_IDLE = 30 * MINUTE
_STILL_THERE_WITHIN = 15 * MINUTE


class _Group(NamedTuple):
    cluster: str
    namespace: str | None
    name: str | None
    is_unallocated: bool


def count_gpu_hours(models: Models, label_names: Sequence[str], prices: Prices) -> list[GpuHours]:
    rows = []
    for held in models.table("held_hours").to_pylist():
        owner_labels, price = owner_labels_in(held.pop("labels"), label_names), prices.of_gpu(held["model"])
        held_cost, unused_cost = (
            price * held[f"{kind}_gpu_hours"] if price is not None else None for kind in ("held", "unused")
        )
        rows.append(
            GpuHours(
                cluster=models.cluster, owner_labels=owner_labels, held_cost=held_cost, unused_cost=unused_cost, **held
            )
        )
    return rows


def check_grouping(by: str, label_names: Sequence[str]) -> None:
    known = [*GROUPINGS, *label_names]
    if by not in known:
        raise UsageError(f'Cannot group by "{by}". {suggest(by, known)} A label must be one of `owner_labels`.')


def add_up(rows: Sequence[GpuHours], by: str, target_utilization: float) -> list[Waste]:
    """The most unused hours first, and unallocated GPUs last."""
    groups = grouped(rows, lambda row: _group_of(row, by))
    periods = periods_of(rows)

    sums = []
    for group, own in groups.items():
        waste = _total(group, own, periods[group.cluster])
        if by == "workload" and not group.is_unallocated:
            waste = _with_demand(waste, own, target_utilization)
            waste = replace(waste, idle_since=_idle_since(own, periods[group.cluster]))
        sums.append(waste)
    return sorted(sums, key=lambda waste: (waste.is_unallocated, -waste.unused_gpu_hours, -waste.held_gpu_hours))


def periods_of(rows: Iterable[GpuHours]) -> dict[str, Window]:
    """By cluster, the time that the rows span."""
    periods: dict[str, Window] = {}
    for row in rows:
        known = periods.get(row.cluster, Window(row.first_seen, row.last_seen))
        periods[row.cluster] = Window(min(known.start, row.first_seen), max(known.end, row.last_seen))
    return periods


def units_needed(peak_busy: float, unit: float, target_utilization: float) -> int:
    """How many devices or replicas of a size carry a peak."""
    return math.ceil(round(peak_busy / target_utilization / unit, 6))


def _group_of(row: GpuHours, by: str) -> _Group:
    names = {"workload": row.workload, "namespace": row.namespace, "node": row.node, "model": row.model}
    name = names[by] if by in names else row.owner_labels.get(by)
    return _Group(row.cluster, row.namespace if by == "workload" else None, name, row.is_unallocated)


def _total(group: _Group, rows: Sequence[GpuHours], period: Window) -> Waste:
    held = sum(row.held_gpu_hours for row in rows)
    is_priced = all(row.held_cost is not None for row in rows)
    signals = sorted({row.activity_signal for row in rows if row.activity_signal})
    return Waste(
        cluster=group.cluster,
        namespace=group.namespace,
        name=group.name,
        is_unallocated=group.is_unallocated,
        held_gpu_hours=held,
        busy_gpu_hours=sum(row.busy_gpu_hours for row in rows),
        unused_gpu_hours=sum(row.unused_gpu_hours for row in rows),
        unmeasured_gpu_hours=sum(row.unmeasured_gpu_hours for row in rows),
        activity_signal=", ".join(signals) or None,
        held_cost=sum(row.held_cost or 0 for row in rows) if is_priced else None,
        unused_cost=sum(row.unused_cost or 0 for row in rows) if is_priced else None,
        mean_gpus=held * HOUR / (period.end - period.start),
    )


def _with_demand(waste: Waste, rows: Sequence[GpuHours], target_utilization: float) -> Waste:
    """With most of its time unmeasured, a workload's peak is not known."""
    peaks = [row.workload_peak_gpus for row in rows if row.workload_peak_gpus is not None]
    if not peaks or waste.unmeasured_gpu_hours > waste.held_gpu_hours / 2:
        return waste
    device = max(row.device_share or 0 for row in rows)
    needed = units_needed(max(peaks), device, target_utilization) * device
    return replace(waste, peak_busy_gpus=max(peaks), gpus_needed=needed)


def _idle_since(rows: Sequence[GpuHours], period: Window) -> int | None:
    """Only of a workload all of whose GPUs are still measured at the period's end."""
    recently = period.end - _STILL_THERE_WITHIN
    still_measured = [row for row in rows if row.last_measured and row.last_measured >= recently]
    still_held = [row for row in rows if row.last_seen == period.end]
    if not still_measured or any(row not in still_measured for row in still_held):
        return None
    first_measured = min(row.first_seen for row in rows if row.last_measured)
    since = max((row.last_busy for row in rows if row.last_busy), default=first_measured)
    return since if since <= period.end - _LEAST_IDLE else None
