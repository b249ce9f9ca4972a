"""Synthetic workloads that answer to their sizes, for `benchmarks.advice_loop`. It keeps the truth about them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpulake.base.text import GIB, compact_json
from gpulake.base.times import DAY, parse_time
from gpulake.schemas.gpu.nvidia.mig import card_of
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.tables import USAGE
from gpulake.schemas.tables.columns import TIME

START, DAYS, SLOTS = parse_time("2026-03-02"), 28, DAY // USAGE_INTERVAL
PRICES = {"gpu": 2.5, "cpu": 0.03, "memory": 0.004}
MODEL = "NVIDIA H100 80GB HBM3"
CARD = card_of(MODEL)

# Each kind's weight in the fleet, and the kind of its pods' owner.
KINDS = {
    "web": (5, "Deployment"),
    "service": (5, "Deployment"),
    "wide": (1, "Deployment"),
    "autoscaled": (2, "Deployment"),
    "idle": (1, "Deployment"),
    "groups": (1, "StatefulSet"),
    "unlabelled-groups": (1, "StatefulSet"),
    "shards": (1, "StatefulSet"),
    "ray": (1, "RayCluster"),
    "training": (1, "PyTorchJob"),
    "nightly": (1, "CronJob"),
}


@dataclass(frozen=True)
class Group:
    """Pods of one template: what they have, and what they use."""

    pods: int
    """In a replica."""
    cpu: float
    memory: float
    memory_limit: float
    devices: int
    cores_used: float
    bytes_used: float
    profile: str = "whole"

    @property
    def slice(self):
        return CARD.full if self.profile == "whole" else CARD.profile(self.profile)

    @property
    def gpus(self) -> float:
        return self.devices * CARD.share(self.slice)

    @property
    def hourly_cost(self) -> float:
        return self.gpus * PRICES["gpu"] + self.cpu * PRICES["cpu"] + self.memory / GIB * PRICES["memory"]


@dataclass
class Workload:
    name: str
    kind: str
    replicas: int
    groups: dict[str | None, Group]
    busy: float
    """How much of the time its first replicas' whole GPUs are busy, at a weekday's peak."""
    width: float
    """The share of a card's SMs that its kernels fill."""
    gpu_bytes: float
    growth: float
    """Of its load, in a day."""
    mistake: tuple[int, str] | None
    """The day on which its owner cuts something too far, and then stops listening."""

    def __post_init__(self) -> None:
        self.first = dict(self.groups), self.replicas

    @property
    def is_sharded(self) -> bool:
        return self.kind in ("wide", "groups", "unlabelled-groups", "shards", "ray", "training")

    @property
    def is_patchable(self) -> bool:
        return None in self.groups

    def slowdown_on(self, group: Group) -> float:
        """Of its kernels, against a whole GPU."""
        return max(self.width / CARD.sm_share(group.slice), 1)

    def meddle(self, day: int) -> bool:
        """Whether its owner has gone their own way."""
        if self.mistake and day == self.mistake[0]:
            group, low = self.groups[None], 0.8 * self.groups[None].bytes_used
            if self.mistake[1] == "memory":
                self.groups[None] = replace(group, memory=low, memory_limit=low)
            else:
                self.groups[None] = replace(group, profile="1g.20gb")
        return bool(self.mistake and day >= self.mistake[0])


def seeded_workloads(count: int, seed: int) -> list[Workload]:
    chance = np.random.default_rng(seed)
    kinds = [kind for kind, (weight, _) in KINDS.items() for _ in range(weight)]

    def group(pods: int, devices: int) -> Group:
        cores, used, spare = chance.uniform(0.5, 6), chance.uniform(1, 20) * GIB, chance.uniform(1.3, 4, 2)
        memory = float(round(used * spare[1] / GIB + 0.5) * GIB)
        return Group(pods, float(round(cores * spare[0] + 0.5)), memory, memory, devices, cores, used)

    workloads = []
    for number in range(count):
        kind = kinds[number % len(kinds)]
        replicas = int(chance.integers(1, 5)) if kind in ("web", "service", "wide") or "groups" in kind else 1
        groups = {None: group(1, {"web": 0, "nightly": 0, "wide": 4}.get(kind, 1))}
        if "groups" in kind:
            groups = {"leader": group(1, 1), "worker": group(3, 1)}
        elif kind == "ray":
            groups = {"gpus": group(2, 1), "cpus": group(2, 0)}
        elif kind == "training":
            groups = {"worker": group(4, 1)}
        mistake = None
        if kind in ("web", "service") and chance.random() < 0.15:
            mistake = int(chance.integers(5, 24)), "memory" if kind == "web" else "gpu"
        busy = {"idle": 0, "autoscaled": 0.6}.get(kind, float(np.exp(chance.uniform(np.log(0.02), np.log(0.7)))))
        sizes = chance.uniform(0.3, 1), chance.uniform(2, 60) * GIB, chance.choice([0, 0, 0, 0.02, -0.01])
        replicas = {"shards": 4, "autoscaled": 4}.get(kind, replicas)
        workloads.append(Workload(f"{kind}{number}x", kind, replicas, groups, busy, *sizes, mistake))
    return workloads


class Series(NamedTuple):
    signal: str
    pod: str
    values: np.ndarray
    labels: dict[str, str]
    gpu_uuid: str | None = None


class World:
    def __init__(self, workloads: list[Workload], seed: int) -> None:
        self.workloads, self._seed = workloads, seed
        self.saved: dict[str, float] = defaultdict(float)
        self.hurt: set[str] = set()
        """Those that were killed, or whose GPUs were overrun for half an hour in a day, and would not have been."""
        self.hurt_on_advice: set[str] = set()
        self.work: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        """By workload and day, how many of its present devices its GPUs' work would keep busy at each time."""

    def live(self, day: int) -> pa.Table:
        series = sorted(
            (own for workload in self.workloads for own in self._live(workload, day)), key=lambda own: own.signal
        )
        values = np.stack([own.values for own in series])
        places, slots = np.nonzero(~np.isnan(values))
        texts = [
            {
                "signal": own.signal,
                "namespace": "synthetic",
                "pod": own.pod,
                "container": None if own.signal.startswith("pod_") else "main",
                "node": f"node-{own.pod}",
                "gpu_uuid": own.gpu_uuid,
                "gpu_instance": "1" if "GPU_I_PROFILE" in own.labels else None,
                "labels": compact_json(own.labels | {"pod": own.pod}),
            }
            for own in series
        ]
        names = [column.name for column in USAGE.columns if column.type == pa.string()]
        columns = {name: pa.array([row.get(name) for row in texts], pa.string()).take(places) for name in names}
        columns |= dict.fromkeys(("min_value", "mean_value", "max_value"), values[places, slots])
        columns |= {
            "ts": pa.array(START + day * DAY + slots * USAGE_INTERVAL, TIME),
            "seconds": np.full(len(slots), 300.0),
        }
        return pa.table(columns | {"profile": pa.nulls(len(slots), pa.string())})

    def _live(self, workload: Workload, day: int) -> Iterator[Series]:
        self._chance = np.random.default_rng([self._seed, day, *workload.name.encode()])
        wave = 0.65 - 0.35 * np.cos(2 * np.pi * np.arange(SLOTS) / SLOTS)
        load = wave * (0.7 if day % 7 > 4 else 1) * (1 + workload.growth * day) * self._chance.normal(1, 0.04, SLOTS)
        first_groups, first_replicas = workload.first
        replicas, otherwise = np.full(SLOTS, workload.replicas), np.full(SLOTS, first_replicas)
        if workload.kind == "autoscaled":
            replicas = otherwise = np.ceil(first_replicas * np.repeat(load.reshape(24, -1).max(axis=1), SLOTS // 24))
        elif workload.kind == "nightly":
            replicas = otherwise = (abs(np.arange(SLOTS) - 40) < 18) * 1
        for name, group in workload.groups.items():
            was = first_groups[name].hourly_cost * otherwise.mean()
            self.saved[workload.name] += 24 * group.pods * (was - group.hourly_cost * replicas.mean())
            if not workload.replicas:
                continue
            share = load * first_replicas / np.maximum(replicas, 1)
            use = self._use(workload, group, share, load * first_replicas / np.maximum(otherwise, 1), day)
            for replica in range(int(replicas.max())):
                is_running = np.where(replicas > replica, 1, np.nan)
                for pod, owner, labels in _pods(workload, name, group, replica, day):
                    for own in _series(pod, owner, labels, group, use):
                        yield own._replace(values=own.values * is_running)

    def _use(self, workload: Workload, group: Group, load: np.ndarray, otherwise: np.ndarray, day: int) -> dict:
        """Of one pod. Half its CPU is upkeep, and half follows its load."""
        wanted_bytes = group.bytes_used * self._chance.uniform(0.95, 1, SLOTS)
        kills = (wanted_bytes > group.memory_limit) & (np.arange(SLOTS) % 36 == 9)
        use = {
            "cpu_used_cores": group.cores_used * (1 + load) / 2,
            "memory_used_bytes": np.minimum(wanted_bytes, group.memory_limit),
            "memory_oom_count_per_second": np.where(kills, 1 / 300, np.nan),
        }
        is_hurt = kills.any()
        if group.devices:
            slower = workload.slowdown_on(group)
            busy, busy_otherwise = workload.busy * load * slower, workload.busy * otherwise
            does_fit = workload.gpu_bytes <= group.slice.usable_bytes
            is_hurt |= not does_fit or (np.count_nonzero(busy >= 1) >= 6 and busy_otherwise.max() < 1)
            self.work[workload.name][day] = busy * workload.replicas
            busy = np.minimum(busy, 1) * does_fit
            use |= {
                "gpu_engine_active_ratio": busy,
                "gpu_sm_active_ratio": busy * min(workload.width / CARD.sm_share(group.slice), 1),
                "gpu_memory_used_bytes": min(workload.gpu_bytes, group.slice.usable_bytes),
                "container_restart_count_per_second": np.nan if does_fit else 1 / 300,
            }
        if is_hurt:
            self.hurt.add(workload.name)
            if not workload.mistake or day <= workload.mistake[0]:
                self.hurt_on_advice.add(workload.name)
        return use


def _pods(workload: Workload, name: str | None, group: Group, replica: int, day: int) -> Iterator[tuple]:
    """Each with its owner and labels. A Deployment's get new names when their sizes change, or when it scales up."""
    kind, leader = KINDS[workload.kind][1], f"{workload.name}-{replica}"
    labels = {
        "label_leaderworkerset_sigs_k8s_io_name": workload.name,
        "label_leaderworkerset_sigs_k8s_io_group_index": str(replica),
    }
    for number in range(group.pods):
        if name in ("leader", "worker") and kind == "StatefulSet":
            pod, owner = (leader, workload.name) if name == "leader" else (f"{leader}-{number + 1}", leader)
            yield pod, (kind, owner), labels if workload.kind == "groups" else {}
        elif kind in ("Deployment", "CronJob"):
            revision = hash((group.cpu, group.memory, group.gpus, day * (workload.kind in ("autoscaled", "nightly"))))
            yield f"{workload.name}-{revision % 10**8:x}-r{replica}", (kind, workload.name), {}
        else:
            yield f"{workload.name}-{name}-{number}" if name else leader, (kind, workload.name), {}


def _series(pod: str, owner: tuple[str, str], labels: dict[str, str], group: Group, use: dict) -> Iterator[Series]:
    def series(signal: str, level: object, uuid: str | None = None, **more: str) -> Series:
        return Series(signal, pod, np.broadcast_to(np.asarray(level, float), SLOTS), more, uuid)

    yield series("pod_phase", 1, phase="Running")
    yield series("pod_owner_info", 1, owner_kind=owner[0], owner_name=owner[1])
    if labels:
        yield series("pod_labels_info", 1, **labels)
    yield series("resource_request", group.cpu, resource="cpu")
    yield series("resource_request", group.memory, resource="memory")
    yield series("resource_limit", group.memory_limit, resource="memory")
    is_whole = group.profile == "whole"
    if group.devices:
        resource = "gpu" if is_whole else f"mig_{group.profile.replace('.', '_')}"
        yield series("resource_request", group.devices, resource=f"nvidia_com_{resource}")
    device = {"modelName": MODEL} | ({} if is_whole else {"GPU_I_PROFILE": group.profile})
    for signal, level in use.items():
        if signal.startswith("gpu_"):
            yield from (series(signal, level, f"GPU-{pod}-{index}", **device) for index in range(group.devices))
        else:
            yield series(signal, level)
