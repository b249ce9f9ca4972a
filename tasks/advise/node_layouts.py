"""Packing MIG slices onto the fewest GPUs by legal placements, and onto nodes as the cluster's MIG strategy allows."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpulake.schemas.gpu.nvidia import PRODUCT_LABEL, STRATEGY_LABEL
from gpulake.schemas.gpu.nvidia.mig import Card, MigProfile, card_of
from gpulake.schemas.resources import GpuNode, MigStrategy

Layout = tuple[tuple[int, MigProfile], ...]
"""One GPU's instances, each with the memory slice at which it starts."""

USUAL_GPUS_A_NODE = 8


def pack(card: Card, wanted: Mapping[str, int]) -> list[Layout]:
    """A layout for each GPU, with exactly the slices wanted. A card has a few dozen full layouts, and an integer
    program finds the fewest that cover the demand."""
    left = +Counter(wanted)
    if not left:
        return []
    from scipy.optimize import LinearConstraint, milp  # It is slow to import.

    layouts = _layouts(card)
    holds = [[sum(profile.name == name for _, profile in layout) for layout in layouts] for name in left]
    ones = np.ones(len(layouts))
    best = milp(
        ones, integrality=ones, constraints=LinearConstraint(holds, list(left.values())), options={"mip_rel_gap": 0}
    )
    packed = []
    for layout, count in zip(layouts, np.rint(best.x).astype(int), strict=True):
        for _ in range(count):
            kept = []
            for start, profile in layout:
                if left[profile.name]:
                    left[profile.name] -= 1
                    kept.append((start, profile))
            packed.append(tuple(kept))
    return packed


@cache
def _layouts(card: Card) -> list[Layout]:
    """One placement for each mix of profiles that is legal."""

    def grow(layout: Layout, free_from: int, compute: int) -> Iterator[Layout]:
        yield layout
        for profile in card.profiles:
            for start in profile.starts:
                if start >= free_from and compute + profile.compute_slices <= card.full.compute_slices:
                    yield from grow(
                        (*layout, (start, profile)), start + profile.memory_slices, compute + profile.compute_slices
                    )

    return list(
        {tuple(sorted(profile.name for _, profile in layout)): layout for layout in grow((), 0, 0) if layout}.values()
    )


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


def describe_strategy(cluster: str, nodes: Sequence[GpuNode], card: Card | None) -> str:
    shown = shown_strategies(nodes, card)
    if not shown:
        return (
            f"{cluster}: the lake does not show the MIG strategy, so `mixed` is assumed. The GPU Operator's default is "
            f"`single`, under which these slices are never scheduled. To show it, add nodes=[{STRATEGY_LABEL}] "
            "to kube-state-metrics' --metric-labels-allowlist."
        )
    if shown == {"mixed"}:
        return f"{cluster}: the MIG strategy is `mixed`."
    if shown == {"single"}:
        return (
            f"{cluster}: the MIG strategy is `single`. A pod that selects no node can be given a slice in place of a "
            f"whole GPU, so have those that need a whole one select their {PRODUCT_LABEL}."
        )
    return (
        f"{cluster}: some nodes have the MIG strategy `single` and some `mixed`. This is for the `mixed` ones, so take "
        "away any node selector that holds a workload to the others."
    )
