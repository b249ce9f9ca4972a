"""A week of a made-up cluster, for `gpulake demo --fleet`. Everything in it is named `synthetic`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpulake.base.quantities import GIB
from gpulake.base.times import DAY, MINUTE, Window
from gpulake.demo.remote_write import PastSeries
from gpulake.demo.synthetic import Deployment, Gpu, Level, deployment_series, node_series
from gpulake.schemas.telemetry.series import Floats, Integers

CLUSTER = "synthetic"
PROFILES = ["cadvisor", "kube-state", "dcgm", "vllm"]

_NODE = {"cpu": 64, "memory": 512 * GIB, "nvidia_com_gpu": 8}


def fleet_series(window: Window) -> Iterator[PastSeries]:
    ts = np.arange(window.start - 5 * MINUTE, window.end + 5 * MINUTE, 2 * MINUTE) + 7000
    for node in ("synthetic-1", "synthetic-2"):
        yield from node_series(node, _NODE, ts)
    for deployment in _deployments(window):
        yield from deployment_series(deployment, ts)


def _deployments(window: Window) -> list[Deployment]:
    large = Deployment("", _daily(1, 3), _daily(9, 11), {"cpu": 8, "memory": 64 * GIB}, {"memory": 64 * GIB})
    busy = replace(
        large, cores=_daily(26, 29), requests={"cpu": 32, "memory": 128 * GIB}, limits={}, node="synthetic-2"
    )
    return [
        replace(large, name="chat", replicas=2, gpu=Gpu(71.3, _daily(0.03, 0.2), cache_used=_daily(0.01, 0.1))),
        replace(large, name="embeddings", replicas=3, gpu=Gpu(_daily(4, 6), _daily(0.01, 0.07))),
        replace(large, name="reranker", gpu=Gpu(35, _daily(0.05, 0.25))),
        replace(large, name="notebook", cores=0.02, memory_gib=2, gpu=Gpu(12, 0)),
        replace(busy, name="trainer", memory_gib=_daily(90, 100), gpu=Gpu(74, _daily(0.85, 0.95), count=4)),
        replace(large, name="renderer", replicas=3, node="synthetic-2", gpu=Gpu(_daily(15, 22), _daily(0.8, 0.95))),
        replace(large, name="fine-tune", node="", gpu=Gpu(0, 0, count=4)),
        Deployment(
            "gateway",
            cores=_daily(0.4, 1),
            throttled=_daily(0, 0.6),
            requests={"cpu": 0.5, "memory": 2 * GIB},
            limits={"cpu": 1, "memory": 2 * GIB},
            memory_gib=_daily(0.4, 0.5),
            replicas=2,
        ),
        Deployment("indexer", memory_gib=_daily(2.5, 3.9), oom_kills=[window.end - 5 * DAY, window.end - 2 * DAY]),
    ]


def _daily(low: float, high: float) -> Level:
    """Highest in the afternoon, with noise that depends on the time alone."""

    def level(ts: Integers) -> Floats:
        wave = (1 - np.cos(2 * np.pi * (ts / DAY - 0.1))) / 2
        noise = np.abs(np.sin(ts // MINUTE * 12.9898) * 43758.5453) % 1
        return np.asarray(low + (high - low) * (0.8 * wave + 0.2 * noise))

    return level
