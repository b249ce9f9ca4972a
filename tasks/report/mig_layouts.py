"""The advised slices, packed onto GPUs, and as a configuration for mig-parted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from gpulake.base.quantities import counted
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.telemetry.mig import Card, card_of
from gpulake.tasks.advise.packing import Layout, pack
from gpulake.tasks.advise.savings import advised_slices
from gpulake.tasks.report.patches import yaml_comment

_USUAL_GPUS_A_NODE = 8


@dataclass(frozen=True)
class Packing:
    """A cluster's slices on one kind of card, for the replicas that run now."""

    cluster: str
    card: Card
    layouts: Sequence[Layout]
    gpus_per_node: int

    def __str__(self) -> str:
        slices = counted(sum(map(len, self.layouts)), "slice")
        return f"{slices} on {counted(len(self.layouts), f'{self.card.name} GPU')}"


def packings(rows: Sequence[Recommendation]) -> Iterator[Packing]:
    gpu_rows = [row for row in rows if row.resource == "gpu" and not row.benchmark]
    for cluster in sorted({row.cluster for row in gpu_rows}):
        own = [row for row in gpu_rows if row.cluster == cluster]
        for card, wanted in advised_slices(own).items():
            per_node = max(row.evidence.gpus_per_node or 0 for row in own if card_of(row.gpu_model) is card)
            if layouts := pack(card, wanted):
                yield Packing(cluster, card, layouts, per_node or _USUAL_GPUS_A_NODE)


def mig_parted(rows: Sequence[Recommendation]) -> str:
    """A configuration for each node that is needed."""
    notes, configs = [], {}
    for packing in packings(rows):
        per_node = packing.gpus_per_node
        notes.append(f"{packing.cluster}: {packing}, {per_node} to a node.")
        for number, first in enumerate(range(0, len(packing.layouts), per_node), start=1):
            name = f"gpulake-{packing.cluster}-{packing.card.name}-{number}".lower()
            configs[name] = _node_config(packing.layouts[first : first + per_node], per_node)
    body = yaml.safe_dump({"version": "v1", "mig-configs": configs}, sort_keys=False, default_flow_style=None)
    return "".join(map(yaml_comment, notes or ["No running workload is advised a slice."])) + body


def _node_config(layouts: Sequence[Layout], gpu_count: int) -> list[object]:
    """The GPUs that are not needed for slices stay whole."""
    config: list[object] = []
    for index, layout in enumerate(layouts):
        slices = Counter(profile.name for _, profile in layout)
        config.append({"devices": [index], "mig-enabled": True, "mig-devices": dict(slices)})
    if len(layouts) < gpu_count:
        config.append({"devices": list(range(len(layouts), gpu_count)), "mig-enabled": False})
    return config
