"""Which container held which of a fleet's GPUs and slices, and when it ran while none named it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpulake.base.logging import log
from gpulake.schemas.gpu.nvidia import JOB_LABELS_SETTING, POD_LABELS_SETTING
from gpulake.schemas.gpu.nvidia.mig import card_of, model_key
from gpulake.tasks.advise.sizing.history import Observation
from gpulake.tasks.advise.sizing.pods import CONTAINER_COLUMNS, ContainerKey
from gpulake.tasks.models import Models, table_of


@dataclass(frozen=True)
class Holding:
    """A row of the model `holdings`."""

    named: str
    namespace: str
    pod: str
    container: str
    is_shared: bool
    gpu_uuid: str
    model: str | None
    device: str
    node: str | None
    profile: str | None
    usable: float | None
    peak_bytes: float
    peak_at: int
    first: int
    last: int
    devices_at_once: int

    @property
    def key(self) -> ContainerKey:
        return ContainerKey(self.namespace, self.pod, self.container)

    @property
    def kind(self) -> tuple[str, str | None]:
        return model_key(self.model), self.profile

    @property
    def peak(self) -> Observation:
        return Observation(self.peak_bytes, self.peak_at)


class UnnamedTime(NamedTuple):
    """A row of the model `unnamed_time`."""

    namespace: str
    pod: str
    container: str
    running_seconds: float
    seconds: float
    latest_seconds: float
    """In the last quarter of an hour."""
    first: int | None
    last: int | None
    memory: float | None
    activity: float | None
    """The peaks meanwhile of the devices that named it at other times, and then named no one."""


class Holdings:
    def __init__(self, models: Models) -> None:
        self._models = models
        of_memory = {**models.values, "device_signals": ("gpu_memory_used_bytes", "gpu_memory_free_bytes")}
        of_devices = replace(models, values=of_memory).rows(Holding, "holdings")
        self.all = [holding for holding in of_devices if holding.namespace]
        self.last_reported = max((holding.last for holding in of_devices), default=None)
        """By any device."""
        self.live_sizes: dict[tuple[str, str], float] = {}
        self._on_node: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for holding in of_devices:
            if holding.node:
                self._on_node[model_key(holding.model)][holding.node].add(holding.gpu_uuid)
            card = card_of(holding.model)
            profile = card.profile(holding.profile) if card and holding.profile else None
            if card and profile and holding.usable:
                known = self.live_sizes.get((card.name, profile.shape), math.inf)
                self.live_sizes[card.name, profile.shape] = min(known, round(holding.usable))
        if of_devices and not self.all and not models.table("slurm").num_rows:
            log.warning(
                f"No GPU of the cluster {models.cluster} has a pod label, so none is sized. If pods use them, start "
                f"dcgm-exporter with {POD_LABELS_SETTING}, or `gpulake exporter` with --pod-resources. "
                f"Under Slurm, start it with {JOB_LABELS_SETTING}."
            )

    def most_gpus_a_node(self, model: str | None) -> int | None:
        return max(map(len, self._on_node[model_key(model)].values()), default=None)

    def unnamed_time(self, keys: Iterable[ContainerKey], has_phases: bool) -> dict[ContainerKey, UnnamedTime]:
        if not self.all:
            return {}
        held = {(*holding.key, holding.named, holding.device) for holding in self.all}
        devices = table_of(held, **CONTAINER_COLUMNS, named="string", device="string")
        users = table_of(keys, **CONTAINER_COLUMNS)
        rows = self._models.rows(
            UnnamedTime, "unnamed_time", gpu_users=users, held_devices=devices, has_phases=has_phases
        )
        return {ContainerKey(*row[:3]): row for row in rows}
