"""What the lake shows of a node's GPUs, and of how the node offers them to pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

MigStrategy = Literal["single", "mixed"]
"""Under `single` a slice counts as a GPU, and a node has one profile. Under `mixed` a profile is a resource."""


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
