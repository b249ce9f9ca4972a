"""A seeded, synthetic fleet as cAdvisor would show it: long labels, times that jitter, and pods that come and go."""

import uuid

import numpy as np

from gpulake.base.times import HOUR, MINUTE, SECOND
from gpulake.demo import remote_write

METRICS = [
    f"container_{name}"
    for name in (
        "cpu_usage_seconds_total",
        "cpu_cfs_periods_total",
        "cpu_cfs_throttled_periods_total",
        "cpu_cfs_throttled_seconds_total",
        "memory_working_set_bytes",
        "memory_rss",
        "oom_events_total",
    )
]
_PAGE = 4096


def load(url: str, containers: int, start: int, hours: int) -> int:
    """Returns how many samples fall within those hours. Every other pod lives for only 2 to 10 minutes."""
    chance = np.random.default_rng(1)
    end = start + hours * HOUR
    count = 0
    series = []
    for index in range(containers):
        born, gone = start - 5 * MINUTE, end + 5 * MINUTE
        if index % 2:
            born = int(chance.integers(start, end - 10 * MINUTE))
            gone = born + int(chance.integers(2 * MINUTE, 10 * MINUTE))
        # cAdvisor stamps a container's series with the time of its housekeeping, which comes every 10 to 20 s.
        ts = born + chance.integers(10 * SECOND, 20 * SECOND, (gone - born) // (10 * SECOND)).cumsum()
        ts = ts[ts < gone]
        labels = _labels(index, chance)
        for metric, values in zip(METRICS, _values(ts, chance), strict=True):
            series.append(({"__name__": metric} | labels, ts, values))
        count += len(METRICS) * np.count_nonzero((start <= ts) & (ts < end))
    remote_write.write(url, series)
    return int(count)


def _labels(index: int, chance: np.random.Generator) -> dict[str, str]:
    node, service = index // 40, index % 400
    pod_id = str(uuid.UUID(bytes=chance.bytes(16))).replace("-", "_")
    container_id = chance.bytes(32).hex()
    pod_slice = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{pod_id}.slice"
    return {
        "id": f"{pod_slice}/cri-containerd-{container_id}.scope",
        "name": container_id,
        "image": f"registry.example/synthetic/service-{service}:2.{service % 17}.0",
        "namespace": f"team-{service % 50}",
        "pod": f"service-{service}-{pod_id[:8]}-{container_id[:5]}",
        "container": "main",
        "node": f"node-{node:04}",
        "instance": f"10.2.{node // 250}.{node % 250}:10250",
        "job": "kubelet",
        "metrics_path": "/metrics/cadvisor",
    }


def _values(ts: np.ndarray, chance: np.random.Generator) -> list[np.ndarray]:
    """At the precision that the kernel gives: microseconds and pages. One container in five is ever throttled."""
    seconds = np.diff(ts, prepend=ts[0]) / SECOND
    cores = chance.lognormal(-2, 1) * chance.lognormal(0, 0.3, len(ts))
    throttled_periods = chance.poisson(3 * (chance.random() < 0.2), len(ts))
    pages = chance.integers(5_000, 500_000) + chance.integers(-40, 41, len(ts)).cumsum()
    return [
        np.round((cores * seconds).cumsum(), 6),
        np.round(10 * seconds).cumsum(),
        throttled_periods.cumsum(),
        np.round((throttled_periods * chance.uniform(0.01, 0.05, len(ts))).cumsum(), 6),
        _PAGE * pages,
        _PAGE * (pages * 4 // 5),
        np.zeros(len(ts)),
    ]
