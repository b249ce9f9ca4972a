"""Synthetic cards, labelled as ROCm's device-metrics-exporter labels real ones."""

import numpy as np

from tests.support.fleet import series

MI300X = "AMD Instinct MI300X OAM"


def amd_labels(node, place, holder=None, job=None, partition=None, **more):
    """`partition` is the card's mode and the partition's number."""
    mode, number = partition or ("spx", 0)
    labels = {
        "gpu_id": str(place + number),
        "serial_number": f"{node}{place:04}",
        "card_model": "102-G30211-0C",
        "card_series": MI300X,
        "hostname": node,
        "gpu_partition_id": str(number),
        "gpu_compute_partition_type": mode,
        "gpu_memory_partition_type": "nps1",
    }
    if holder:
        labels |= dict(zip(("namespace", "pod"), holder.split("/"), strict=True), container="main")
    if job:
        labels |= {"job_id": job, "job_user": "ada", "job_partition": "gpu"}
    return labels | more


def amd_values(ts, busy):
    watts = np.broadcast_to(140 + 600 * np.asarray(busy), len(ts))
    return {
        "gpu_gfx_activity": np.rint(100 * np.asarray(busy)),
        "gpu_umc_activity": np.rint(40 * np.asarray(busy)),
        "gpu_used_vram": 8192,
        "gpu_free_vram": 188400,
        "gpu_total_vram": 196592,
        "gpu_power_usage": watts,
        "gpu_package_power": watts,
        "gpu_energy_consumed": 1e3 * np.cumsum(watts * np.diff(ts, prepend=ts[0])) + 1e9,
        "gpu_junction_temperature": 90,
        "gpu_ecc_uncorrect_total": 0,
        "gpu_violation_socket_thermal_residency_percentage": 0,
        "gpu_health": 1,
    }


def amd_gpu(labels, ts, busy, prefix="amd_", megahertz=2100, **changes):
    for name, values in (amd_values(ts, busy) | changes).items():
        yield series(prefix + name, ts, values, **labels)
    for index, (kind, value) in enumerate([("system", megahertz), ("system", 132), ("memory", 1300), ("soc", 4000)]):
        yield series(f"{prefix}gpu_clock", ts, value, clock_type=kind, clock_index=str(index), **labels)


def amd_partition(labels, ts, busy):
    """With None for `busy`, the exporter does not tell of its dies."""
    is_first = labels["gpu_partition_id"] == "0"
    values = {
        "gpu_used_vram": 100,
        "gpu_free_vram": 900,
        "gpu_power_usage": 400 * is_first,
        "gpu_gfx_activity": 60 * is_first,
    }
    yield from (series(f"amd_{name}", ts, value, **labels) for name, value in values.items())
    if busy is not None:
        yield series("amd_gpu_gfx_busy_instantaneous", ts, 100 * busy, xcc_index="0", **labels)
