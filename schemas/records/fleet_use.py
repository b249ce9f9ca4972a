"""How a fleet's GPUs were used over a period, as the report shows it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from gpulake.schemas.records.finding import Checkup
from gpulake.schemas.records.gpu_hours import GpuHours


@dataclass(frozen=True)
class HourlyUse:
    """A cluster's GPU-hours within one UTC hour. The four kinds add up to all that it had."""

    start: int
    end: int
    """Less than an hour later at the ends of the period."""
    busy_gpu_hours: float
    unused_gpu_hours: float
    """Of GPUs that a pod held."""
    unallocated_gpu_hours: float
    """Unused too, of GPUs that no pod held."""
    unmeasured_gpu_hours: float


@dataclass(frozen=True)
class FleetUse:
    hours: Sequence[GpuHours]
    collected: Mapping[str, Collection[int]]
    """By cluster, the starts of the hours that are in the lake."""
    hourly: Mapping[str, Sequence[HourlyUse]]
    """By cluster, in order. An hour of which nothing is known is not among them."""
    checkup: Checkup
