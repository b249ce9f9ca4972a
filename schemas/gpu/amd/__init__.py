"""AMD's names: of the labels of ROCm's device-metrics-exporter, of a card's partitions, and of GPUs in Kubernetes.

Its metrics are in `catalogue/`, and what to ask Prometheus in `profiles/`.
"""

import re
from collections.abc import Collection, Mapping

DOMAIN = "amd.com/"
GPU = f"{DOMAIN}gpu"
DEVICE_RESOURCES = r"amd[._]com[/_](gpu|[sdtqc]px_nps\d)"
"""A pattern for Kubernetes's spelling and for kube-state-metrics's."""
WHOLE_GPU_RESOURCES = ("amd_com_gpu",)
"""As kube-state-metrics spells it. A node can offer partitions by this name too."""

_PARTITIONS = {"spx": 1, "dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}
_COMPUTE_DIES = {"MI300A": 6, "MI308X": 4}
"""`cpx` makes a partition of each. Other cards have eight."""
_MODEL = re.compile(r"(?i)\b(amd|instinct|radeon|mi\d{3}\w?)\b|^102-")  # A part number begins with 102.


def device_of(labels: Mapping[str, str]) -> tuple[str, str | None] | None:
    """The card's identity, and the partition if it has several. None if the labels are not the exporter's.

    A UUID is optional, and each partition has its own. So the serial number stands in for it. The two halves of an
    MI250 have one serial number and no partitions, and are told apart by their place.
    """
    place, host = labels.get("gpu_id"), labels.get("hostname") or labels.get("instance", "")
    if place is None:
        return None
    partitions = _PARTITIONS.get(labels.get("gpu_compute_partition_type", "").lower())
    partition = labels.get("gpu_partition_id", "0") if partitions and partitions > 1 else None
    if labels.get("gpu_uuid") and partition is None:
        return labels["gpu_uuid"], None
    serial = labels.get("serial_number", "")
    if serial.strip("0") not in ("", "N/A"):
        return f"AMD-{serial}" if partitions else f"AMD-{serial}-{place}", partition
    if partition and place.isdecimal() and partition.isdecimal():
        place = str(int(place) - int(partition))  # A card's partitions are numbered in a row.
    return f"AMD-{host}-{place}", partition


def is_model(model: str | None) -> bool:
    return bool(_MODEL.search(model or ""))


def share_of_gpu(model: str | None, profile: str) -> float | None:
    """Of a partition, such as `cpx` or `amd.com/cpx_nps4`. None for any other profile."""
    kind = profile.removeprefix(DOMAIN).lower()[:3]
    dies = (count for name, count in _COMPUTE_DIES.items() if kind == "cpx" and name in (model or ""))
    return 1 / next(dies, _PARTITIONS[kind]) if kind in _PARTITIONS else None


def gpu_resource(name: str) -> str | None:
    """With its domain, which keeps it apart from NVIDIA's `gpu`."""
    match = re.fullmatch(DEVICE_RESOURCES, name)
    return DOMAIN + match[1] if match else None


def device_resource(profile: str | None, offered: Collection[str]) -> str:
    """By which a node that offers those resources gives a card, or a partition."""
    return next((name for name in offered if name.startswith(f"{DOMAIN}{(profile or 'spx').lower()}")), GPU)
