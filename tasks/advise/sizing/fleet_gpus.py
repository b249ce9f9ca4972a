"""The GPUs that a fleet's workloads held, and what they did with them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulake.base.logging import log
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label
from gpulake.schemas.telemetry.mig import card_of, model_key
from gpulake.tasks.advise.lookback import INTERVAL, ROW_END, Lookback
from gpulake.tasks.advise.sizing.history import GPU_COLUMNS, Cache, GpuUse, Observation, Rows
from gpulake.tasks.advise.sizing.pods import ContainerKey, Pods
from gpulake.tasks.advise.sizing.vllm import describe_cache

GPU_SIGNALS = {
    "memory_max": "gpu_memory_used_bytes",
    "sm_active": "gpu_sm_active_ratio",
    "engine_active": "gpu_engine_active_ratio",
    "busy": "gpu_busy_ratio",
    "dram_active": "gpu_dram_active_ratio",
    "memory_busy": "gpu_memory_busy_ratio",
    "cache_used": "kv_cache_used_ratio",
}
_HOLDER = "coalesce(shared_with, namespace || '/' || pod || '/' || coalesce(container, ''))"
_DEVICE = "gpu_uuid || '/' || coalesce(gpu_instance, '')"


@dataclass(frozen=True)
class _Holding:
    """One container on one device."""

    key: ContainerKey
    holder: str
    device: str
    model: str | None
    profile: str | None
    usable: float | None
    peak: Observation
    first: int
    last: int

    @property
    def kind(self) -> tuple[str, str | None]:
        return model_key(self.model), self.profile


class FleetGpus:
    def __init__(self, lookback: Lookback, bytes_per_token: Mapping[str, int]) -> None:
        self._lookback, self._bytes_per_token = lookback, bytes_per_token
        self.live_sizes: dict[tuple[str, str], float] = {}
        self._per_node: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._has_gpus = False
        self._holdings = list(self._read_holdings())
        if self._has_gpus and not self._holdings:
            log.warning(
                f"No GPU of the cluster {lookback.cluster} names a pod, so none is sized. If pods use them, start "
                "dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, or `gpulake exporter` with --pod-resources."
            )
        self.sharers = {one.key for one in self._holdings if one.holder.startswith("[")}

    def by_subject(self, numbers: Mapping[ContainerKey, int], pods: Pods) -> dict[int, GpuUse]:
        """Activity is relative to a device, so only the kind of device that a workload had last is used."""
        held: dict[int, list[_Holding]] = defaultdict(list)
        for one in sorted(self._holdings, key=lambda one: (one.last, one.first, one.device)):
            if one.key in numbers:
                held[numbers[one.key]].append(one)
        current = {number: [one for one in all_ if one.kind == all_[-1].kind] for number, all_ in held.items()}
        rows, counts, caches = self._read_rows(current), self._read_counts(), self._read_caches()
        found = {}
        for number, ours in current.items():
            newest, others = ours[-1], [one for one in held[number] if one.kind != ours[-1].kind]
            recent = [one for one in held[number] if one.last > newest.last - INTERVAL]
            use = found[number] = GpuUse(rows[number], newest.model, newest.profile, memory_bytes=newest.usable)
            use.count = max(counts.get(one.holder, 1) for one in ours)
            use.is_shared = any(one.holder.startswith("[") for one in recent)
            use.earlier_peak = max((one.peak for one in others), default=None)
            use.per_node = max(map(len, self._per_node[newest.kind[0]].values()), default=None)
            use.cache = next(filter(None, (caches.get(one.key[:2]) for one in reversed(ours))), None)
            if not use.cache and "vllm" in f"{pods.image(newest.key)} {newest.key[1:]}".lower():
                use.cache = Cache()
            if use.is_shared:
                use.obstacle = "It shares a time-sliced GPU, so its own use cannot be told from the others'."
            elif use.count > 1:
                use.obstacle = f"It uses {use.count} devices at once, and a process can use only one MIG slice."
            elif any(one.kind != newest.kind and one.last == newest.last for one in recent):
                use.obstacle = "Its replicas run on different kinds of GPU."
        return found

    def _read_holdings(self) -> Iterator[_Holding]:
        """The used and the free memory peak at different times, but their means add up to the device's size."""
        used, usage = (
            GPU_SIGNALS["memory_max"],
            self._lookback.usage([GPU_SIGNALS["memory_max"], "gpu_memory_free_bytes"]),
        )
        for row in self._lookback.rows(f"""
            SELECT holder, device, gpu_uuid, any_value(node) AS node, any_value(labels) AS labels,
                median(size) AS usable, max(peak) AS peak, arg_max(ended, peak) AS peak_at, min(ended) AS first,
                max(ended) AS last
            FROM (
                SELECT {_HOLDER} AS holder, {_DEVICE} AS device, gpu_uuid, any_value(node) AS node, ts,
                    any_value(labels) AS labels, any_value({ROW_END}) AS ended,
                    max(max_value) FILTER (signal = '{used}') AS peak,
                    max(mean_value) FILTER (signal = '{used}') + max(mean_value) FILTER (signal <> '{used}') AS size
                FROM {usage} WHERE gpu_uuid IS NOT NULL GROUP BY holder, device, gpu_uuid, ts
            )
            WHERE peak IS NOT NULL GROUP BY holder, device, gpu_uuid"""):
            self._has_gpus, labels = True, json.loads(row["labels"])
            model, profile = first_label(labels, LABELS.model), first_label(labels, LABELS.mig_profile)
            if row["node"]:
                self._per_node[model_key(model)][row["node"]].add(row["gpu_uuid"])
            if profile and row["usable"] and (card := card_of(model)) and (known := card.profile(profile)):
                key = card.name, known.name
                self.live_sizes[key] = min(self.live_sizes.get(key, np.inf), round(row["usable"]))
            holder = row["holder"] or "[]"
            for name in json.loads(holder) if holder.startswith("[") else [holder]:
                namespace, pod, container = name.split("/", 2)
                peak = Observation(row["peak"], row["peak_at"])
                facts = (model, profile, row["usable"], peak, row["first"], row["last"])
                yield _Holding((namespace, pod, container), holder, row["device"], *facts)

    def _read_rows(self, current: Mapping[int, Sequence[_Holding]]) -> dict[int, Rows]:
        lookback = self._lookback
        holdings = [
            {"number": number, "holder": one.holder, "device": one.device, "namespace": one.key[0], "pod": one.key[1]}
            | {"first": one.first, "last": one.last}
            for number, ours in current.items()
            for one in ours
        ]
        texts = dict.fromkeys(("holder", "device", "namespace", "pod"), "string")
        lookback.lend("holdings", holdings, number="int32", first="int64", last="int64", **texts)
        columns = ", ".join(
            f"max(max_value) FILTER (signal = '{signal}') AS {name}" for name, signal in GPU_SIGNALS.items()
        )
        of_devices = lookback.usage([signal for signal in GPU_SIGNALS.values() if signal.startswith("gpu_")])
        found = lookback.snapshot.sql(f"""
            SELECT number, ({ROW_END})::DOUBLE AS "end", {columns}
            FROM (
                SELECT number, ts, signal, max_value
                FROM (SELECT *, {_HOLDER} AS holder, {_DEVICE} AS device FROM {of_devices})
                JOIN holdings USING (holder, device)
                UNION ALL
                SELECT number, ts, signal, max_value FROM {lookback.usage([GPU_SIGNALS["cache_used"]])}
                JOIN holdings USING (namespace, pod) WHERE {ROW_END} BETWEEN first AND last
            )
            GROUP BY 1, 2 ORDER BY 1, 2""")
        owner, values = found["number"].to_numpy(), np.stack([found[name].to_numpy() for name in GPU_COLUMNS])
        return {
            number: Rows(GPU_COLUMNS, values[:, slice(*owner.searchsorted([number, number + 1]))]) for number in current
        }

    def _read_counts(self) -> dict[str, int]:
        """The most devices held at once. Two that each cover over half of five minutes were held together."""
        rows = self._lookback.rows(f"""
            SELECT holder, max(devices) AS devices FROM (
                SELECT {_HOLDER} AS holder, count(DISTINCT {_DEVICE}) AS devices
                FROM {self._lookback.usage([GPU_SIGNALS["memory_max"]])} WHERE seconds > 150 GROUP BY holder, ts
            ) GROUP BY holder""")
        return {row["holder"]: row["devices"] for row in rows}

    def _read_caches(self) -> dict[tuple[str, str], Cache]:
        usage = self._lookback.usage(["kv_cache_config_info", GPU_SIGNALS["cache_used"], "output_tokens_per_second"])
        said: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        for row in self._lookback.rows(f"""
            SELECT namespace, pod, arg_max(labels, ts) AS labels FROM {usage}
            WHERE profile = 'vllm' OR signal = 'kv_cache_config_info' GROUP BY namespace, pod, signal"""):
            said[row["namespace"], row["pod"]] |= json.loads(row["labels"])
        return {
            pod: describe_cache(labels, labels.get("model_name"), self._bytes_per_token) for pod, labels in said.items()
        }
