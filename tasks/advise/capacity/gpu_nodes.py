"""A cluster's GPU nodes, from kube-state-metrics and the GPUs' exporters."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpulake.schemas.gpu.devices import device_resource, gpu_resource, whole_resource
from gpulake.schemas.gpu.nvidia import CLAIM_LABEL, NODE_LABELS, REPLICA_LABEL, SHARED
from gpulake.schemas.gpu.nvidia.mig import Card, card_of
from gpulake.schemas.resources import GpuNode, MigStrategy, NodesByCluster
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label
from gpulake.schemas.telemetry.workloads import kubernetes_label
from gpulake.tasks.advise.capacity.cluster_state import ClusterState, Key
from gpulake.tasks.advise.node_layouts import pack
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.models import Models, models_of_clusters
from gpulake.tasks.models.values import MOST_GPUS_A_NODE

_GPU_SIGNAL = "gpu_memory_used_bytes"
_NODE_LABELS = tuple(map(kubernetes_label, NODE_LABELS))
_PRODUCT = re.compile(r"(?P<model>.*?)(-MIG-(?P<profile>.*?))?(?P<shared>-SHARED)?")


class _Device(NamedTuple):
    """A GPU or a slice, as its exporter lists it."""

    gpu_uuid: str
    gpu_instance: str
    model: str | None
    profile: str | None
    is_held: bool
    """By one pod alone."""
    is_time_sliced: bool
    is_claimed: bool
    """Through DRA: it names a claim, or a pod that requests no GPU."""


@dataclass(frozen=True)
class _Labels:
    """What NVIDIA's GPU feature discovery wrote on a node."""

    strategy: str | None = None
    model: str | None = None
    profile: str | None = None
    """Only a node that is sliced under `single` has one."""
    count: int | None = None
    """Of slices where there is a profile, and else of cards."""
    is_time_sliced: bool = False


@dataclass
class _Facts:
    """All that is said of one node."""

    labels: _Labels = field(default_factory=_Labels)
    allocatable: dict[str, float] = field(default_factory=dict)
    devices: list[_Device] = field(default_factory=list)
    slice_requests: set[str] = field(default_factory=set)
    """The resources that the pods on its slices asked for."""
    is_listed: bool = False
    """By kube-state-metrics."""
    has_device_plugin: bool = False
    """Whether it lists a resource for GPUs, even at 0."""
    gives_claims: bool = False

    @property
    def offered_slices(self) -> dict[str, float]:
        """By profile. A replica of a shared slice is no slice."""
        slices = (name for name in self.allocatable if name.startswith("mig-") and not name.endswith(SHARED))
        return {name.removeprefix("mig-"): self.allocatable[name] for name in slices}

    @property
    def profiles(self) -> frozenset[str]:
        named = [self.labels.profile, *self.offered_slices, *(device.profile for device in self.devices)]
        return frozenset(filter(None, named))

    @property
    def names_replicas(self) -> bool:
        return any(name.endswith(SHARED) for name in self.allocatable)

    @property
    def is_time_sliced(self) -> bool:
        in_use = [device for device in self.devices if device.is_held or device.is_time_sliced]
        shares_all_in_use = bool(in_use) and all(device.is_time_sliced for device in in_use)
        return self.names_replicas or self.labels.is_time_sliced or shares_all_in_use

    @property
    def may_hide_sharers(self) -> bool:
        listed = {(device.gpu_uuid, device.gpu_instance) for device in self.devices}
        return 0 < 2 * len(listed) <= sum(self.allocatable.values())


def read_gpu_nodes(snapshot: Snapshot, as_of: int) -> NodesByCluster:
    return {models.cluster: nodes_of_cluster(models) for models in models_of_clusters(snapshot, as_of)}


def nodes_of_cluster(models: Models) -> list[GpuNode]:
    """As each source last showed them. GPUs whose node is not known come together, without a name or a count."""
    facts: dict[str, _Facts] = defaultdict(_Facts)
    _add_nodes(models, facts)
    _add_devices(models, facts)
    _add_claims(models, facts)
    with_gpus = (name for name, own in facts.items() if own.devices or own.allocatable or own.labels != _Labels())
    return [node for name in sorted(with_gpus) for node in _describe(name, facts[name])]


def _add_nodes(models: Models, facts: dict[str, _Facts]) -> None:
    state = ClusterState.newest(models, ["node_allocatable", "node_labels_info"])
    if state is None:
        return
    for (node, name), value in state.read("node_allocatable", "node", "resource", column="max_value").items():
        resource = gpu_resource(name)
        facts[node].is_listed = True
        facts[node].has_device_plugin |= bool(resource)
        if resource and value:  # A resource that a node no longer has stays listed, at 0.
            facts[node].allocatable[resource] = value
    for node, *values in state.read("node_labels_info", "node", *_NODE_LABELS):
        if any(values):
            facts[node].labels = _parse_labels(*values)


def _parse_labels(strategy: str, product: str, count: str, replicas: str) -> _Labels:
    parts = _PRODUCT.fullmatch(product)
    assert parts
    return _Labels(
        strategy=strategy or None,
        model=parts["model"] or None,
        profile=parts["profile"],
        count=int(count) if count.isdecimal() else None,
        is_time_sliced=bool(parts["shared"]) or (replicas.isdecimal() and int(replicas) > 1),
    )


def _add_devices(models: Models, facts: dict[str, _Facts]) -> None:
    state = ClusterState.newest(models, [_GPU_SIGNAL])
    if state is None:
        return
    placed, requested = _gpu_requests(models)
    names: Key = ("node", "gpu_uuid", "gpu_instance", "namespace", "pod", REPLICA_LABEL, CLAIM_LABEL)
    names += (*LABELS.model, *LABELS.mig_profile)
    for key in state.read(_GPU_SIGNAL, *names):
        labels = dict(zip(names, key, strict=True))
        pod = labels["namespace"], labels["pod"]
        device = _Device(
            gpu_uuid=labels["gpu_uuid"],
            gpu_instance=labels["gpu_instance"],
            model=first_label(labels, LABELS.model),
            profile=first_label(labels, LABELS.mig_profile) if labels["gpu_instance"] else None,
            is_held=bool(labels["pod"]),
            is_time_sliced=bool(labels[REPLICA_LABEL]),
            is_claimed=bool(labels[CLAIM_LABEL] or (labels["pod"] and pod not in requested)),
        )
        node = facts[labels["node"] or placed.get(pod, "")]
        node.devices.append(device)
        if device.profile:
            node.slice_requests |= requested.get(pod, set())


def _add_claims(models: Models, facts: dict[str, _Facts]) -> None:
    """A node that has GPUs and offers none gives them through claims, if one of its own was ever claimed. Another
    node's claim is enough where it has had no device plug-in, which may only have failed."""
    unoffered = {name: own for name, own in facts.items() if own.is_listed and own.devices and not own.allocatable}
    if unoffered:
        claimed = {name for name, own in unoffered.items() if any(device.is_claimed for device in own.devices)}
        claimed |= set(models.table("device_claims")["node"].to_pylist())
        for name, own in unoffered.items():
            own.gives_claims = name in claimed or bool(claimed and not own.has_device_plugin)


def _count_by_resource(devices: Iterable[_Device]) -> Counter[str]:
    each_once = {(device.gpu_uuid, device.gpu_instance): device for device in devices}
    return Counter(device_resource(device.model, device.profile, ()) for device in each_once.values())


def _gpu_requests(models: Models) -> tuple[dict[Key, str], dict[Key, set[str]]]:
    """For each pod that asks for a GPU or a slice: its node, and the resources."""
    placed: dict[Key, str] = {}
    requested: dict[Key, set[str]] = defaultdict(set)
    state = ClusterState.newest(models, ["resource_request"])
    if state:
        for namespace, pod, node, name in state.read("resource_request", "namespace", "pod", "node", "resource"):
            if resource := gpu_resource(name):
                placed[namespace, pod] = node
                requested[namespace, pod].add(resource)
    return placed, requested


def _describe(name: str, facts: _Facts) -> Iterator[GpuNode]:
    cards_by_model: dict[str | None, set[str]] = defaultdict(set)
    for device in facts.devices:
        cards_by_model[device.model].add(device.gpu_uuid)
    for model in list(cards_by_model) or [facts.labels.model]:
        if not name:
            count = None
        elif len(cards_by_model) > 1:  # Labels and resources do not tell models apart.
            count = len(cards_by_model[model])
        else:
            count = _gpu_count(facts, card_of(model))
        claimable = [device for device in facts.devices if facts.gives_claims and device.model == model]
        yield GpuNode(
            name=name or None,
            model=model,
            gpu_count=count or None,
            strategy=_strategy(facts) if whole_resource(model) == "gpu" else None,
            profiles=facts.profiles,
            is_time_sliced=facts.is_time_sliced,
            names_replicas=facts.names_replicas,
            may_hide_sharers=facts.may_hide_sharers,
            offered=frozenset(facts.allocatable),
            claimable=_count_by_resource(claimable),
            claimed=_count_by_resource(device for device in claimable if device.is_claimed),
        )


def _strategy(facts: _Facts) -> MigStrategy | None:
    """A node with only whole GPUs looks the same under both, unless it is labelled."""
    if facts.labels.strategy == "mixed":
        return "mixed"
    if facts.labels.strategy == "single" or facts.labels.profile:
        return "single"
    if any(resource.startswith("mig-") for resource in (*facts.allocatable, *facts.slice_requests)):
        return "mixed"
    has_only_slices = bool(facts.devices) and all(device.profile for device in facts.devices)
    if facts.slice_requests or (has_only_slices and facts.allocatable):
        return "single"  # Its slices go by the name of a whole GPU.
    return None


def _gpu_count(facts: _Facts, card: Card | None) -> int:
    """0 where it is not known."""
    if facts.labels.count and not facts.labels.profile:
        return facts.labels.count
    listed = len({device.gpu_uuid for device in facts.devices})
    # A list that has only the GPUs of some pods may have been filtered. Any other is the exporter's whole list.
    if any(not device.is_held for device in facts.devices):
        return listed
    return max(listed, _gpus_offered(facts, card))


def _gpus_offered(facts: _Facts, card: Card | None) -> int:
    """The fewest cards that give what the node offers to pods. 0 where that cannot be told."""
    if facts.is_time_sliced or not card:
        return 0
    plain = round(facts.allocatable.get("gpu", facts.labels.count or 0))
    if facts.profiles and _strategy(facts) == "single":
        profile = card.profile(min(facts.profiles))
        return plain // card.most_instances(profile) if profile else 0
    if plain > MOST_GPUS_A_NODE:  # These are replicas, though nothing says so.
        return 0
    wanted: dict[str, int] = defaultdict(int)
    for name, count in facts.offered_slices.items():
        if profile := card.profile(name):
            wanted[profile.name] += round(count)
    return plain + len(pack(card, wanted))
