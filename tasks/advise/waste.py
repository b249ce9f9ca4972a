"""The rows of `gpu_hours`, and their sums by workload, job, user, node or owner."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpulake.base.errors import UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.base.times import HOUR, Window
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.records.gpu_hours import ClusterHours, GpuHours, Waste
from gpulake.schemas.records.job import StalledJob
from gpulake.schemas.telemetry.workloads import owner_labels_in
from gpulake.tasks.lake.sql_text import DUCKDB, literal
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import Sql

BY_HOLDER = ("workload", "job")
BY_ACCOUNTING = ("user", "account", "partition")
GROUPINGS = (*BY_HOLDER, *BY_ACCOUNTING, "namespace", "node", "model")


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


def stalled_jobs(rows: Sequence[GpuHours]) -> Iterator[StalledJob]:
    """A GPU that names no holder stands for its node."""
    stalled = (row for row in rows if row.stalled_gpu_hours)
    by_job = grouped(stalled, lambda row: (row.cluster, row.namespace, row.job or row.workload or row.node or ""))
    for (cluster, namespace, job), own in by_job.items():
        yield StalledJob(
            cluster=cluster,
            namespace=namespace,
            job=job,
            stalled_gpu_hours=sum(row.stalled_gpu_hours or 0 for row in own),
            stalled_since=min(row.stalled_since or row.first_seen for row in own),
            stalled_until=max(row.stalled_until or row.last_seen for row in own),
        )


def check_grouping(by: str, label_names: Sequence[str]) -> None:
    known = [*GROUPINGS, *label_names]
    if by not in known:
        raise UsageError(f'Cannot group by "{by}". {suggest(by, known)} A label must be one of `owner_labels`.')


@dataclass(frozen=True)
class FleetHours:
    """A period's GPU-hours. A month of them is too many for Python, so they stay a table."""

    clusters: Sequence[Models]
    """Each has its rows of `gpu_hours` as the value `hours`."""
    collected: Mapping[str, Collection[int]]
    """By cluster, the starts of the hours that are in the lake."""

    def add_up(self, by: str, target_utilization: float, label_names: Sequence[str] = ()) -> list[Waste]:
        """The most unused hours first, and unallocated GPUs last. Jobs go by their lost FLOPS, where known."""
        arguments = {"grouping": _name_for(by, label_names), "is_by_holder": by in BY_HOLDER}
        sums = [
            row
            for models in self.clusters
            for row in models.rows(Waste, "waste", **arguments, target_utilization=target_utilization)
        ]

        def order(row: Waste) -> tuple[bool, float, float, str, str]:
            lost = max(row.unused_gpu_hours, row.flops_lost_gpu_hours or 0) if by == "job" else row.unused_gpu_hours
            return (
                row.is_unallocated,
                -round(lost, 9),
                -round(row.held_gpu_hours, 9),
                row.namespace or "",
                row.name or "",
            )

        return sorted(sums, key=order)

    def totals(self) -> list[ClusterHours]:
        totals = []
        for models in self.clusters:
            for sums in models.table("cluster_hours").to_pylist():
                period = Window(sums.pop("start"), sums.pop("end"))
                accounted = models.over(period).table("accounted_hours")[0][0].as_py()
                hours = range(period.start // HOUR * HOUR, period.end, HOUR)
                missing = sum(hour not in self.collected[models.cluster] for hour in hours)
                totals.append(ClusterHours(**sums, period=period, missing_hours=missing, accounted_gpu_hours=accounted))
        return totals


def units_needed(peak_busy: float, unit: float, target_utilization: float) -> int:
    """How many devices or replicas of a size carry a peak."""
    return math.ceil(round(peak_busy / target_utilization / unit, 6))


def _name_for(by: str, label_names: Sequence[str]) -> Sql:
    """A pod's label `user` and a Slurm job's user are one column."""
    is_label = by in label_names and by not in ("workload", "namespace", "node", "model")
    sources = [f"owner_labels ->> {literal(by)}"] * is_label + [DUCKDB.identifier(by)] * (by in GROUPINGS)
    return Sql(f"coalesce({', '.join(sources)})")
