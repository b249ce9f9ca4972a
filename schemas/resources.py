"""The resources that schedulers hand out, how their amounts are written, and how a node offers its GPUs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gpulake.base.text import quantity
from gpulake.schemas.gpu.nvidia import gpu_resource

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

    @property
    def offers_slices_as_gpus(self) -> bool:
        return self.strategy == "single" and bool(self.profiles)


NodesByCluster = Mapping[str, Sequence[GpuNode]]
