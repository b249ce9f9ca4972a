"""Workloads whose replicas together need far fewer GPUs than they hold. Fewer replicas beat smaller slices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.base.quantities import counted
from gpulake.schemas.choices import Term
from gpulake.schemas.records.recommendation import TERMS, Recommendation, Subject
from gpulake.tasks.advise.fleet.boards import device_activity
from gpulake.tasks.advise.fleet.waste import units_needed
from gpulake.tasks.advise.lookback import Lookback
from gpulake.tasks.advise.sizing.pods import ContainerKey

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
    lookback: Lookback,
    target_utilization: float,
) -> list[Recommendation]:
    subjects = list(dict.fromkeys(row.subject for row in rows if _could_shrink(row)))
    if not subjects:
        return list(rows)
    found = _read_demand(lookback, [members[subject] for subject in subjects])
    demands = {(subjects[demand.number], demand.term): demand for demand in found}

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


def _read_demand(lookback: Lookback, members: Sequence[Sequence[ContainerKey]]) -> list[_Demand]:
    """A device that is unmeasured for a while is taken to be as busy as the workload's others."""
    containers = [(*key, number) for number, keys in enumerate(members) for key in keys]
    lookback.lend("replicas", containers, namespace="string", pod="string", container="string", number="int32")
    starts = [(term, lookback.window.end - length) for term, length in TERMS.items()]
    lookback.lend("terms", starts, term="string", term_start="int64")
    query = f"""
        WITH summed AS (
            SELECT number, start, sum(seconds) AS held, sum(measured_seconds) AS measured,
                sum(busy * measured_seconds) / nullif(measured, 0) * held / nullif(max(seconds), 0) AS devices_busy
            FROM {device_activity(lookback)} JOIN replicas USING (namespace, pod, container) GROUP BY number, start
        )
        SELECT number, term, max(devices_busy) AS peak, sum(measured) / sum(held) AS measured_share
        FROM summed JOIN terms ON start >= term_start GROUP BY ALL HAVING peak IS NOT NULL"""
    return lookback.snapshot.rows(_Demand, query)
