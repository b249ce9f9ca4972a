"""A synthetic cluster, as cAdvisor, kube-state-metrics, dcgm-exporter and vLLM would show it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpulake.base.text import GIB, MIB
from gpulake.base.times import SECOND
from gpulake.demo.remote_write import PastSeries
from gpulake.schemas.gpu.nvidia import STATE_METRICS_DOMAIN, slice_resource
from gpulake.schemas.gpu.nvidia.dcgm_page import device_labels, field_name
from gpulake.schemas.gpu.nvidia.mig import card_of
from gpulake.schemas.records.measurements import Device
from gpulake.schemas.telemetry.series import Floats, Integers

Level = float | Callable[[Integers], Floats]
"""A constant, or a function of the samples' times."""

H100 = "NVIDIA H100 80GB HBM3"
_SUFFIXES = "bcdfghjklmnpqrstvwxz"


@dataclass(frozen=True)
class Gpu:
    memory_gib: Level
    activity: Level
    model: str = H100
    profile: str | None = None
    count: int = 1
    cache_used: Level | None = None
    """Makes it a vLLM server of Llama 3.1 8B, with a cache of 52 GiB."""


@dataclass(frozen=True)
class Deployment:
    name: str
    cores: Level = 0.5
    memory_gib: Level = 1
    requests: Mapping[str, float] = field(default_factory=lambda: {"cpu": 2, "memory": 4 * GIB})
    limits: Mapping[str, float] = field(default_factory=lambda: {"memory": 4 * GIB})
    throttled: Level = 0
    gpu: Gpu | None = None
    replicas: int = 1
    node: str = "synthetic-1"
    """Empty while it is pending."""
    oom_kills: Sequence[int] = ()
    namespace: str = "synthetic"
    team: str | None = None
    starts: Sequence[int] = ()
    """When the first replicas started, if that is within the series. Their GPUs were free until then."""
    revision: str = "7c9d8f6b5"
    """A change to its pods makes a new one."""


def node_series(name: str, allocatable: Mapping[str, float], ts: Integers) -> Iterator[PastSeries]:
    yield _series("kube_node_spec_unschedulable", {"node": name}, ts, 0)
    for resource, size in allocatable.items():
        yield _series("kube_node_status_allocatable", {"node": name, "resource": resource}, ts, size)


def deployment_series(deployment: Deployment, ts: Integers) -> Iterator[PastSeries]:
    owner = {"namespace": deployment.namespace, "replicaset": f"{deployment.name}-{deployment.revision}"}
    yield _series("kube_replicaset_owner", owner | {"owner_kind": "Deployment", "owner_name": deployment.name}, ts, 1)
    for replica in range(deployment.replicas):
        name = _pod_name(deployment, replica)
        start = deployment.starts[replica] if replica < len(deployment.starts) else ts[0]
        yield from pod_series(deployment, name, ("ReplicaSet", owner["replicaset"]), ts[ts >= start])
        if deployment.node and deployment.gpu and start > ts[0]:
            yield from free_gpu_series(name, deployment.gpu.model, deployment.node, ts[ts < start])


def pod_series(template: Deployment, name: str, owner: tuple[str, str], ts: Integers) -> Iterator[PastSeries]:
    """`owner` is the kind and the name of its controller."""
    pod = {"namespace": template.namespace, "pod": name}
    yield from _state(template, pod | {"uid": name}, owner, ts)
    if template.node:
        yield from _use(template, pod | {"container": "main"}, ts)
    if template.node and template.gpu:
        yield from _gpu(template.gpu, name, pod | {"container": "main"}, template.node, ts)


def free_gpu_series(name: str, model: str, node: str, ts: Integers) -> Iterator[PastSeries]:
    return _gpu(Gpu(0, 0, model), name, {}, node, ts)


def gpu_series(metric: str, deployment: Deployment, replica: int, ts: Integers, level: Level) -> PastSeries:
    """A further metric of a replica's first GPU."""
    pod = _pod_name(deployment, replica)
    container = {"namespace": deployment.namespace, "pod": pod, "container": "main"}
    return _series(metric, {"UUID": f"GPU-synthetic-{pod}-0", "Hostname": deployment.node} | container, ts, level)


def _pod_name(deployment: Deployment, replica: int) -> str:
    return f"{deployment.name}-{deployment.revision}-x2k4{_SUFFIXES[replica]}"


def _state(deployment: Deployment, pod: dict[str, str], owner: tuple[str, str], ts: Integers) -> Iterator[PastSeries]:
    container, placed = pod | {"container": "main"}, {"node": deployment.node} if deployment.node else {}
    devices = {}
    if gpu := deployment.gpu:
        resource = slice_resource(gpu.profile) if gpu.profile else "gpu"
        devices[STATE_METRICS_DOMAIN + re.sub(r"\W", "_", resource)] = gpu.count
    yield _series("kube_pod_owner", pod | {"owner_kind": owner[0], "owner_name": owner[1]}, ts, 1)
    yield _series("kube_pod_info", pod | placed, ts, 1)
    if deployment.team:
        yield _series("kube_pod_labels", pod | {"label_team": deployment.team}, ts, 1)
    yield _series("kube_pod_status_phase", pod | {"phase": "Running" if deployment.node else "Pending"}, ts, 1)
    for side, sizes in (("requests", deployment.requests), ("limits", deployment.limits)):
        for resource, size in {**sizes, **devices}.items():
            yield _series(f"kube_pod_container_resource_{side}", container | placed | {"resource": resource}, ts, size)
    if deployment.oom_kills:
        yield (
            {"__name__": "kube_pod_container_status_restarts_total"} | container,
            ts,
            np.searchsorted(deployment.oom_kills, ts),
        )
        reason = container | {"reason": "OOMKilled"}
        yield _series("kube_pod_container_status_last_terminated_reason", reason, ts[ts > deployment.oom_kills[0]], 1)


def _use(deployment: Deployment, container: dict[str, str], ts: Integers) -> Iterator[PastSeries]:
    seconds = np.diff(ts, prepend=ts[0]) / SECOND
    for name, rate in (("usage", deployment.cores), ("cfs_throttled", deployment.throttled)):
        yield (
            {"__name__": f"container_cpu_{name}_seconds_total"} | container,
            ts,
            (_values(rate, ts) * seconds).cumsum(),
        )
    yield (
        {"__name__": "container_memory_working_set_bytes"} | container,
        ts,
        np.rint(_values(deployment.memory_gib, ts) * GIB),
    )


def _gpu(gpu: Gpu, name: str, container: dict[str, str], node: str, ts: Integers) -> Iterator[PastSeries]:
    card = card_of(gpu.model)
    profile = card.profile(gpu.profile) if card else None
    used, activity = np.rint(_values(gpu.memory_gib, ts) * 1024), _values(gpu.activity, ts)
    values = {
        "DEV_FB_USED": used,
        "DEV_FB_FREE": ((profile and profile.usable_bytes) or 24 * GIB) / MIB - used,
        "DEV_POWER_USAGE": 100 + 500 * activity,
        "PROF_SM_ACTIVE": activity,
        "PROF_GR_ENGINE_ACTIVE": np.minimum(1.5 * activity, 1),
        "PROF_DRAM_ACTIVE": 0.6 * activity,
    }
    for index in range(gpu.count):
        device = Device(
            gpu_uuid=f"GPU-synthetic-{name}-{index}",
            model=gpu.model,
            mig_profile=gpu.profile,
            gpu_instance=gpu.profile and "1",
        )
        labels = device_labels(device, node) | container
        yield from (({"__name__": field_name(end)} | labels, ts, level) for end, level in values.items())
    if gpu.cache_used is not None:
        yield _series(
            "vllm:kv_cache_usage_perc", container | {"model_name": "Llama-3.1-8B-Instruct"}, ts, gpu.cache_used
        )
        settings = {"block_size": "16", "num_gpu_blocks": "26624", "gpu_memory_utilization": "0.9"}
        yield _series("vllm:cache_config_info", container | settings, ts, 1)


def _series(metric: str, labels: dict[str, str], ts: Integers, level: Level) -> PastSeries:
    return {"__name__": metric} | labels, ts, _values(level, ts)


def _values(level: Level, ts: Integers) -> Floats:
    return level(ts) if callable(level) else np.full(len(ts), float(level))
