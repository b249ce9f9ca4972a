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
from gpulake.tasks.advise.fleet.boards import device_activity, read_boards
from gpulake.tasks.advise.lookback import RESOURCE, Lookback

History = dict[tuple[str, str, str], dict[int, float]]
"""By a room's key, an amount for each moment that was heard."""


class _Amount(NamedTuple):
    start: int
    resource: str
    model: str | None
    value: float


class _DevicesUsed(NamedTuple):
    start: int
    node: str | None
    mig_profile: str | None
    value: float


def queue_requests(lookback: Lookback, describe: Callable[[ClusterState], Iterable[Room]], step: int) -> History:
    history: History = defaultdict(dict)
    for state in replay(lookback, range(lookback.window.start // step * step + step, lookback.window.end, step)):
        for room in describe(state):
            if room.requested is not None:
                history[room.key][state.at] = room.requested
    return history


class KubernetesHistory:
    """A pod counts for the part of five minutes in which it was there. Init containers are left out."""

    def __init__(self, lookback: Lookback, gpu_nodes: Sequence[GpuNode]) -> None:
        self._lookback, self._gpu_nodes = lookback, gpu_nodes
        self._models = models_of_nodes(gpu_nodes)
        if len(set(self._models.values())) > 1:  # Nodes that have left count for their models too.
            earlier = (GpuNode(name=board.node, model=board.model) for board in read_boards(lookback))
            self._models = models_of_nodes([*gpu_nodes, *earlier])

    def requests(self, step: int) -> History:
        """Of the five minutes that begin at each step."""
        lookback, on_step = self._lookback, f"epoch_ms(ts) % {step} = 0"
        lookback.lend("node_models", list(self._models.items()), node="string", model="string")
        query = f"""
            WITH heard AS (
                SELECT ts, max(seconds) AS heard_seconds FROM {lookback.usage(["node_allocatable"])}
                WHERE {on_step} GROUP BY ts HAVING heard_seconds > 0
            ),
            finished AS (
                SELECT namespace, pod, ts, max(mean_value) AS finished_share FROM {lookback.usage(["pod_phase"])}
                WHERE max_value > 0 AND {on_step} AND regexp_matches(labels, '"phase":"(Succeeded|Failed)"')
                GROUP BY ALL
            )
            SELECT epoch_ms(ts) AS start, {RESOURCE} AS resource, model,
                sum(mean_value * least(seconds / heard_seconds, 1) * (1 - coalesce(finished_share, 0))) AS value
            FROM {lookback.usage(["resource_request"])} JOIN heard USING (ts)
            LEFT JOIN finished USING (namespace, pod, ts) LEFT JOIN node_models USING (node)
            WHERE node IS NOT NULL AND {on_step} GROUP BY ALL"""
        amounts = lookback.snapshot.rows(_Amount, query)
        return _by_pool([amount._replace(resource=resource_name(amount.resource) or "") for amount in amounts])

    def use(self) -> History:
        """Of every five minutes."""
        lookback = self._lookback
        query = f"""
            SELECT start, resource, NULL AS model, sum(amount) / max(seconds) AS value FROM (
                SELECT epoch_ms(ts) AS start, if(signal = 'cpu_used_cores', 'cpu', 'memory') AS resource,
                    mean_value * seconds AS amount, seconds
                FROM {lookback.usage(["cpu_used_cores", "memory_used_bytes"])} WHERE container <> 'POD' AND seconds > 0
            ) GROUP BY ALL"""
        history: History = {}
        for amount in lookback.snapshot.rows(_Amount, query):
            history.setdefault(("kubernetes", "all", amount.resource), {})[amount.start] = amount.value
        return history | _by_pool(self._devices_used())

    def _devices_used(self) -> list[_Amount]:
        lookback = self._lookback
        places = [(board.gpu_uuid, board.node) for board in read_boards(lookback)]
        lookback.lend("places", places, gpu_uuid="string", node="string")
        query = f"""
            SELECT start, node, mig_profile, sum(busy * measured_seconds / heard_seconds) AS value FROM (
                SELECT *, max(measured_seconds) OVER (PARTITION BY start) AS heard_seconds
                FROM {device_activity(lookback)} WHERE measured_seconds > 0
            ) JOIN places USING (gpu_uuid) GROUP BY ALL"""
        of_replicas = {node.name for node in self._gpu_nodes if node.names_replicas}
        slices_are_gpus = {node.name for node in self._gpu_nodes if node.offers_slices_as_gpus}
        amounts = []
        for used in lookback.snapshot.rows(_DevicesUsed, query):
            if used.node not in of_replicas:
                profile = None if used.node in slices_are_gpus else used.mig_profile
                resource = slice_resource(profile) if profile else "gpu"
                amounts.append(_Amount(used.start, resource, self._models.get(used.node or ""), used.value))
        return amounts


def _by_pool(amounts: Sequence[_Amount]) -> History:
    """At a moment that was heard, a pool of which nothing is said has nothing."""
    moments = {amount.start for amount in amounts}
    history: History = defaultdict(lambda: dict.fromkeys(moments, 0.0))
    for amount in amounts:
        history["kubernetes", "all", amount.resource][amount.start] += amount.value
        history[BY_MODEL, amount.model or UNKNOWN_MODEL, amount.resource][amount.start] += amount.value
    return dict(history)
