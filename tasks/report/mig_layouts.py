"""The advised slices, packed onto a cluster's nodes, and as a configuration for mig-parted."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.text import counted
from gpulake.schemas.gpu.nvidia.mig import WHOLE, Card, card_of
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import GpuNode, MigStrategy, NodesByCluster, card_as_offered
from gpulake.tasks.advise.freeing import advised_slices
from gpulake.tasks.advise.node_layouts import (
    USUAL_GPUS_A_NODE,
    Host,
    Layout,
    NodeLayout,
    describe_strategy,
    lay_out,
    shown_strategies,
    strategy_to_use,
)
from gpulake.tasks.report.manifests import yaml_comment, yaml_document

_LONGEST_LABEL = 63


@dataclass(frozen=True)
class Packing:
    """A cluster's slices on one kind of card, for the replicas that run now."""

    cluster: str
    card: Card
    nodes: Sequence[NodeLayout]
    strategy: MigStrategy
    is_strategy_assumed: bool
    slices_wanted: int
    whole_gpus_wanted: int
    is_provisional: bool

    @property
    def layouts(self) -> list[Layout]:
        return [layout for node in self.nodes for layout in node.layouts]

    @property
    def strategy_words(self) -> str:
        return f"the assumed strategy {self.strategy}" if self.is_strategy_assumed else f"the strategy {self.strategy}"

    def __str__(self) -> str:
        words = f"{counted(self.slices_wanted, 'slice')} on {counted(len(self.layouts), f'{self.card.name} GPU')}"
        spare = sum(map(len, self.layouts)) - self.slices_wanted
        if spare:
            words += f", with {spare} to spare"
        return f"{words} (provisional)" if self.is_provisional else words


def packings(rows: Sequence[Recommendation], nodes: NodesByCluster) -> Iterator[Packing]:
    gpu_rows = [row for row in rows if row.resource == "gpu" and not row.benchmark]
    for cluster in sorted({row.cluster for row in gpu_rows}):
        own = [row for row in gpu_rows if row.cluster == cluster]
        own_nodes = nodes.get(cluster, ())
        for card, wanted in advised_slices(own).items():
            of_card = [row for row in own if card_of(row.gpu_model) is card]
            most_seen = max(row.evidence.gpus_per_node or 0 for row in of_card)
            if laid_out := lay_out(card, wanted, own_nodes, most_seen or USUAL_GPUS_A_NODE):
                yield Packing(
                    cluster=cluster,
                    card=card,
                    nodes=laid_out,
                    strategy=strategy_to_use(own_nodes, card),
                    is_strategy_assumed=not shown_strategies(own_nodes, card),
                    slices_wanted=wanted.total(),
                    whole_gpus_wanted=sum(map(_whole_gpus, of_card)),
                    is_provisional=any(row.is_provisional for row in of_card),
                )


def _whole_gpus(row: Recommendation) -> int:
    """What its replicas hold once the advice is followed. Shared GPUs are left out."""
    if ((row.is_to_apply and row.mig_profile) or row.current_profile) != WHOLE:
        return 0
    each = row.current_request if row.current_profile == WHOLE else 1
    return round((each or 0) * row.current_pods)


def mig_parted(rows: Sequence[Recommendation], nodes: NodesByCluster) -> str:
    """A configuration for each node that is needed."""
    notes, configs = [], {}
    for packing in packings(rows, nodes):
        own_nodes = nodes.get(packing.cluster, ())
        notes.append(describe_strategy(packing.cluster, own_nodes, packing.card))
        notes.append(f"{packing.cluster}: {packing}.")
        notes += _describe_shortfall(packing, own_nodes)
        for number, node in enumerate(packing.nodes, start=1):
            name = _config_name(packing, number)
            notes.append(_describe_host(name, node))
            card = card_as_offered(packing.card.models[0], own_nodes, node.host.name) or packing.card
            counts = [_slice_counts(layout, card) for layout in node.layouts]
            configs[name] = (
                _uniform_config(counts) if packing.strategy == "single" else _mixed_config(counts, node.host)
            )
    comments = dict.fromkeys(notes or ["No running workload is advised a slice."])
    return "".join(map(yaml_comment, comments)) + yaml_document(
        {"version": "v1", "mig-configs": configs}, is_compact=True
    )


def _describe_host(config_name: str, node: NodeLayout) -> str:
    gpus = counted(node.host.gpu_count, "GPU")
    if node.host.name:
        return f"{config_name} is for the node {node.host.name}, which has {gpus}."
    return f"{config_name} is for a node that the lake does not show, and is assumed to have {gpus}."


def _describe_shortfall(packing: Packing, nodes: Sequence[GpuNode]) -> list[str]:
    """Slicing whole nodes can take more GPUs than it frees."""
    present = sum(node.gpu_count or 0 for node in nodes if card_of(node.model) is packing.card)
    needed = len(packing.layouts) + packing.whole_gpus_wanted
    if not present or needed <= present:
        return []
    return [
        f"{packing.cluster}: this does not fit. With the GPUs that stay whole it takes "
        f"{counted(needed, f'{packing.card.name} GPU')}, and the lake shows {present}."
    ]


def _config_name(packing: Packing, number: int) -> str:
    """It has to fit in the node's label that names its MIG layout."""
    name = f"gpulake-{packing.cluster}-{packing.card.name}-{number}".lower()
    if len(name) <= _LONGEST_LABEL:
        return name
    digest = hashlib.sha256(packing.cluster.encode()).hexdigest()[:8]
    return f"gpulake-{digest}-{packing.card.name}-{number}".lower()


def _slice_counts(layout: Layout, card: Card) -> dict[str, int]:
    """By the card's names for them."""
    names = {profile.shape: profile.name for profile in card.profiles}
    return dict(Counter(names[profile.shape] for _, profile in layout))


def _uniform_config(counts: Sequence[dict[str, int]]) -> list[object]:
    return [{"devices": "all", "mig-enabled": True, "mig-devices": counts[0]}]


def _mixed_config(counts: Sequence[dict[str, int]], host: Host) -> list[object]:
    """The GPUs that are not needed for slices stay whole."""
    config: list[object] = [
        {"devices": [index], "mig-enabled": True, "mig-devices": own} for index, own in enumerate(counts)
    ]
    if whole := list(range(len(counts), host.gpu_count)):
        config.append({"devices": whole, "mig-enabled": False})
    return config
