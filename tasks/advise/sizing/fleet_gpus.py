"""What a fleet's workloads did with the GPUs that they held, or asked for."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from gpulake.base.groups import grouped
from gpulake.schemas.gpu.devices import profile_of
from gpulake.schemas.gpu.nvidia import SHARED
from gpulake.schemas.gpu.nvidia.sharing import MEBIBYTES, fraction_in
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.resources import GpuNode, card_as_offered
from gpulake.tasks.advise.sizing.gpu_doubts import GpuDoubts
from gpulake.tasks.advise.sizing.history import (
    GPU_COLUMNS,
    SHARED_GPU,
    Cache,
    GpuUse,
    Rows,
)
from gpulake.tasks.advise.sizing.holdings import Holding, Holdings
from gpulake.tasks.advise.sizing.lives import Lives
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods
from gpulake.tasks.advise.sizing.vllm import describe_cache
from gpulake.tasks.models import Models, table_of
from gpulake.tasks.models.values import QUARTER

_NO_ROWS = Rows(GPU_COLUMNS, np.empty((len(GPU_COLUMNS), 0)))


class FleetGpus:
    def __init__(
        self,
        models: Models,
        holdings: Holdings,
        lives: Lives,
        pods: Pods,
        nodes: Sequence[GpuNode],
        bytes_per_token: Mapping[str, int],
    ) -> None:
        self._models, self._holdings, self._lives, self._pods = models, holdings, lives, pods
        self._all_nodes, self._nodes = nodes, {node.name: node for node in nodes}
        claims = models.table("device_claims").to_pylist() if holdings.all else []
        self._claims = {
            ContainerKey(row["namespace"], row["pod"], row["container"] or ""): row["claim"] for row in claims
        }
        self._askers = {key for key in pods.containers if pods.gpu_requests(key) and not lives.had_finished(key)}
        # A pod supplies its device from an init container to the others, and is named by only one of them.
        users = {key for key in self._askers | {holding.key for holding in holdings.all} if not pods.is_init(key)}
        unnamed = holdings.unnamed_time(users, lives.has_phases)
        self._doubts = GpuDoubts(models, holdings, unnamed, pods, nodes)
        gangs = grouped(users, pods.gang)
        self._gangs = {gang for gang, keys in gangs.items() if gang and self._run_together(keys)}
        self._caches = self._read_caches(bytes_per_token)

    def by_workload(self, members: Sequence[Sequence[ContainerKey]]) -> dict[int, GpuUse]:
        """`members` has each workload's containers, the newest last. The answer is by their place in it."""
        numbers = {key: number for number, keys in enumerate(members) for key in keys}
        held = grouped(self._holdings.all, lambda holding: numbers[holding.key])
        rows = self._read_rows({number: _of_newest_kind(holdings) for number, holdings in held.items()})
        uses = {number: self._use(members[number], holdings, rows[number]) for number, holdings in held.items()}
        for number, keys in enumerate(members):
            askers = [key for key in keys if key in self._askers]
            if askers and number not in uses:
                uses[number] = self._unmeasured_use(askers[-1])
        return uses

    def _use(self, keys: Sequence[ContainerKey], holdings: Sequence[Holding], rows: Rows) -> GpuUse:
        newest, ours = holdings[-1], _of_newest_kind(holdings)
        recent = [holding for holding in holdings if holding.last > newest.last - QUARTER]
        count = max(holding.devices_at_once for holding in ours)
        node = self._nodes.get(self._pods.node(newest.key) or newest.node)
        has_hidden_sharers = any(map(self._doubts.has_hidden_sharers, recent))
        is_shared = has_hidden_sharers or self._asks_to_share(newest.key) or any(held.is_shared for held in recent)
        return GpuUse(
            rows,
            newest.model,
            newest.profile,
            count=count,
            memory_bytes=newest.usable,
            obstacle=SHARED_GPU if is_shared else _obstacle(newest, recent, count) or self._tie_of(newest.key),
            doubt=SHARED_GPU if has_hidden_sharers else self._doubts.about(keys, recent, rows, count),
            is_shared=is_shared,
            earlier_peak=max((holding.peak for holding in holdings if holding.kind != newest.kind), default=None),
            earlier_profiles={
                own.profile
                for own in holdings
                if own.profile and own.kind != newest.kind and own.kind[0] == newest.kind[0]
            },
            may_be_shard=any(self._pods.may_be_shard(holding.key) for holding in recent),
            cache=self._cache_of(ours),
            per_node=self._holdings.most_gpus_a_node(newest.model),
            card_as_offered=card_as_offered(newest.model, self._all_nodes, node.name if node else None),
            claim=self._claims.get(newest.key, "" if node and node.claimable else None),
        )

    def _run_together(self, keys: Sequence[ContainerKey]) -> bool:
        """Whether any two pods did, and did not only follow each other."""
        spans = sorted({key.pod: self._lives.span(key) for key in keys}.values(), key=lambda span: span.start)
        return any(later.start + USAGE_INTERVAL < earlier.end for earlier, later in pairwise(spans))

    def _tie_of(self, key: ContainerKey) -> str | None:
        """Why its GPU cannot be sliced without the others'."""
        if self._pods.gang(key) not in self._gangs:
            return None
        if self._pods.may_be_shard(key):
            return "Its pods may be shards of one model, so it gets neither slices nor advice on replicas."
        return "Its GPU works with other pods' on one model, and slices cannot exchange data."

    def _unmeasured_use(self, key: ContainerKey) -> GpuUse:
        """Of a container that requests a GPU, and that none has named."""
        resource, count = max(self._pods.gpu_requests(key).items(), key=lambda request: request[1])
        node = self._nodes.get(self._pods.node(key)) if self._pods.node(key) else None
        is_shared = self._asks_to_share(key) or bool(node and (node.is_time_sliced or node.may_hide_sharers))
        if self._lives.is_unscheduled(key, self._pods):
            doubt = "It requests a GPU, and waits for a node."
        elif self._holdings.last_reported is None:
            doubt = "It requests a GPU, but the lake has no GPU's metrics. Collect `dcgm` or `amd`."
        else:
            doubt = (
                "It requests a GPU, but no GPU's metrics have its label. Under time-slicing, dcgm-exporter labels a "
                "GPU with only one of its pods."
            )
        model = node.model if node else None
        return GpuUse(_NO_ROWS, model, profile_of(resource), count=round(count), doubt=doubt, is_shared=is_shared)

    def _asks_to_share(self, key: ContainerKey) -> bool:
        fraction = fraction_in(self._pods.sizes("resource_request", key), memory_bytes=None)
        asks_for_memory = not self._pods.sizes("resource_request", key).keys().isdisjoint(MEBIBYTES)
        is_replica = any(resource.endswith(SHARED) for resource in self._pods.gpu_requests(key))
        return is_replica or asks_for_memory or bool(fraction and fraction.part < 1)

    def _cache_of(self, holdings: Sequence[Holding]) -> Cache | None:
        """None for anything but vLLM."""
        for holding in reversed(holdings):
            if cache := self._caches.get(holding.key.pod_key):
                return cache
        newest = holdings[-1].key
        return Cache() if "vllm" in f"{self._pods.image(newest)} {newest.pod} {newest.container}".lower() else None

    def _read_rows(self, current: Mapping[int, Sequence[Holding]]) -> dict[int, Rows]:
        holdings = (
            (number, held.first, held.last, held.named, held.device, held.namespace, held.pod)
            for number, ours in current.items()
            for held in ours
        )
        texts = dict.fromkeys(("named", "device", "namespace", "pod"), "string")
        table = table_of(holdings, number="int32", first="int64", last="int64", **texts)
        rows = self._models.table("gpu_history", current_holdings=table)
        owner, values = rows["number"].to_numpy(), np.stack([rows[name].to_numpy() for name in GPU_COLUMNS])
        return {
            number: Rows(GPU_COLUMNS, values[:, slice(*owner.searchsorted([number, number + 1]))]) for number in current
        }

    def _read_caches(self, bytes_per_token: Mapping[str, int]) -> dict[tuple[str, str], Cache]:
        said: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for row in self._models.table("server_labels").to_pylist():
            said[row["namespace"], row["pod"]] |= json.loads(row["labels"])
        return {pod: describe_cache(labels, labels.get("model_name"), bytes_per_token) for pod, labels in said.items()}


def _of_newest_kind(holdings: Sequence[Holding]) -> list[Holding]:
    """Activity is relative to a device, so only the kind of device that a workload had last is used."""
    return [holding for holding in holdings if holding.kind == holdings[-1].kind]


def _obstacle(newest: Holding, recent: Sequence[Holding], count: int) -> str | None:
    """Why a workload cannot be given a slice, whatever it uses."""
    if count > 1:
        return f"It uses {count} devices at once, and a process can use only one MIG slice."
    if any(holding.kind != newest.kind and holding.last == newest.last for holding in recent):
        return "Its replicas run on different kinds of GPU."
    return None
