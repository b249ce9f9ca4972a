"""Room on a cluster's schedulable nodes, from kube-state-metrics, with use from cAdvisor and the GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gpulake.schemas.gpu.devices import profile_of
from gpulake.schemas.gpu.nvidia import SHARED
from gpulake.schemas.gpu.nvidia.mig import model_key
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.resources import GpuNode, amount, resource_name
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.tasks.advise.capacity.cluster_state import ClusterState, Key

Amounts = dict[str, float]

UNKNOWN_MODEL = "unknown model"
UNKNOWN_NODE = GpuNode(name=None, model=None)

_POD = ("namespace", "pod")
_CONTAINER = (*_POD, "container")


def kubernetes_rooms(state: ClusterState, gpu_nodes: Sequence[GpuNode]) -> Iterator[Room]:
    """The whole cluster's, and then each GPU model's if there are several."""
    books = _Books(state, gpu_nodes)
    models = models_of_nodes(gpu_nodes)
    of_models = []
    for resource in books.resources:
        nodes = books.allocatable.get(resource, {})
        by_model = {} if resource in ("cpu", "memory") else _by_model(nodes, models)
        room = books.room_of_cluster(resource)
        if room.allocatable or room.pending:
            yield replace(room, gpu_model=next(iter(by_model)) if len(by_model) == 1 else None)
        if len(set(models.values())) > 1:
            of_models += [books.room_of_model(resource, model, own) for model, own in by_model.items()]
    yield from sorted(of_models, key=lambda room: room.pool)


class _Books:
    """What each schedulable node has of each resource, and what is requested, free and used of it."""

    def __init__(self, state: ClusterState, gpu_nodes: Sequence[GpuNode]) -> None:
        self._state, self._gpu_nodes = state, gpu_nodes
        closed = _closed_nodes(state)
        self.allocatable: dict[str, Amounts] = defaultdict(dict)
        for (node, name), value in state.read("node_allocatable", "node", "resource", column="max_value").items():
            resource = resource_name(name)
            if resource and node not in closed:
                self.allocatable[resource][node] = value

        active = state.active_pods()
        asked, placed = _pod_requests(state), _placement(state)
        self._has_phases, self._has_requests = active is not None, bool(asked)
        self._requested: dict[str, Amounts] = defaultdict(lambda: defaultdict(float))
        for (namespace, pod, name), value in asked.items():
            is_active = active is None or (namespace, pod) in active
            resource = resource_name(name)
            if is_active and resource:
                self._requested[resource][placed.get((namespace, pod), "")] += value

        for claims in (node for node in gpu_nodes if node.name not in closed):
            for resource, count in claims.claimable.items():
                self.allocatable[resource][claims.name or ""] = (
                    self.allocatable[resource].get(claims.name or "", 0) + count
                )
                self._requested[resource][claims.name or ""] += claims.claimed.get(resource, 0)
                self._has_requests = True

        self._free = {
            resource: {node: max(size - self._requested[resource][node], 0) for node, size in nodes.items()}
            for resource, nodes in self.allocatable.items()
        }
        self._compute_used = _compute_used(state, {pod for pod, node in placed.items() if node in closed})
        self._devices_used = _devices_used(state, closed, gpu_nodes)
        self._taints = _taints(state)
        names = {*self.allocatable, *self._requested}
        self.resources = sorted(names, key=lambda name: (name not in ("cpu", "memory"), name))

    def room_of_cluster(self, resource: str) -> Room:
        room = self._room_on(self.allocatable.get(resource, {}), resource, "kubernetes", "all")
        busy = self._devices_used.get(resource)
        used = sum(busy.values()) if busy else self._compute_used.get(resource)
        return replace(room, used=used, pending=self._requested[resource][""] if self._has_requests else None)

    def room_of_model(self, resource: str, model: str | None, nodes: Amounts) -> Room:
        room = self._room_on(nodes, resource, BY_MODEL, model or UNKNOWN_MODEL)
        busy = [value for node, value in self._devices_used.get(resource, {}).items() if node in nodes]
        return replace(room, used=sum(busy) if busy else None, gpu_model=model)

    def _room_on(self, nodes: Amounts, resource: str, scheduler: str, pool: str) -> Room:
        room = self._state.room(scheduler, pool, resource, sum(nodes.values()))
        left = {node: self._free[resource][node] for node in nodes}
        notes = list(_describe_parts_of_gpus(resource, nodes, self._gpu_nodes))
        if self._has_requests:
            requested = sum(self._requested[resource][node] for node in nodes)
            largest = max(left.values(), default=0)
            room = replace(room, requested=requested, headroom=sum(left.values()), largest_free=largest)
            if not self._has_phases:
                notes.append("Finished pods are counted: kube_pod_status_phase is missing.")
            elif largest:
                roomiest = _describe_roomiest(resource, self._free | {resource: left})
                notes.append(roomiest + _describe_taints(resource, left, self._taints))
        return replace(room, detail=" ".join(notes) or None)


def models_of_nodes(gpu_nodes: Iterable[GpuNode]) -> dict[str, str]:
    """A pod cannot choose among the models of one node, so such a node has their names together."""
    spellings: dict[str, str] = {}
    by_node: dict[str, set[str]] = defaultdict(set)
    for node in gpu_nodes:
        if node.name and node.model:
            by_node[node.name].add(spellings.setdefault(model_key(node.model), node.model))
    return {name: " + ".join(sorted(models)) for name, models in by_node.items()}


def _by_model(nodes: Amounts, models: Mapping[str, str]) -> dict[str | None, Amounts]:
    by_model: dict[str | None, Amounts] = defaultdict(dict)
    for node, size in nodes.items():
        if size:
            by_model[models.get(node)][node] = size
    return by_model


def _closed_nodes(state: ClusterState) -> set[str]:
    """Those that are cordoned, or not ready."""
    cordons = state.read("node_unschedulable", "node", column="max_value")
    conditions = state.read("node_condition", "node", "condition", "status", column="min_value")
    down = {key[0] for key, holds in conditions.items() if key[1:] == ("Ready", "true") and not holds}
    return down | {node for (node,), holds in cordons.items() if holds}


def _pod_requests(state: ClusterState) -> dict[Key, float]:
    """By pod and resource, as the scheduler counts: init containers take turns, and sidecars stay throughout."""
    policies = state.read("init_container_info", *_CONTAINER, "restart_policy")
    together, in_turn, sidecars = (defaultdict[Key, float](float) for _ in range(3))
    for key, value in state.read("resource_request", *_CONTAINER, "resource", column="max_value").items():
        together[*key[:2], key[3]] += value
    for key, value in state.read("init_resource_request", *_CONTAINER, "resource", column="max_value").items():
        if (*key[:3], "Always") in policies:
            sidecars[*key[:2], key[3]] += value
        else:
            in_turn[*key[:2], key[3]] = max(in_turn[*key[:2], key[3]], value)
    return {key: max(together[key], in_turn[key]) + sidecars[key] for key in sorted({*together, *in_turn, *sidecars})}


def _placement(state: ClusterState) -> dict[Key, str]:
    said = (key for signal in ("resource_request", "pod_info") for key in state.read(signal, *_POD, "node"))
    return {key[:2]: key[2] for key in said if key[2]}


def _taints(state: ClusterState) -> dict[str, set[str]]:
    by_node = defaultdict(set)
    for node, name, effect in state.read("node_taint_info", "node", "key", "effect"):
        if effect != "PreferNoSchedule":
            by_node[node].add(name)
    return by_node


def _describe_taints(resource: str, free: Amounts, taints: Mapping[str, set[str]]) -> str:
    """GPU nodes are usually tainted, so such room is still room, for the pods that it is meant for."""
    nodes = [node for node in taints if free.get(node)]
    if not nodes:
        return ""
    names = ", ".join(sorted({name for node in nodes for name in taints[node]}))
    return f" Tainted nodes have {amount(sum(free[node] for node in nodes), resource)} of the room ({names})."


def _describe_roomiest(resource: str, free: Mapping[str, Amounts]) -> str:
    """Each resource's largest free amount can be on another node, so say what else this one has."""
    node = max(free[resource], key=lambda node: (free[resource][node], free.get("cpu", {}).get(node, 0), node))
    others = [
        f"{amount(free[name][node], name)}"
        for name in ("cpu", "memory")
        if name != resource and node in free.get(name, ())
    ]
    also = f" It also has {' and '.join(others)} free." if others else ""
    return f"Node {node} has the most free.{also}"


def _describe_parts_of_gpus(resource: str, allocatable: Amounts, gpu_nodes: Sequence[GpuNode]) -> Iterator[str]:
    """A node can offer slices, or replicas of a shared GPU, under the name of whole GPUs."""
    if resource.endswith(SHARED):
        yield "These are replicas of shared devices, not whole ones."
    if claimable := sum(node.claimable.get(resource, 0) for node in gpu_nodes if node.name in allocatable):
        yield f"{claimable:,} of these are given through DRA claims, and claims that wait are not counted as pending."
    if resource.endswith(SHARED) or profile_of(resource):
        return
    as_gpus = [node for node in gpu_nodes if not node.names_replicas]
    shared = {node.name for node in as_gpus if node.is_time_sliced}
    doubtful = {node.name for node in as_gpus if node.may_hide_sharers and not node.profiles} - shared
    sliced = {
        node.name for node in gpu_nodes if any(node.resource_of(own) == resource for own in node.profiles)
    } - shared
    for names, what in (
        (sliced, "are MIG slices" if resource == "gpu" else "are partitions"),
        (shared, "are replicas of shared GPUs"),
        (doubtful, "are on nodes whose exporter lists at most half as many, and may be replicas"),
    ):
        if count := sum(size for name, size in allocatable.items() if name in names):
            yield f"{count:,.0f} of these {what}, not whole GPUs."


def _compute_used(state: ClusterState, left_out: set[Key]) -> Amounts:
    used: Amounts = defaultdict(float)
    for resource, signal in (("cpu", "cpu_used_cores"), ("memory", "memory_used_bytes")):
        for key, value in state.read(signal, *_CONTAINER).items():
            if key[2] not in ("", "POD") and key[:2] not in left_out:
                used[resource] += value
    return used


def _devices_used(state: ClusterState, closed: set[str], gpu_nodes: Sequence[GpuNode]) -> dict[str, Amounts]:
    """By resource and node. A GPU or slice counts by the share of the time that it was busy. That says nothing of its
    replicas, so a node that offers those under a name of their own is left out."""
    left_out = closed | {node.name for node in gpu_nodes if node.names_replicas}
    nodes = {node.name: node for node in gpu_nodes}
    used: dict[str, Amounts] = defaultdict(lambda: defaultdict(float))
    device = ("node", "gpu_uuid", "gpu_instance", *LABELS.mig_profile)
    busy = state.read("gpu_engine_active_ratio", *device) | state.read("gpu_busy_ratio", *device)
    for (node, _, instance, *profiles), value in busy.items():
        if node not in left_out:
            used[nodes.get(node or None, UNKNOWN_NODE).resource_of(max(profiles) if instance else None)][node] += min(
                value, 1
            )
    return used
