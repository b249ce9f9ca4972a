"""What a reader of patches and layouts has to know about a cluster's MIG strategy."""

from collections.abc import Sequence

from gpulake.schemas.gpu.nvidia import PRODUCT_LABEL, STRATEGY_LABEL
from gpulake.schemas.gpu.nvidia.mig import Card
from gpulake.schemas.records.gpu_node import GpuNode
from gpulake.tasks.advise.node_layouts import shown_strategies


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
