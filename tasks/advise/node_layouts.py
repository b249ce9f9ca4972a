"""Slices laid out on a cluster's nodes, as its MIG strategy allows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpulake.schemas.gpu.nvidia.mig import Card, MigProfile, card_of
from gpulake.schemas.records.gpu_node import GpuNode, MigStrategy
from gpulake.tasks.advise.packing import Layout, pack

USUAL_GPUS_A_NODE = 8


@dataclass(frozen=True)
class Host:
    """A node that can take slices."""

    name: str | None
    """None for one that the lake does not show, whose size is assumed."""
    gpu_count: int
    profiles: frozenset[str] = frozenset()
    """Those that it has now."""


@dataclass(frozen=True)
class NodeLayout:
    host: Host
    layouts: Sequence[Layout]
    """Of its first GPUs. Any others stay whole."""


def shown_strategies(nodes: Sequence[GpuNode], card: Card | None) -> set[MigStrategy]:
    """Those of the nodes with this card, or else of any, since one setting usually rules a whole cluster."""
    of_card = {node.strategy for node in nodes if node.strategy and card_of(node.model) is card}
    return of_card or {node.strategy for node in nodes if node.strategy}


def strategy_to_use(nodes: Sequence[GpuNode], card: Card | None) -> MigStrategy:
    """`mixed` where the lake shows both, or neither."""
    return "single" if shown_strategies(nodes, card) == {"single"} else "mixed"


def _hosts(nodes: Sequence[GpuNode], card: Card) -> list[Host]:
    """The nodes with this card whose number of GPUs is known, and which follow the strategy to use."""
    strategy = strategy_to_use(nodes, card)
    hosts = []
    for node in nodes:
        if node.gpu_count and card_of(node.model) is card and node.strategy in (strategy, None):
            profiles = filter(None, map(card.profile, node.profiles))
            hosts.append(Host(node.name, node.gpu_count, frozenset(profile.name for profile in profiles)))
    return hosts


def lay_out(
    card: Card, wanted: Mapping[str, int], nodes: Sequence[GpuNode], assumed_gpu_count: int = USUAL_GPUS_A_NODE
) -> list[NodeLayout]:
    """When the known nodes run out, further ones are taken to be like the largest."""
    free = _hosts(nodes, card)
    further = Host(None, max((host.gpu_count for host in free), default=assumed_gpu_count))
    if strategy_to_use(nodes, card) == "single":
        return list(_one_profile_a_node(card, wanted, free, further))
    return list(_any_profiles(card, wanted, free, further))


def gpus_taken(card: Card, wanted: Mapping[str, int], nodes: Sequence[GpuNode]) -> int:
    """Under `single` these are all the GPUs of each node that is sliced."""
    return sum(len(node.layouts) for node in lay_out(card, wanted, nodes))


def _any_profiles(card: Card, wanted: Mapping[str, int], free: list[Host], further: Host) -> Iterator[NodeLayout]:
    left = pack(card, wanted)
    while left:
        host = max(free, key=lambda host: (host.gpu_count, bool(host.profiles)), default=further)
        if free:
            free.remove(host)
        yield NodeLayout(host, left[: host.gpu_count])
        left = left[host.gpu_count :]


def _one_profile_a_node(card: Card, wanted: Mapping[str, int], free: list[Host], further: Host) -> Iterator[NodeLayout]:
    """Every GPU of such a node has to be sliced, so the last node of a profile has slices to spare."""
    profiles = [profile for profile in card.profiles if wanted.get(profile.name)]
    gpus_needed = {profile: math.ceil(wanted[profile.name] / card.most_instances(profile)) for profile in profiles}
    for profile in sorted(profiles, key=lambda profile: -gpus_needed[profile]):
        layout = tuple((start, profile) for start in profile.starts)
        left = gpus_needed[profile]
        while left > 0:
            host = _best_host(free, profile, left) if free else further
            if free:
                free.remove(host)
            yield NodeLayout(host, [layout] * host.gpu_count)
            left -= host.gpu_count


def _best_host(free: Sequence[Host], profile: MigProfile, gpus_needed: int) -> Host:
    """The smallest that is large enough, or else the largest. Of those, one that has the profile already, and
    otherwise one whose GPUs are whole."""
    sizes = [host.gpu_count for host in free]
    size = min((size for size in sizes if size >= gpus_needed), default=max(sizes))
    alike = [host for host in free if host.gpu_count == size]
    return max(alike, key=lambda host: (profile.name in host.profiles, not host.profiles))
