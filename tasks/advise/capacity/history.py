"""What was requested and used of each pool over time, from `usage`. So it is whole right after a backfill."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gpulake.schemas.gpu.nvidia import slice_resource
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.records.gpu_node import GpuNode
from gpulake.schemas.resources import resource_name
from gpulake.tasks.advise.capacity.cluster_state import ClusterState, replay
from gpulake.tasks.advise.capacity.kubernetes import UNKNOWN_MODEL, models_of_nodes
from gpulake.tasks.models import Models, table_of

History = dict[tuple[str, str, str], dict[int, float]]
"""By a room's key, an amount for each moment that was reported."""


class _Amount(NamedTuple):
    start: int
    resource: str
    model: str | None
    value: float


def queue_requests(models: Models, describe: Callable[[ClusterState], Iterable[Room]], step: int) -> History:
    history: History = defaultdict(dict)
    for state in replay(models, range(models.period.start // step * step + step, models.period.end, step)):
        for room in describe(state):
            if room.requested is not None:
                history[room.key][state.at] = room.requested
    return history


class KubernetesHistory:
    def __init__(self, models: Models, gpu_nodes: Sequence[GpuNode]) -> None:
        self._models, self._gpu_nodes = models, gpu_nodes
        self._gpu_models = models_of_nodes(gpu_nodes)
        if len(set(self._gpu_models.values())) > 1:  # Nodes that have left count for their models too.
            earlier = (
                GpuNode(name=board["node"], model=board["model"]) for board in models.table("boards").to_pylist()
            )
            self._gpu_models = models_of_nodes([*gpu_nodes, *earlier])

    def requests(self, step: int) -> History:
        """Of the five minutes that begin at each step."""
        node_models = table_of(self._gpu_models.items(), node="string", model="string")
        amounts = self._models.rows(_Amount, "requested", step_ms=step, node_models=node_models)
        return _by_pool([amount._replace(resource=resource_name(amount.resource) or "") for amount in amounts])

    def use(self) -> History:
        """Of every five minutes."""
        history: History = {}
        for amount in self._models.rows(_Amount, "compute_used"):
            history.setdefault(("kubernetes", "all", amount.resource), {})[amount.start] = amount.value
        of_replicas = {node.name for node in self._gpu_nodes if node.names_replicas}
        slices_are_gpus = {node.name for node in self._gpu_nodes if node.offers_slices_as_gpus}
        amounts = []
        for used in self._models.table("devices_used").to_pylist():
            if used["node"] not in of_replicas:
                profile = None if used["node"] in slices_are_gpus else used["mig_profile"]
                resource = slice_resource(profile) if profile else "gpu"
                amounts.append(_Amount(used["start"], resource, self._gpu_models.get(used["node"]), used["value"]))
        return history | _by_pool(amounts)


def _by_pool(amounts: Sequence[_Amount]) -> History:
    """At a moment that was reported, a pool of which nothing is said has nothing."""
    moments = {amount.start for amount in amounts}
    history: History = defaultdict(lambda: dict.fromkeys(moments, 0.0))
    for amount in amounts:
        history["kubernetes", "all", amount.resource][amount.start] += amount.value
        history[BY_MODEL, amount.model or UNKNOWN_MODEL, amount.resource][amount.start] += amount.value
    return dict(history)
