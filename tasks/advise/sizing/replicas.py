"""Workloads whose replicas together need far fewer GPUs than they hold. Fewer replicas beat smaller slices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.base.text import counted
from gpulake.schemas.choices import Term
from gpulake.schemas.records.recommendation import Recommendation, Subject
from gpulake.tasks.advise.sizing.pods import ContainerKey, numbered
from gpulake.tasks.advise.waste import units_needed
from gpulake.tasks.models import Models

_KINDS_WITH_REPLICAS = ("Deployment", "StatefulSet", "ReplicaSet", None)
_FAR_FEWER = 0.5


class _Demand(NamedTuple):
    """Of one workload in one term, in its own devices."""

    number: int
    term: Term
    peak: float
    measured_share: float


def with_fewer_replicas(
    rows: Sequence[Recommendation],
    members: Mapping[Subject, Sequence[ContainerKey]],
    models: Models,
    target_utilization: float,
) -> list[Recommendation]:
    subjects = list(dict.fromkeys(row.subject for row in rows if _could_shrink(row)))
    if not subjects:
        return list(rows)
    containers = numbered([members[subject] for subject in subjects])
    demands = {
        (subjects[own.number], own.term): own for own in models.rows(_Demand, "replica_demand", containers=containers)
    }

    advised = []
    for row in rows:
        demand = demands.get((row.subject, row.term)) if _could_shrink(row) else None
        advised.append(_with_replicas(row, demand, target_utilization) if demand else row)
    return advised


def _could_shrink(row: Recommendation) -> bool:
    is_replicated = row.workload_kind in _KINDS_WITH_REPLICAS and (row.current_replicas or 0) >= 2
    return row.resource == "gpu" and is_replicated and not row.is_idle


def _with_replicas(row: Recommendation, demand: _Demand, target_utilization: float) -> Recommendation:
    replicas = round(row.current_replicas or 0)
    devices_each = max(round(row.current_request or 1), 1)
    needed = max(units_needed(demand.peak, devices_each, target_utilization), 1)
    if needed > _FAR_FEWER * replicas or demand.measured_share < 0.8:
        return row
    held = counted(replicas * devices_each, "GPU" if row.current_profile in (None, "whole") else "slice")
    words = (
        f"Run fewer replicas first: its {replicas:,} replicas hold {held}, and did the work of {demand.peak:.3g} in "
        f"their busiest five minutes. {needed:,} would carry that at {target_utilization:.0%} utilisation. The size "
        f"that follows is for all {replicas:,}, so do not do both."
    )
    return replace(row, replicas_needed=needed, reason=f"{words} {row.reason}")
