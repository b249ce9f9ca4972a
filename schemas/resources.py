"""The resources that schedulers hand out, and how their amounts are written."""

import math
import re
from collections.abc import Mapping

from gpulake.base.quantities import quantity


def resource_name(name: str) -> str | None:
    """`cpu`, `memory`, `gpu` or `mig-1g.10gb`, from Kubernetes's spelling or kube-state-metrics's."""
    if match := re.fullmatch(r"nvidia[._]com[/_]mig[-_](\d+g)[._](\d+gb.*)", name):
        return f"mig-{match[1]}.{match[2]}"
    if re.fullmatch(r"nvidia[._]com[/_]gpu", name):
        return "gpu"
    return name if name in ("cpu", "memory") else None


def as_quantities(amounts: Mapping[str, float]) -> dict[str, str]:
    """Cores and bytes as Kubernetes writes them, rounded up."""
    units = {"cpu": (0.001, "m"), "memory": (1 << 20, "Mi")}
    return {name: f"{math.ceil(round(value / units[name][0], 6))}{units[name][1]}" for name, value in amounts.items()}


def amount(value: float | None, resource: str) -> str:
    """Of a scheduler's resource."""
    return quantity(value, {"cpu": "cores", "memory": "bytes"}.get(resource))
