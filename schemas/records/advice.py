"""One piece of advice, whole, and all else that the report shows of a fleet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpulake.base.times import HOUR
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.change import Change
from gpulake.schemas.records.finding import Checkup
from gpulake.schemas.records.gpu_hours import ClusterHours, Waste
from gpulake.schemas.records.job import JobAdvice
from gpulake.schemas.records.recommendation import Recommendation, Subject
from gpulake.schemas.resources import NodesByCluster


@dataclass(frozen=True)
class Advice:
    recommendations: Sequence[Recommendation]
    """The largest saving first."""
    capacity: Sequence[Room]

    @property
    def preferred(self) -> list[Recommendation]:
        """One term for each subject and resource."""
        return [row for row in self.recommendations if row.is_preferred]


class Whose(NamedTuple):
    cluster: str
    by: Literal["cluster", "gpu", "workload", "job"] = "cluster"
    name: str = ""
    """A UUID, or a name after its namespace."""

    @classmethod
    def of_row(cls, row: Waste) -> "Whose":
        name = "/".join(filter(None, [row.namespace, row.name]))
        return cls(row.cluster or "", "job" if "job" in row.group else "workload", name)

    @classmethod
    def of_workload(cls, row: Subject) -> "Whose":
        return cls(row.cluster, "workload", f"{row.namespace}/{row.workload}")


@dataclass(frozen=True)
class HourlyUse:
    """GPU-hours within one UTC hour. The four kinds add up to all that it had."""

    start: int
    end: int
    """Less than an hour later at the ends of the period."""
    busy_gpu_hours: float
    unused_gpu_hours: float
    """Of GPUs that a pod or job held."""
    unallocated_gpu_hours: float
    """Unused too, of GPUs that none held."""
    unmeasured_gpu_hours: float


class LandedHours(NamedTuple):
    cluster: str
    profile: str
    first: int
    last: int
    hours: int = 0
    partial: int = 0
    empty: int = 0
    flagged: int | None = None
    """Samples, in the last 24 hours."""

    @property
    def missing(self) -> int:
        return (self.last - self.first) // HOUR - self.hours


@dataclass(frozen=True)
class FleetFacts:
    totals: Sequence[ClusterHours]
    waste: Mapping[str, Sequence[Waste]]
    """By what it is added up by."""
    hourly: Mapping[Whose, Sequence[HourlyUse]]
    """Of each cluster, and of those that lead each list. An hour of which nothing is known is not among them."""
    checkup: Checkup
    advice: Advice
    job_advice: Sequence[JobAdvice]
    changes: Sequence[Change]
    earlier_capacity: Sequence[Room]
    gpu_nodes: NodesByCluster
    landed_hours: Sequence[LandedHours]
    """Within the horizon of `collect`."""
    newest_hour: str | None
    """Its unit, however old it is."""
