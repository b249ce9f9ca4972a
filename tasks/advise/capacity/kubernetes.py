"""Room on a cluster's schedulable nodes, from kube-state-metrics, with use from cAdvisor and DCGM."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpulake.schemas.advice import Room
from gpulake.schemas.words import amount
from gpulake.schemas.workloads import resource_name
from gpulake.tasks.advise.capacity.moment import Moment

Amounts = dict[str, float]

_POD = ("namespace", "pod")


def kubernetes(moment: Moment) -> Iterator[Room]:
    cordoned = {
        node for (node,), value in moment.read("node_unschedulable", "node", column="max_value").items() if value
    }
    allocatable: dict[str, Amounts] = defaultdict(dict)
    for (node, name), value in moment.read("node_allocatable", "node", "resource", column="max_value").items():
        if (resource := resource_name(name)) and node not in cordoned:
            allocatable[resource][node] = value

    phases = moment.read("pod_phase", *_POD, "phase", column="max_value")
    active = {key[:2] for key, value in phases.items() if value and key[2] not in ("Succeeded", "Failed")}
    asked = moment.read("resource_request", *_POD, "container", "resource", "node", column="max_value")
    placed = {key[:2]: key[4] for key in asked if key[4]} | {
        key[:2]: key[2] for key in moment.read("pod_info", *_POD, "node") if key[2]
    }
    requested: dict[str, Amounts] = defaultdict(lambda: defaultdict(float))
    for (namespace, pod, _, name), value in {key[:4]: value for key, value in asked.items()}.items():
        if (resource := resource_name(name)) and (
            not phases or (namespace, pod) in active
        ):  # Finished pods report too.
            requested[resource][placed.get((namespace, pod), "")] += value

    free = {
        resource: {node: max(size - requested[resource][node], 0) for node, size in nodes.items()}
        for resource, nodes in allocatable.items()
    }
    used = _used(moment, {pod for pod, node in placed.items() if node in cordoned}, cordoned)
    for resource in sorted(
        allocatable.keys() | requested.keys(), key=lambda name: (name not in ("cpu", "memory"), name)
    ):
        nodes, left = allocatable.get(resource, {}), free.get(resource, {})
        room = Room("kubernetes", "all", resource, sum(nodes.values()), used=used.get(resource))
        if asked:
            room.requested, room.pending = sum(requested[resource][node] for node in nodes), requested[resource][""]
            room.headroom, room.largest_free = sum(left.values()), max(left.values(), default=0)
            room.detail = _describe_roomiest(resource, free) if room.largest_free else None
        if room.allocatable or room.pending:
            room.detail = (
                room.detail if phases or not asked else "Finished pods are counted: kube_pod_status_phase is missing."
            )
            yield room


def _describe_roomiest(resource: str, free: Mapping[str, Amounts]) -> str:
    """Each resource's largest free amount can be on another node, so say what else this one has."""
    node = max(free[resource], key=lambda node: (free[resource][node], free.get("cpu", {}).get(node, 0), node))
    others = [
        f"{amount(free[name][node], name)}"
        for name in ("cpu", "memory")
        if name != resource and node in free.get(name, ())
    ]
    return f"Most is free on {node}" + (f", beside {' and '.join(others)}." if others else ".")


def _used(moment: Moment, left_out: set[tuple[str, ...]], cordoned: set[str]) -> Amounts:
    """A GPU or slice counts by the share of the time that it was busy."""
    used: Amounts = defaultdict(float)
    for resource, signal in (("cpu", "cpu_used_cores"), ("memory", "memory_used_bytes")):
        for key, value in moment.read(signal, *_POD, "container").items():
            if key[2] not in ("", "POD") and key[:2] not in left_out:
                used[resource] += value
    device = ("node", "gpu_uuid", "gpu_instance", "GPU_I_PROFILE")
    for key, value in (
        moment.read("gpu_engine_active_ratio", *device) | moment.read("gpu_busy_ratio", *device)
    ).items():
        if key[0] not in cordoned:
            used[f"mig-{key[3]}" if key[3] else "gpu"] += min(value, 1)
    return used
