"""Room as Kueue, MCAD and OpenCue see it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpulake.schemas.records.capacity import Room
from gpulake.schemas.resources import amount, resource_name
from gpulake.tasks.advise.capacity.cluster_state import ClusterState

_MCAD_SUFFIXES = {"cpu": "cpu_cores", "memory": "memory_bytes", "gpu": "gpu_count"}


def kueue_rooms(state: ClusterState) -> Iterator[Room]:
    """A workload takes quota once that is reserved for it, which can be long before it is admitted. Kueue counts
    what waits in workloads, not in resources."""
    names = ("cluster_queue", "flavor", "resource")
    admitted = state.read("queue_admitted", *names)
    reserved = state.read("queue_reserved", *names)
    borrowing = state.read("queue_borrowing_limit", *names)
    for key, quota in sorted(state.read("queue_quota", *names).items()):
        queue, flavor, resource = key
        taken = max((amounts[key] for amounts in (admitted, reserved) if key in amounts), default=None)
        room = state.room("kueue", f"{queue}/{flavor}", resource_name(resource) or resource, quota, taken)
        notes = []
        if key in admitted and reserved.get(key, 0) > admitted[key]:
            not_admitted = amount(reserved[key] - admitted[key], room.resource)
            notes.append(f"Workloads that are not admitted yet have reserved {not_admitted}.")
        if borrowing.get(key):
            notes.append(f"It may borrow {amount(borrowing[key], room.resource)} more.")
        yield replace(room, detail=" ".join(notes) or None)

    waiting: dict[str, float] = defaultdict(float)
    for (queue, _), count in state.read("queue_pending_count", "cluster_queue", "status").items():
        waiting[queue] += count
    for queue, count in sorted(waiting.items()):
        yield replace(state.room("kueue", queue, "workloads"), pending=count)


def mcad_rooms(state: ClusterState) -> Iterator[Room]:
    for resource, suffix in _MCAD_SUFFIXES.items():
        capacity = state.total(f"mcad_capacity_{suffix}", "node")
        if capacity is not None:
            yield state.room("mcad", "all", resource, capacity, state.total(f"mcad_requested_{suffix}", "priority"))
            continue
        offered = state.total(f"mcad_available_{suffix}")
        if offered is not None:
            detail = "This is all that pods outside MCAD leave for it. This version of MCAD does not say what is free."
            yield replace(state.room("mcad", "all", resource, offered), detail=detail)


def opencue_rooms(state: ClusterState) -> Iterator[Room]:
    yield from _opencue_cores(state)
    yield from _opencue_limits(state)
    yield from _opencue_shows(state)


def _opencue_cores(state: ClusterState) -> Iterator[Room]:
    allocations = state.read("cue_allocation_cores", "alloc")
    if not allocations:
        total = state.total("cue_usable_cores")
        if total is None:
            total = state.total("cue_total_cores")
        if total:
            yield state.room("opencue", "all", "cpu", total, state.total("cue_used_cores"))
        return

    idle = state.read("cue_idle_cores", "alloc")
    stranded = state.read("cue_stranded_cores", "alloc")
    for key, cores in sorted(allocations.items()):
        requested = cores - idle[key] if key in idle else None
        room = state.room("opencue", key[0], "cpu", cores, requested)
        if stranded.get(key) and room.headroom is not None:
            detail = f"{amount(stranded[key], 'cpu')} more are idle, but their hosts have no memory left."
            room = replace(room, headroom=max(room.headroom - stranded[key], 0), detail=detail)
        yield room


def _opencue_limits(state: ClusterState) -> Iterator[Room]:
    held_up: dict[str, float] = defaultdict(float)
    for (name, status, _), count in state.read("cue_limited_frame_count", "limit", "status", "show").items():
        held_up[name] += count if status.lower() in ("pending", "waiting") else 0
    limits = state.read("cue_limit_count", "name", "value")
    for name in sorted(name for name, which in limits if which == "max"):
        most, running = limits[name, "max"], limits.get((name, "current_running"))
        detail = f"{running / most:.0%} full." if most and running else None
        room = state.room("opencue", "all", f"limit:{name}", most, running)
        yield replace(room, pending=held_up.get(name), detail=detail)


def _opencue_shows(state: ClusterState) -> Iterator[Room]:
    shows: dict[str, dict[str, float]] = defaultdict(dict)
    for (show, status), count in sorted(state.read("cue_frame_count", "show", "status").items()):
        shows[show][status.lower()] = count
    for show, frames in shows.items():
        detail = ", ".join(f"{count:,.0f} {status}" for status, count in frames.items()) + "."
        room = state.room("opencue", f"show:{show}", "frames", requested=frames.get("running"))
        yield replace(room, pending=frames.get("pending", frames.get("waiting")), detail=detail)
