"""What each scheduler has room for, in cores, bytes and counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from gpulake.schemas.records.recommendation import Room
from gpulake.tasks.advise.capacity.cluster_state import ClusterState
from gpulake.tasks.advise.capacity.kubernetes import kubernetes
from gpulake.tasks.advise.capacity.queues import kueue, mcad, opencue
from gpulake.tasks.advise.lookback import lookbacks
from gpulake.tasks.advise.savings import freed
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot

Row = dict[str, Any]

# Each with the signals whose newest moment is the one that it describes.
SCHEDULERS: dict[Callable[[ClusterState], Iterable[Room]], tuple[str, ...]] = {
    kubernetes: ("node_allocatable",),
    kueue: ("queue_quota",),
    mcad: ("mcad_available_cpu_cores", "mcad_capacity_cpu_cores"),
    opencue: ("cue_total_cores", "cue_allocation_cores", "cue_limit_count"),
}


@task
def measure_capacity(snapshot: Snapshot, recommendations: Sequence[Row], as_of: int) -> list[Row]:
    rows = []
    for lookback in lookbacks(snapshot, as_of):
        frees = freed(row for row in recommendations if row["is_preferred"] and row["cluster"] == lookback.cluster)
        for describe, signals in SCHEDULERS.items():
            if moment := ClusterState.newest(lookback, signals):
                for room in _with_binding(describe(moment)):
                    room.advice_frees = frees.get(room.resource) if room.scheduler == "kubernetes" else None
                    rows.append(asdict(room) | {"cluster": lookback.cluster, "measured_at": moment.at})
    return rows


def _with_binding(rooms: Iterable[Room]) -> Iterator[Room]:
    """In each pool, the limit that binds is the one of which the largest share is asked for."""

    def pressure(room: Room) -> float:
        asked = (room.requested or 0) + (room.pending or 0)
        return asked / room.allocatable if room.allocatable else float("inf") if asked and room.allocatable == 0 else 0

    pools = defaultdict(list)
    for room in rooms:
        pools[room.pool].append(room)
    for same in pools.values():
        tightest = max(same, key=pressure)
        tightest.is_binding = pressure(tightest) > 0
        yield from same
