"""The node of a GPU whose exporter does not name one, because its Hostname is `localhost` or its own pod."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from urllib.parse import urlsplit

from gpulake.base.logging import log
from gpulake.base.times import Window
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label
from gpulake.schemas.telemetry.series import Block, Series
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import BadQueryError, QueryError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NodeFinder:
    """For one window. It asks the server once, and only if some GPU lacks a node."""

    def __init__(self, client: Client, window: Window) -> None:
        self._client, self._window = client, window

    def place(self, block: Block) -> Block:
        if not any(map(_lacks_node, block.series)):
            return block
        return replace(block, series=[self._with_node(series) for series in block.series])

    def _with_node(self, series: Series) -> Series:
        """By the exporter's pod, its address, or the pod that uses the GPU. Failing those, the address must do."""
        if not _lacks_node(series):
            return series
        labels = series.label_map()
        address = _host(labels.get("instance", ""))
        clues = (first_label(labels, LABELS.hostname), labels.get("pod"), address, series.entity.pod)
        nodes = (self._nodes.get(clue) for clue in clues if clue)
        node = next(filter(None, nodes), None if address in _LOOPBACK else address)
        return replace(series, entity=series.entity._replace(node=node))

    @cached_property
    def _nodes(self) -> dict[str, str]:
        """By a pod's name, its address and its host's address. One that stands for several nodes is left out."""
        try:
            pods = self._client.series("kube_pod_info", self._window)
        except (QueryError, BadQueryError) as error:
            log.warning(f"GPUs are filed under their exporters' addresses, since kube_pod_info failed: {error}")
            return {}
        nodes = defaultdict(set)
        for labels in pods:
            pod = labels.get("exported_pod") or labels.get("pod")
            if node := first_label(labels, LABELS.node):
                for clue in filter(None, (pod, labels.get("pod_ip"), labels.get("host_ip"))):
                    nodes[clue].add(node)
        return {clue: names.pop() for clue, names in nodes.items() if len(names) == 1}


def _lacks_node(series: Series) -> bool:
    return series.entity.node is None and series.entity.gpu_uuid is not None


def _host(instance: str) -> str | None:
    """`instance` is a host and a port, unless relabelling has made it something else."""
    try:
        return urlsplit(f"//{instance}").hostname
    except ValueError:
        return None
