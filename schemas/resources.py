"""The resources that schedulers hand out, how their amounts are written, and how a node offers its GPUs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpulake.base.text import quantity
from gpulake.schemas.gpu.devices import device_resource, gpu_resource
from gpulake.schemas.gpu.nvidia.mig import Card, card_of

MigStrategy = Literal["single", "mixed"]
"""Under `single` a slice counts as a GPU, and a node has one profile. Under `mixed` a profile is a resource."""


def resource_name(name: str) -> str | None:
    """`cpu`, `memory`, or a GPU's resource such as `gpu`. None for any other."""
    return name if name in ("cpu", "memory") else gpu_resource(name)


def as_quantities(amounts: Mapping[str, float]) -> dict[str, str]:
    """Cores and bytes as Kubernetes writes them, rounded up."""
    units = {"cpu": (0.001, "m"), "memory": (1 << 20, "Mi")}
    return {name: f"{math.ceil(round(value / units[name][0], 6))}{units[name][1]}" for name, value in amounts.items()}


def amount(value: float | None, resource: str) -> str:
    """Of a scheduler's resource."""
    return quantity(value, unit_of(resource))


def unit_of(resource: str) -> str | None:
    return {"cpu": "cores", "memory": "bytes"}.get(resource)


@dataclass(frozen=True, kw_only=True)
class GpuNode:
    """A node's GPUs of one model. What the lake does not show is None."""

    name: str | None
    model: str | None
    gpu_count: int | None = None
    """Of cards, however they are sliced or shared."""
    strategy: MigStrategy | None = None
    profiles: frozenset[str] = frozenset()
    """Of the slices that it has now."""
    is_time_sliced: bool = False
    names_replicas: bool = False
    """Whether it offers time-sliced devices as a `.shared` resource, rather than as if they were whole."""
    may_hide_sharers: bool = False
    """Whether it offers pods at least twice the devices that its exporter lists."""
    offered: frozenset[str] = frozenset()
    """The resources by which it gives its devices to pods."""
    claimable: Mapping[str, int] = field(default_factory=dict)
    """By resource, the devices that it gives through DRA claims instead."""
    claimed: Mapping[str, int] = field(default_factory=dict)

    def resource_of(self, profile: str | None) -> str:
        """By which it gives a GPU, or a slice."""
        return device_resource(self.model, None if self.offers_slices_as_gpus else profile, self.offered)

    @property
    def offers_slices_as_gpus(self) -> bool:
        return self.strategy == "single" and bool(self.profiles)


NodesByCluster = Mapping[str, Sequence[GpuNode]]


def card_as_offered(model: str | None, nodes: Sequence[GpuNode], node_name: str | None) -> Card | None:
    """With the names that the node gives its profiles, or else the other nodes with that card."""
    card = card_of(model)
    alike = [node for node in nodes if node.profiles and card_of(node.model) is card]
    nearest = [node for node in alike if node.name == node_name] or alike
    return card and card.named_like(frozenset(profile for node in nearest for profile in node.profiles))
