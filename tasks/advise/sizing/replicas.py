"""Workloads whose replicas together need far fewer GPUs than they hold. Fewer replicas beat smaller slices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpulake.base.groups import grouped
from gpulake.base.text import counted
from gpulake.base.times import HOUR
from gpulake.schemas.choices import Term
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.config.settings import Advise
from gpulake.schemas.gpu.nvidia.mig import WHOLE
from gpulake.schemas.records.recommendation import TERMS, Recommendation, SliceOption, Subject
from gpulake.schemas.telemetry.workloads import LEADER_WORKER_SET_KIND
from gpulake.tasks.advise.freeing import with_saving
from gpulake.tasks.advise.sizing.history import Workload
from gpulake.tasks.advise.sizing.pods import ContainerKey, numbered
from gpulake.tasks.advise.sizing.policy import Question
from gpulake.tasks.models import Models

_KINDS_WITH_REPLICAS = ("Deployment", "StatefulSet", "ReplicaSet", LEADER_WORKER_SET_KIND, None)
_FAR_FEWER = 0.5
_HIGHER_PEAK = 1.25  # The next peak is likely to pass the last.
_LEAST_MEASURED_SHARE = 0.8


class _Demand(NamedTuple):
    """A row of the model `replica_demand`."""

    number: int
    term: Term
    peak_devices: float
    peak_gpus: float
    measured_share: float
    was_saturated: bool


def may_lose_replicas(workload: Workload) -> bool:
    is_replicated = workload.subject.workload_kind in _KINDS_WITH_REPLICAS and workload.replicas.get("now", 0) >= 2
    return is_replicated and workload.gpu is not None


def with_fewer_replicas(
    rows: Sequence[Recommendation],
    workloads: Mapping[Subject, Workload],
    members: Mapping[Subject, Sequence[ContainerKey]],
    models: Models,
    settings: Advise,
    prices: Prices,
) -> list[Recommendation]:
    """`workloads` are those that `may_lose_replicas`. A replica goes whole, so all its GPUs must be able to."""
    if not workloads:
        return list(rows)
    subjects = list(workloads)
    containers = numbered([members[subject] for subject in subjects])
    demands = {
        (subjects[own.number], own.term): own for own in models.rows(_Demand, "replica_demand", containers=containers)
    }

    # A term that is longer than the preferred one has too little data.
    longest = {row.subject: TERMS[row.term] for row in rows if row.resource == "gpu" and row.is_preferred}

    def is_candidate(row: Recommendation) -> bool:
        return row.resource == "gpu" and row.subject in workloads and TERMS[row.term] <= longest[row.subject]

    advised, candidates = [row for row in rows if not is_candidate(row)], filter(is_candidate, rows)
    for parts in grouped(candidates, lambda row: (row.namespace, row.workload, row.workload_kind, row.term)).values():
        peaks = [_busy_replicas(row, workloads[row.subject], demands.get((row.subject, row.term))) for row in parts]
        replicas = round(min(row.current_replicas or 0 for row in parts))
        needed = _replicas_for(max(peaks), replicas, settings)
        if needed > _FAR_FEWER * replicas or all(row.is_idle for row in parts):
            advised += parts
        else:
            advised += [
                _with_replicas(row, workloads[row.subject], max(peaks), needed, settings, prices) for row in parts
            ]
    return advised


def _busy_replicas(row: Recommendation, workload: Workload, demand: _Demand | None) -> float:
    """How many its busiest five minutes would fill. It is infinite where that is not known."""
    use = workload.gpu
    assert use
    is_doubted = workload.doubt_about("gpu") or use.may_be_shard or (row.coverage or 0) * TERMS[row.term] < HOUR
    if is_doubted or not (demand and row.current_request):
        return math.inf
    if demand.was_saturated or demand.measured_share < _LEAST_MEASURED_SHARE:
        return math.inf
    # It may have had larger devices than it has now.
    pods = max(demand.peak_devices / use.count, demand.peak_gpus / row.current_request)
    cache = use.rows.between(workload.end - TERMS[row.term], workload.end).peak("cache_used")
    return max(pods / workload.pods_per_replica, cache.value * workload.replicas["now"] if cache else 0)


def _replicas_for(peak: float, replicas: int, settings: Advise) -> int:
    for count in range(1, replicas):
        is_enough = round(peak / count, 6) <= settings.target_utilization and peak < count
        if is_enough and _slowdown(peak, replicas, count) <= (settings.max_slowdown or math.inf):
            return count
    return replicas


def _slowdown(peak: float, replicas: int, fewer: int) -> float:
    """In a queue, a request takes its own time over the share of time in which the server is free."""
    load = min(peak * _HIGHER_PEAK, (peak + fewer) / 2)
    return round((1 - load / replicas) / (1 - load / fewer), 2)


def _with_replicas(
    row: Recommendation, workload: Workload, peak: float, needed: int, settings: Advise, prices: Prices
) -> Recommendation:
    assert workload.gpu and row.current_request
    replicas = round(workload.replicas["now"])
    devices_each = workload.gpu.count * workload.pods_per_replica
    held = counted(replicas * devices_each, "GPU" if row.current_profile == WHOLE else "slice")
    words = (
        f"Run fewer replicas first: its {replicas:,} replicas hold {held}, and did the work of "
        f"{peak * devices_each:.3g} in their busiest five minutes. {needed:,} would carry that at "
        f"{settings.target_utilization:.0%} utilisation."
    )
    if row.mig_profile not in (None, row.current_profile):
        words += f" The size that follows is for all {replicas:,}, so do not do both."
    option = SliceOption(row.current_profile or WHOLE, 1, _slowdown(peak, replicas, needed), replicas=needed)
    row = replace(
        row,
        status="ok",
        is_provisional=Question(workload, row.term, {}, workload.end).is_provisional("gpu"),
        replicas_needed=needed,
        reason=f"{words} {row.reason}",
        slowdown=option.slowdown,
        slowdown_high=option.slowdown_high,
        options=[option, *(row.options or ())],
    )
    spare = max((workload.replicas_to_price(row.term) or 0) - needed, 0)
    return with_saving(row, spare * workload.pods_per_replica * (row.current_request or 0), prices)
