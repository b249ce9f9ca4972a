"""The rows of `gpu_hours`, and their sums by workload, job, user, node or owner."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpulake.base.errors import UsageError, suggest
from gpulake.base.groups import grouped
from gpulake.base.times import HOUR, Window
from gpulake.schemas.config.prices import PriceList
from gpulake.schemas.records.advice import HourlyUse, Whose
from gpulake.schemas.records.gpu_hours import ClusterHours, GpuHours, Waste
from gpulake.schemas.records.job import StalledJob
from gpulake.schemas.tables import GPU_HOURS
from gpulake.schemas.telemetry.workloads import owner_labels_in
from gpulake.tasks.lake.days import FleetDay
from gpulake.tasks.lake.sql_text import DUCKDB, literal
from gpulake.tasks.models import Models
from gpulake.tasks.models.values import Sql

BY_HOLDER = ("workload", "job")
BY_ACCOUNTING = ("user", "account", "partition")
GROUPINGS = (*BY_HOLDER, *BY_ACCOUNTING, "namespace", "node", "model")

_NAMES_BY_HOUR = {
    "cluster": "''",
    "gpu": "gpu_uuid",
    "workload": "concat_ws('/', namespace, workload)",
    "job": "concat_ws('/', namespace, job)",
}


def count_gpu_hours(models: Models, label_names: Sequence[str]) -> pa.Table:
    """Rows of `gpu_hours`, with no prices yet."""
    rows = []
    for held in models.table("held_hours").to_pylist():
        owner_labels = owner_labels_in(held.pop("labels"), label_names)
        rows.append(GpuHours(cluster=models.cluster, owner_labels=owner_labels, **held))
    return GPU_HOURS.from_records(rows)


def with_costs(rows: pa.Table, day: FleetDay, prices: PriceList, landed: pa.Table | None) -> pa.Table:
    """`landed` has the day's rows in the lake, which may be out of date but for their prices."""
    kept = landed_prices(landed) if landed is not None else {}
    models = rows["model"].cast(pa.string())
    distinct = models.unique()
    by_model = [prices.of_gpu_on_day(day.cluster, day.start, name, kept.get(name)) for name in distinct.to_pylist()]
    hourly = pa.array(by_model, pa.float64()).take(pc.index_in(models, distinct, skip_nulls=False))
    for kind in ("held", "unused"):
        place = rows.schema.get_field_index(f"{kind}_cost")
        rows = rows.set_column(place, rows.field(place), pc.multiply(rows[f"{kind}_gpu_hours"], hourly))
    return rows


def landed_prices(rows: pa.Table) -> dict[str | None, float]:
    """By model, of those that have one."""
    priced = rows.select(["model", "held_cost", "held_gpu_hours"]).filter(pc.field("held_cost") > 0)
    sums = priced.group_by("model").aggregate([("held_cost", "sum"), ("held_gpu_hours", "sum")])
    return {row["model"]: round(row["held_cost_sum"] / row["held_gpu_hours_sum"], 9) for row in sums.to_pylist()}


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


def check_grouping(names: Sequence[str], label_names: Sequence[str]) -> None:
    known = [*GROUPINGS, *label_names]
    for by in names:
        if by not in known:
            raise UsageError(f'Cannot group by "{by}". {suggest(by, known)} A label must be one of `owner_labels`.')


@dataclass(frozen=True)
class FleetHours:
    """A period's GPU-hours. A month of them is too many for Python, so they stay a table."""

    clusters: Sequence[Models]
    """Each has its rows of `gpu_hours` as the value `hours`."""
    collected: Mapping[str, Collection[int]]
    """By cluster, the starts of the hours in which the lake has its GPUs."""
    period: Window
    """The one that was asked for."""

    def add_up(self, by: Sequence[str], target_utilization: float, label_names: Sequence[str] = ()) -> list[Waste]:
        """In the order of `most_unused_first`."""
        holder = next((_name_for(name, label_names) for name in BY_HOLDER if name in by), Sql("NULL::VARCHAR"))
        arguments = {
            "grouping": Sql(f"[{', '.join(_name_for(name, label_names) for name in by)}]"),
            "holder": holder,
            "is_whole": len(by) == 1,
            "target_utilization": target_utilization,
        }
        rows, start, end = [], self.period.start, self.period.end
        for models in self.clusters:
            coverage = self.coverages.get(models.cluster, 0)
            for sums in models.table("waste", "* EXCLUDE (unit)", **arguments).to_pylist():
                group = dict(zip(by, sums.pop("names"), strict=True))
                rows.append(Waste(group=group, coverage=coverage, period_start=start, period_end=end, **sums))
        return most_unused_first(rows)

    @property
    def coverages(self) -> dict[str, float]:
        """By cluster, the share of the period that the lake has."""
        start, end = self.period.start, self.period.end
        return {
            cluster: sum(min(hour + HOUR, end) - max(hour, start) for hour in hours) / (end - start)
            for cluster, hours in sorted(self.collected.items())
        }

    def hourly_use(self, wanted: Iterable[Whose]) -> dict[Whose, list[HourlyUse]]:
        """The clusters need their `hourly_time` as a value."""
        hourly: dict[Whose, list[HourlyUse]] = {}
        by_cluster = {models.cluster: models for models in self.clusters}
        for (cluster, by), own in grouped(wanted, lambda whose: whose[:2]).items():
            arguments = {"whose": Sql(_NAMES_BY_HOUR[by]), "names": [whose.name for whose in own]}
            for row in (
                by_cluster[cluster].table("hourly_use", "*", **arguments).to_pylist() if cluster in by_cluster else ()
            ):
                hourly.setdefault(Whose(cluster, by, row.pop("name")), []).append(HourlyUse(**row))
        return hourly

    def no_hours(self) -> Waste:
        hours: dict[str, Any] = {
            f"{kind}_gpu_hours": 0 for kind in ("held", "busy", "unused", "unmeasured", "unpriced")
        }
        return Waste(
            cluster=None,
            group={},
            is_unallocated=False,
            activity_signal=None,
            held_cost=None,
            unused_cost=None,
            mean_gpus=0,
            period_start=self.period.start,
            period_end=self.period.end,
            coverage=0,
            **hours,
        )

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


def most_unused_first(rows: Iterable[Waste]) -> list[Waste]:
    """Unallocated GPUs come last. Jobs go by their lost FLOPS, where known."""

    def order(row: Waste) -> tuple[bool, float, float, list[str]]:
        lost = max(row.unused_gpu_hours, row.flops_lost_gpu_hours or 0) if "job" in row.group else row.unused_gpu_hours
        names = [name or "" for name in (row.namespace, *row.group.values())]
        return row.is_unallocated, -round(lost, 9), -round(row.held_gpu_hours, 9), names

    return sorted(rows, key=order)


def most_stalled_first(rows: Iterable[Waste]) -> list[Waste]:
    """Only those that were stalled."""
    return sorted((row for row in rows if row.stalled_gpu_hours), key=lambda row: -row.stalled_gpu_hours)


def units_needed(peak_busy: float, unit: float, target_utilization: float) -> int:
    """How many devices or replicas of a size carry a peak."""
    return math.ceil(round(peak_busy / target_utilization / unit, 6))


def _name_for(by: str, label_names: Sequence[str]) -> Sql:
    """A pod's label `user` and a Slurm job's user are one column."""
    is_label = by in label_names and by not in ("workload", "namespace", "node", "model")
    sources = [f"owner_labels ->> {literal(by)}"] * is_label + [DUCKDB.identifier(by)] * (by in GROUPINGS)
    return Sql(f"coalesce({', '.join(sources)})")
