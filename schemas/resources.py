"""The resources that schedulers hand out, and how their amounts are written."""

import math
from collections.abc import Mapping

from gpulake.base.quantities import quantity
from gpulake.schemas.gpu.nvidia import gpu_resource


def resource_name(name: str) -> str | None:
    """`cpu`, `memory`, or a GPU's resource such as `gpu`. None for any other."""
    return name if name in ("cpu", "memory") else gpu_resource(name)


def as_quantities(amounts: Mapping[str, float]) -> dict[str, str]:
    """Cores and bytes as Kubernetes writes them, rounded up."""
    units = {"cpu": (0.001, "m"), "memory": (1 << 20, "Mi")}
    return {name: f"{math.ceil(round(value / units[name][0], 6))}{units[name][1]}" for name, value in amounts.items()}


def amount(value: float | None, resource: str) -> str:
    """Of a scheduler's resource."""
    return quantity(value, unit_of(resource))


def unit_of(resource: str) -> str | None:
    return {"cpu": "cores", "memory": "bytes"}.get(resource)
