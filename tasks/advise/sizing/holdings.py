"""Which container held which of a fleet's GPUs and slices, as their labels tell it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpulake.base.logging import log
from gpulake.schemas.gpu.nvidia.mig import card_of, model_key
from gpulake.schemas.telemetry.catalogue import LABELS
from gpulake.schemas.telemetry.entities import first_label
from gpulake.tasks.advise.lookback import ROW_END, Lookback
from gpulake.tasks.advise.sizing.history import GPU_SIGNALS, Observation
from gpulake.tasks.advise.sizing.pods import ContainerKey

HOLDER = "coalesce(shared_with, namespace || '/' || pod || '/' || coalesce(container, ''))"
"""SQL for whom a row of `usage` names. It is null for a device that names no pod."""
DEVICE = "gpu_uuid || '/' || coalesce(gpu_instance, '')"


class _Tenancy(NamedTuple):
    """One device, while the same containers held it."""

    holder: str | None
    shared_with: str | None
    device: str
    gpu_uuid: str
    node: str | None
    labels: str
    usable: float | None
    peak: float
    peak_at: int
    first: int
    last: int

    def containers(self) -> list[ContainerKey]:
        names = json.loads(self.shared_with) if self.shared_with else filter(None, [self.holder])
        return [ContainerKey(*name.split("/", 2)) for name in names]


@dataclass(frozen=True)
class Holding:
    """One container on one device."""

    key: ContainerKey
    holder: str
    is_shared: bool
    device: str
    gpu_uuid: str
    node: str | None
    model: str | None
    profile: str | None
    usable: float | None
    peak: Observation
    first: int
    last: int
    """The ends of its first and last quarters of an hour."""

    @property
    def kind(self) -> tuple[str, str | None]:
        return model_key(self.model), self.profile


class Holdings:
    def __init__(self, lookback: Lookback) -> None:
        self._lookback = lookback
        self.live_sizes: dict[tuple[str, str], float] = {}
        self._per_node: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        tenancies = self._read_tenancies()
        found = [holding for tenancy in tenancies for holding in self._note_tenancy(tenancy)]
        self.all = sorted(found, key=lambda holding: (holding.last, holding.first, holding.device))
        self.last_heard = max((tenancy.last for tenancy in tenancies), default=None)
        """Of any device."""
        if tenancies and not self.all:
            log.warning(
                f"No GPU of the cluster {lookback.cluster} has a pod label, so none is sized. If pods use them, start "
                "dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, or `gpulake exporter` with --pod-resources."
            )

    def most_gpus_a_node(self, model: str | None) -> int | None:
        return max(map(len, self._per_node[model_key(model)].values()), default=None)

    def _read_tenancies(self) -> list[_Tenancy]:
        """The used and the free memory peak at different times, but their means add up to the device's size."""
        used = GPU_SIGNALS["memory_max"]
        query = f"""
            SELECT holder, any_value(shared_with) AS shared_with, device, gpu_uuid, any_value(node) AS node,
                any_value(labels) AS labels, median(size) AS usable, max(peak) AS peak,
                arg_max(ended, peak) AS peak_at, min(ended) AS first, max(ended) AS last
            FROM (
                SELECT {HOLDER} AS holder, any_value(shared_with) AS shared_with, {DEVICE} AS device, gpu_uuid,
                    any_value(node) AS node, ts, any_value(labels) AS labels, any_value({ROW_END}) AS ended,
                    max(max_value) FILTER (signal = '{used}') AS peak,
                    max(mean_value) FILTER (signal = '{used}') + max(mean_value) FILTER (signal <> '{used}') AS size
                FROM {self._lookback.usage([used, "gpu_memory_free_bytes"])}
                WHERE gpu_uuid IS NOT NULL GROUP BY holder, device, gpu_uuid, ts
            )
            WHERE peak IS NOT NULL GROUP BY holder, device, gpu_uuid"""
        return self._lookback.snapshot.rows(_Tenancy, query)

    def _note_tenancy(self, tenancy: _Tenancy) -> list[Holding]:
        """Learn the GPUs on its node and the size of its slice, and return each container's part in it."""
        labels = json.loads(tenancy.labels)
        model, profile = first_label(labels, LABELS.model), first_label(labels, LABELS.mig_profile)
        if tenancy.node:
            self._per_node[model_key(model)][tenancy.node].add(tenancy.gpu_uuid)
        card = card_of(model)
        known_profile = card.profile(profile) if card and profile else None
        if card and known_profile and tenancy.usable:
            slice_key = card.name, known_profile.name
            self.live_sizes[slice_key] = min(self.live_sizes.get(slice_key, np.inf), round(tenancy.usable))
        return [
            Holding(
                key=key,
                holder=tenancy.holder or "",
                is_shared=bool(tenancy.shared_with),
                device=tenancy.device,
                gpu_uuid=tenancy.gpu_uuid,
                node=tenancy.node,
                model=model,
                profile=profile,
                usable=tenancy.usable,
                peak=Observation(tenancy.peak, tenancy.peak_at),
                first=tenancy.first,
                last=tenancy.last,
            )
            for key in tenancy.containers()
        ]
