"""The resources that schedulers hand out, and how their amounts are written."""

import math
import re
from collections.abc import Mapping

from gpulake.base.quantities import quantity

GPU = "nvidia.com/gpu"
PRODUCT_LABEL = "nvidia.com/gpu.product"
"""Of a node, from NVIDIA's GPU feature discovery."""
SHARED = ".shared"
"""Ends the name of a resource that counts replicas of a time-sliced GPU or slice, not devices."""


def resource_name(name: str) -> str | None:
    """`cpu`, `memory`, `gpu` or `mig-1g.10gb`, from Kubernetes's spelling or kube-state-metrics's. The last two may
    end in `.shared`."""
    if match := re.fullmatch(r"nvidia[._]com[/_]mig[-_]((?:\d+c[._])?\d+g[._]\d+gb.*)", name):
        return slice_resource(match[1])
    if match := re.fullmatch(r"nvidia[._]com[/_]gpu([._]shared)?", name):
        return f"gpu{SHARED}" if match[1] else "gpu"
    return name if name in ("cpu", "memory") else None


def slice_resource(profile: str) -> str:
    """The device plug-in writes the profile `1g.10gb+me` as `mig-1g.10gb.me`."""
    return "mig-" + re.sub(r"[_+]", ".", profile)


def slice_product(model: str, profile: str) -> str:
    """The `PRODUCT_LABEL` of a node whose slices are offered as whole GPUs, under the MIG strategy `single`."""
    return f"{whole_product(model)}-MIG-{profile}"


def whole_product(model: str) -> str:
    return "-".join(model.split())


def is_shared(name: str) -> bool:
    """Whether a resource, in Kubernetes's spelling or kube-state-metrics's, is a replica of a shared device."""
    return (resource_name(name) or "").endswith(SHARED)


def as_quantities(amounts: Mapping[str, float]) -> dict[str, str]:
    """Cores and bytes as Kubernetes writes them, rounded up."""
    units = {"cpu": (0.001, "m"), "memory": (1 << 20, "Mi")}
    return {name: f"{math.ceil(round(value / units[name][0], 6))}{units[name][1]}" for name, value in amounts.items()}


def amount(value: float | None, resource: str) -> str:
    """Of a scheduler's resource."""
    return quantity(value, {"cpu": "cores", "memory": "bytes"}.get(resource))
