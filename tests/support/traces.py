"""The traces in shared/data/kruize, as the sizing rules take them."""

import csv
import gzip
from datetime import datetime

import numpy as np

from gpulake.base.text import MIB
from gpulake.base.times import from_datetime
from gpulake.schemas.records.recommendation import Subject
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, GPU_COLUMNS, GpuUse, Rows, Workload
from tests.support.user import SHARED

TRACES = sorted((SHARED / "kruize").glob("*.csv.gz"))
_OLDER_NAMES = {
    "cpuUsage": "cpu_usage_container",
    "cpuThrottle": "cpu_throttle_container",
    "memoryUsage": "memory_usage_container",
    "memoryRSS": "memory_rss_usage_container",
}


def read_trace(path):
    """Its rows as they are, and the workload that they describe."""
    with gzip.open(path, "rt") as file:
        lines = list(csv.DictReader(file))
    is_older = "interval_end" in lines[0]

    def column(name, stat):
        key = f"{_OLDER_NAMES.get(name) if is_older else name}_{stat}"
        return np.array([float(line.get(key) or "nan") for line in lines]) * (
            MIB if name.startswith("memory") and not is_older else 1
        )

    ends = [
        from_datetime(datetime.strptime(line["interval_end"] + "+0000", "%a %b %d %H:%M:%S UTC %Y%z"))
        if is_older
        else from_datetime(datetime.fromisoformat(line["timezone"]))
        for line in lines
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        pods = column("cpuUsage", "sum") / column("cpuUsage", "avg")  # Kruize counts them by CPU, for memory too.
    compute = Rows.of(
        COMPUTE_COLUMNS,
        end=ends,
        cpu_busiest=column("cpuUsage", "avg"),
        cpu_max=column("cpuUsage", "max"),
        cpu_mean=column("cpuUsage", "avg"),
        throttle_busiest=column("cpuThrottle", "avg"),
        throttle_max=column("cpuThrottle", "max"),
        throttle_mean=column("cpuThrottle", "avg"),
        memory_max=column("memoryUsage", "max"),
        memory_mean=column("memoryUsage", "sum") / pods,
        memory_spread=np.fmax(*(column(name, "max") - column(name, "min") for name in ("memoryUsage", "memoryRSS"))),
    )
    gpu = Rows.of(
        GPU_COLUMNS,
        end=ends,
        memory_max=column("acceleratorFrameBufferUsage", "max") * MIB,
        busy=column("acceleratorCoreUsage", "max") / 100,
        memory_busy=column("acceleratorMemoryUsage", "max") / 100,
    )
    return lines, Workload(Subject("trace"), ends[-1], compute, GpuUse(gpu, "NVIDIA A100-SXM4-40GB", None))
