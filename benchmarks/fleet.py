"""A seeded, synthetic fleet as dcgm-exporter would show it: 10 metrics a GPU, 11 labels a series, every 15 s."""

import uuid

import numpy as np

from gpulake.base.times import HOUR, MINUTE
from gpulake.demo import remote_write

METRICS = [
    f"DCGM_FI_{name}"
    for name in (
        "DEV_GPU_UTIL",
        "DEV_MEM_COPY_UTIL",
        "DEV_POWER_USAGE",
        "DEV_TOTAL_ENERGY_CONSUMPTION",
        "DEV_FB_USED",
        "DEV_FB_FREE",
        "DEV_GPU_TEMP",
        "DEV_MEMORY_TEMP",
        "DEV_SM_CLOCK",
        "PROF_GR_ENGINE_ACTIVE",
    )
]
INTERVAL = 15_000


def load(url: str, gpus: int, start: int, hours: int) -> int:
    """Returns how many samples fall within those hours. It reaches five minutes beyond them, as a live fleet would."""
    chance = np.random.default_rng(1)
    grid = np.arange(start - 5 * MINUTE, start + hours * HOUR + 5 * MINUTE, INTERVAL)
    offsets = chance.integers(1, INTERVAL, gpus // 8 + 1)  # Prometheus scrapes each node at its own moment.
    remote_write.write(
        url,
        [
            ({"__name__": metric} | labels, grid + offsets[gpu // 8], values)
            for gpu in range(gpus)
            for labels in [_labels(gpu, chance)]
            for metric, values in zip(METRICS, _values(len(grid), chance), strict=True)
        ],
    )
    return gpus * len(METRICS) * hours * HOUR // INTERVAL


def _labels(gpu: int, chance: np.random.Generator) -> dict[str, str]:
    node, slot = divmod(gpu, 8)
    return {
        "UUID": f"GPU-{uuid.UUID(bytes=chance.bytes(16))}",
        "gpu": str(slot),
        "device": f"nvidia{slot}",
        "pci_bus_id": f"00000000:{0x18 + 0x11 * slot:02X}:00.0",
        "modelName": "Synthetic H100 80GB HBM3",
        "Hostname": f"gpu-node-{node:04}",
        "instance": f"10.1.{node // 250}.{node % 250}:9400",
        "job": "dcgm-exporter",
        "namespace": f"team-{node % 7}",
        "pod": f"train-{gpu // 4}-worker-0",
        "container": "main",
    }


def _values(count: int, chance: np.random.Generator) -> list[np.ndarray]:
    """At the precision that the exporter gives: milliwatts, millijoules, and six places of activity."""
    walk = chance.uniform(0, 200) + chance.normal(0, 4, count).cumsum()
    busy = np.abs(walk % 200 - 100)  # reflected at 0 and 100
    watts = np.round(80 + 6 * busy + chance.normal(0, 8, count), 3)
    used = np.repeat(chance.integers(0, 80_000, count // 480 + 1), 480)[:count]
    heat = 32 + 0.45 * busy + chance.normal(0, 0.5, count)
    return [
        np.round(busy),
        np.round(busy * 0.6),
        watts,
        chance.integers(10**9, 10**11) + np.round(watts * INTERVAL).cumsum(),
        used,
        81_079 - used,
        np.round(heat),
        np.round(heat + 6),
        np.where(busy > 90, 1980 - 15 * chance.integers(0, 12, count), 1980),
        np.round(np.clip(busy / 100 + chance.normal(0, 0.01, count), 0, 1), 6),
    ]
