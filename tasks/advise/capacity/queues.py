"""Room as Kueue, MCAD and OpenCue see it."""

from collections import defaultdict
from collections.abc import Iterator

from gpulake.schemas.records.recommendation import Room
from gpulake.schemas.resources import amount, resource_name
from gpulake.tasks.advise.capacity.cluster_state import ClusterState

_MCAD = {"cpu": "cpu_cores", "memory": "memory_bytes", "gpu": "gpu_count"}


def kueue(state: ClusterState) -> Iterator[Room]:
    """Its usage is what admitted workloads request. It counts what waits in workloads, not in resources."""
    names = ("cluster_queue", "flavor", "resource")
    admitted, borrowing = state.read("queue_admitted", *names), state.read("queue_borrowing_limit", *names)
    for key, quota in sorted(state.read("queue_quota", *names).items()):
        room = _room("kueue", f"{key[0]}/{key[1]}", resource_name(key[2]) or key[2], quota, admitted.get(key))
        room.detail = f"It may borrow {amount(borrowing[key], room.resource)} more." if borrowing.get(key) else None
        yield room
    waiting: dict[str, float] = defaultdict(float)
    for (queue, _), count in state.read("queue_pending_count", "cluster_queue", "status").items():
        waiting[queue] += count
    yield from (Room("kueue", queue, "workloads", pending=count) for queue, count in sorted(waiting.items()))


def mcad(state: ClusterState) -> Iterator[Room]:
    for resource, suffix in _MCAD.items():
        nodes = state.read(f"mcad_capacity_{suffix}", "node")
        if nodes:
            yield _room(
                "mcad", "all", resource, sum(nodes.values()), state.total(f"mcad_requested_{suffix}", "priority")
            )
        elif (offered := state.total(f"mcad_available_{suffix}")) is not None:
            detail = "What the nodes have less what pods outside MCAD request. This version does not say what is free."
            yield Room("mcad", "all", resource, offered, detail=detail)


def opencue(state: ClusterState) -> Iterator[Room]:
    idle, stranded = state.read("cue_idle_cores", "alloc"), state.read("cue_stranded_cores", "alloc")
    allocations = state.read("cue_allocation_cores", "alloc")
    for key, cores in sorted(allocations.items()):
        room = _room("opencue", key[0], "cpu", cores, cores - idle[key] if key in idle else None)
        if stranded.get(key) and room.headroom is not None:
            room.headroom = max(room.headroom - stranded[key], 0)
            room.detail = f"{amount(stranded[key], 'cpu')} more are idle for want of memory."
        yield room
    usable = state.total("cue_usable_cores")
    if not allocations and (cores := usable if usable is not None else state.total("cue_total_cores") or 0):
        yield _room("opencue", "all", "cpu", cores, state.total("cue_used_cores"))

    limits, held_up = state.read("cue_limit_count", "name", "value"), defaultdict[str, float](float)
    for (name, status, _), count in state.read("cue_limited_frame_count", "limit", "status", "show").items():
        held_up[name] += count if status.lower() in ("pending", "waiting") else 0
    for name in sorted(name for name, which in limits if which == "max"):
        room = _room("opencue", "all", f"limit:{name}", limits[name, "max"], limits.get((name, "current_running")))
        room.pending = held_up.get(name)
        room.detail = f"{room.requested / room.allocatable:.0%} full." if room.allocatable and room.requested else None
        yield room

    shows: dict[str, dict[str, float]] = defaultdict(dict)
    for (show, status), count in sorted(state.read("cue_frame_count", "show", "status").items()):
        shows[show][status.lower()] = count
    for show, states in shows.items():
        detail = ", ".join(f"{count:,.0f} {status}" for status, count in states.items()) + "."
        waiting = states.get("pending", states.get("waiting"))
        yield Room("opencue", f"show:{show}", "frames", requested=states.get("running"), pending=waiting, detail=detail)


def _room(scheduler: str, pool: str, resource: str, allocatable: float, requested: float | None) -> Room:
    headroom = None if requested is None else max(allocatable - requested, 0)
    return Room(scheduler, pool, resource, allocatable, requested, headroom=headroom)
