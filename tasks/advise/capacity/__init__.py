"""What each scheduler has room for, in cores, bytes and counts."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from gpulake.base.groups import grouped
from gpulake.base.times import HOUR, Window
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import GpuNode
from gpulake.schemas.tables import JOBS
from gpulake.tasks.advise.capacity.cluster_state import ClusterState
from gpulake.tasks.advise.capacity.gpu_nodes import nodes_of_cluster
from gpulake.tasks.advise.capacity.history import History, KubernetesHistory, queue_requests, with_forecast
from gpulake.tasks.advise.capacity.kubernetes import kubernetes_rooms
from gpulake.tasks.advise.capacity.queues import kueue_rooms, mcad_rooms, opencue_rooms
from gpulake.tasks.advise.capacity.slurm import partition_rooms, whole_room
from gpulake.tasks.advise.freeing import freed
from gpulake.tasks.engine import task
from gpulake.tasks.lake.keys import partitions_of
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models, models_of_clusters

_QUEUES: dict[Callable[[ClusterState], Iterable[Room]], tuple[str, ...]] = {
    kueue_rooms: ("queue_quota",),
    mcad_rooms: ("mcad_available_cpu_cores", "mcad_capacity_cpu_cores"),
    opencue_rooms: ("cue_total_cores", "cue_allocation_cores", "cue_limit_count"),
}
"""Each with the signals whose newest moment is the one that it describes."""


@task
def measure_capacity(
    snapshot: Snapshot, recommendations: Sequence[Recommendation], as_of: int, since: int | None = None
) -> list[Room]:
    """With `since`, each room also has its means and peaks from then on."""
    rooms: list[Room] = []
    partitions = {}
    for cluster in sorted({partitions_of(unit)["cluster"] for unit in snapshot.inventory.units(JOBS)}):
        moment = Window(as_of, as_of)
        partitions[cluster] = list(partition_rooms(Models(snapshot, cluster, moment, moment), since))
    for models in models_of_clusters(snapshot, as_of):
        start, end = models.period.start, models.period.end
        past = models.over(Window(min(start, since or start), end))
        asked = models.over(Window(since, end)) if since else None
        advice = [row for row in recommendations if row.is_preferred and row.cluster == models.cluster]
        rooms += _of_kubernetes(past, asked, advice)
        for describe, signals in _QUEUES.items():
            rooms += _of_queues(past, asked, describe, signals)
        rooms += whole_room(models, partitions.get(models.cluster, []), since)
    return rooms + [room for own in partitions.values() for room in own]


def _of_queues(
    past: Models, asked: Models | None, describe: Callable[[ClusterState], Iterable[Room]], signals: Sequence[str]
) -> list[Room]:
    state = ClusterState.newest(past, signals)
    if state is None:
        return []
    rooms = _with_forecasts(_with_binding(describe(state)), queue_requests(past, describe, HOUR))
    if asked is None:
        return rooms
    return _with_period(rooms, asked, queue_requests(asked, describe, USAGE_INTERVAL), use={})


def _of_kubernetes(past: Models, asked: Models | None, advice: Sequence[Recommendation]) -> list[Room]:
    state = ClusterState.newest(past, ["node_allocatable"])
    if state is None:
        return []
    nodes = nodes_of_cluster(past)
    rooms = _with_advice(_with_binding(kubernetes_rooms(state, nodes)), advice, nodes)
    rooms = _with_forecasts(rooms, KubernetesHistory(past, nodes).requests(HOUR))
    if asked is None:
        return rooms
    history = KubernetesHistory(asked, nodes)
    return _with_period(rooms, asked, history.requests(USAGE_INTERVAL), history.use())


def _with_advice(rooms: Iterable[Room], advice: Sequence[Recommendation], nodes: Sequence[GpuNode]) -> list[Room]:
    frees = freed(advice, nodes)
    provisional = {row.resource for row in advice if row.is_provisional}
    advised = []
    for room in rooms:
        advice_frees = frees.get(room.resource) if room.scheduler == "kubernetes" else None
        if advice_frees is not None and room.resource in provisional:
            room = replace(room, detail=f"{room.detail or ''} Some of the advice is provisional.".strip())
        advised.append(replace(room, advice_frees=advice_frees))
    return advised


def _with_forecasts(rooms: Iterable[Room], hourly: History) -> list[Room]:
    """A pool of which nothing was ever requested has the same hours as the others."""
    nothing = dict.fromkeys((at for amounts in hourly.values() for at in amounts), 0.0)
    return [with_forecast(room, hourly.get(room.key, nothing)) for room in rooms]


def _with_period(rooms: Iterable[Room], asked: Models, requests: History, use: History) -> list[Room]:
    summed_up = []
    for room in rooms:
        room = replace(room, since=asked.period.start)
        if requested := list(requests.get(room.key, {}).values()):
            room = replace(room, mean_requested=fmean(requested), peak_requested=max(requested))
        if used := list(use.get(room.key, {}).values()):
            room = replace(room, mean_used=fmean(used), peak_used=max(used))
        summed_up.append(room)
    return summed_up


def _with_binding(rooms: Iterable[Room]) -> Iterator[Room]:
    """In each pool, the limit that binds is the one of which the largest share is asked for."""
    pools = grouped(rooms, lambda room: room.pool)
    for pool in pools.values():
        tightest = max(pool, key=_pressure)
        for room in pool:
            has_all_limits = room.scheduler != BY_MODEL  # A model's pool has no rows for CPU and memory.
            yield replace(room, is_binding=room is tightest and _pressure(room) > 0 and has_all_limits)


def _pressure(room: Room) -> float:
    asked = (room.requested or 0) + (room.pending or 0)
    if not asked or room.allocatable is None:
        return 0
    return asked / room.allocatable if room.allocatable else math.inf
