"""What each scheduler has room for, in cores, bytes and counts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.advise.capacity.cluster_state import ClusterState
from gpulake.tasks.advise.capacity.kubernetes import kubernetes_rooms
from gpulake.tasks.advise.capacity.queues import kueue_rooms, mcad_rooms, opencue_rooms
from gpulake.tasks.advise.lookback import lookbacks
from gpulake.tasks.advise.savings import freed
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot

# Each with the signals whose newest moment is the one that it describes.
SCHEDULERS: dict[Callable[[ClusterState], Iterable[Room]], tuple[str, ...]] = {
    kubernetes_rooms: ("node_allocatable",),
    kueue_rooms: ("queue_quota",),
    mcad_rooms: ("mcad_available_cpu_cores", "mcad_capacity_cpu_cores"),
    opencue_rooms: ("cue_total_cores", "cue_allocation_cores", "cue_limit_count"),
}


@task
def measure_capacity(snapshot: Snapshot, recommendations: Sequence[Recommendation], as_of: int) -> list[Room]:
    rooms = []
    for lookback in lookbacks(snapshot, as_of):
        frees = freed(row for row in recommendations if row.is_preferred and row.cluster == lookback.cluster)
        for describe, signals in SCHEDULERS.items():
            state = ClusterState.newest(lookback, signals)
            if state is None:
                continue
            for room in _with_binding(describe(state)):
                advice_frees = frees.get(room.resource) if room.scheduler == "kubernetes" else None
                rooms.append(replace(room, advice_frees=advice_frees))
    return rooms


def _with_binding(rooms: Iterable[Room]) -> Iterator[Room]:
    """In each pool, the limit that binds is the one of which the largest share is asked for."""
    pools = defaultdict(list)
    for room in rooms:
        pools[room.pool].append(room)
    for pool in pools.values():
        tightest = max(pool, key=_pressure)
        for room in pool:
            yield replace(room, is_binding=room is tightest and _pressure(room) > 0)


def _pressure(room: Room) -> float:
    asked = (room.requested or 0) + (room.pending or 0)
    if not asked or room.allocatable is None:
        return 0
    return asked / room.allocatable if room.allocatable else math.inf
