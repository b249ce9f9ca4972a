"""A week of a made-up cluster, for `gpulake demo --fleet`. Everything in it is named `synthetic`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpulake.base.text import GIB
from gpulake.base.times import DAY, MINUTE, Window
from gpulake.demo.remote_write import PastSeries
from gpulake.demo.synthetic import (
    H100,
    Deployment,
    Gpu,
    Level,
    deployment_series,
    free_gpu_series,
    gpu_series,
    node_series,
)
from gpulake.schemas.gpu.nvidia import WHOLE_GPU_RESOURCES
from gpulake.schemas.gpu.nvidia.dcgm_page import field_name
from gpulake.schemas.telemetry.series import Floats, Integers

CLUSTER = "synthetic"
PROFILES = ["cadvisor", "kube-state", "dcgm", "vllm"]

_L4 = "NVIDIA L4"
_NODE = {"cpu": 64, "memory": 512 * GIB, WHOLE_GPU_RESOURCES[0]: 8}


def fleet_series(window: Window) -> Iterator[PastSeries]:
    ts = np.arange(window.start - 5 * MINUTE, window.end + 5 * MINUTE, 2 * MINUTE) + 7000
    for node in ("synthetic-1", "synthetic-2"):
        yield from node_series(node, _NODE, ts)
        yield from free_gpu_series(f"{node}-spare", H100, node, ts)
    yield from node_series("synthetic-3", _NODE | {WHOLE_GPU_RESOURCES[0]: 10}, ts)
    for number in range(2):
        yield from free_gpu_series(f"synthetic-3-spare-{number}", _L4, "synthetic-3", ts)

    deployments = {deployment.name: deployment for deployment in _deployments(window)}
    for deployment in deployments.values():
        yield from deployment_series(deployment, ts)
    yield from _changed_deployments(window, ts)
    is_lately = ts > window.end - DAY
    yield gpu_series(
        field_name("DEV_GPU_TEMP"), deployments["renderer"], 0, ts, lambda _: np.where(is_lately, 93.0, 71)
    )
    yield gpu_series(
        field_name("DEV_ROW_REMAP_PENDING"), deployments["translator"], 0, ts, lambda _: np.where(is_lately, 1.0, 0)
    )


def _deployments(window: Window) -> list[Deployment]:
    large = Deployment(
        "", _daily(1, 3), _daily(9, 11), {"cpu": 8, "memory": 64 * GIB}, {"memory": 64 * GIB}, team="serving"
    )
    busy = replace(
        large,
        cores=_daily(26, 29),
        requests={"cpu": 32, "memory": 128 * GIB},
        limits={},
        node="synthetic-2",
        team="research",
    )
    return [
        replace(large, name="chat", replicas=2, gpu=Gpu(71.3, _daily(0.03, 0.2), cache_used=_daily(0.01, 0.1))),
        replace(large, name="embeddings", replicas=3, gpu=Gpu(_daily(4, 6), _daily(0.01, 0.07))),
        replace(large, name="reranker", gpu=Gpu(35, _daily(0.05, 0.25))),
        replace(large, name="notebook", cores=0.02, memory_gib=2, gpu=Gpu(12, 0), team="research"),
        replace(busy, name="translator", memory_gib=_daily(90, 100), gpu=Gpu(74, _daily(0.85, 0.95), count=4)),
        replace(large, name="renderer", replicas=3, node="synthetic-2", gpu=Gpu(_daily(15, 22), _daily(0.8, 0.95))),
        replace(large, name="fine-tune", node="", gpu=Gpu(0, 0, count=4)),
        Deployment(
            "captioner",
            gpu=Gpu(14, _daily(0.5, 0.6), _L4),
            replicas=8,
            starts=[window.end - days * DAY for days in range(1, 7)],
            node="synthetic-3",
            team="media",
        ),
        Deployment(
            "gateway",
            cores=_daily(0.4, 1),
            throttled=_daily(0, 0.6),
            requests={"cpu": 0.5, "memory": 2 * GIB},
            limits={"cpu": 1, "memory": 2 * GIB},
            memory_gib=_daily(0.4, 0.5),
            replicas=2,
        ),
    ]


def _changed_deployments(window: Window, ts: Integers) -> Iterator[PastSeries]:
    """One's CPU is cut as advised. Another's memory is cut too far."""
    thumbnails = Deployment("thumbnails", cores=2, requests={"cpu": 16, "memory": 4 * GIB}, team="media")
    indexer = Deployment("indexer", memory_gib=_daily(2.5, 3.9))
    roomy = replace(indexer, requests={"cpu": 2, "memory": 8 * GIB}, limits={"memory": 8 * GIB})
    for before, days_ago, after in (
        (thumbnails, 2.5, replace(thumbnails, requests={"cpu": 2.2, "memory": 4 * GIB})),
        (roomy, 5.5, replace(indexer, oom_kills=[window.end - 5 * DAY, window.end - 2 * DAY])),
    ):
        is_before = ts < window.end - days_ago * DAY
        yield from deployment_series(replace(before, revision="5f6d7c8b9"), ts[is_before])
        yield from deployment_series(after, ts[~is_before])


def _daily(low: float, high: float) -> Level:
    """Highest in the afternoon, with noise that depends on the time alone."""

    def level(ts: Integers) -> Floats:
        wave = (1 - np.cos(2 * np.pi * (ts / DAY - 0.1))) / 2
        noise = np.abs(np.sin(ts // MINUTE * 12.9898) * 43758.5453) % 1
        return np.asarray(low + (high - low) * (0.8 * wave + 0.2 * noise))

    return level
