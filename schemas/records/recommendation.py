"""What advice is made of: the rows of `recommendations`, `capacity` and `verdicts`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gpulake.base.times import DAY

Term = Literal["1d", "7d", "15d"]
PolicyName = Literal["balanced", "cost", "performance", "kruize", "kruize-performance"]
Resource = Literal["cpu", "memory", "gpu"]
Proof = Literal["proven", "refuted", "inconclusive"]
VerdictName = Literal["regression", "improvement", "no_change", "inconclusive"]
Confirmation = Literal["confirmed", "not_confirmed"]

TERMS: dict[Term, int] = {"1d": DAY, "7d": 7 * DAY, "15d": 15 * DAY}


@dataclass(frozen=True, slots=True)
class Subject:
    """A fleet workload's container, or a benchmark's configuration."""

    cluster: str
    namespace: str | None = None
    workload: str | None = None
    workload_kind: str | None = None
    container: str | None = None
    benchmark: str | None = None
    params: str | None = None


@dataclass(slots=True)
class Sizing:
    """One resource's part of a row of `recommendations`."""

    reason: str
    status: Literal["ok", "declined"] = "ok"
    request_value: float | None = None
    limit_value: float | None = None
    mig_profile: str | None = None
    setting: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)


def declined(reason: str) -> Sizing:
    return Sizing(reason, "declined")


@dataclass
class Room:
    """A row of `capacity`, in cores, bytes or counts."""

    scheduler: str
    pool: str
    resource: str
    allocatable: float | None = None
    requested: float | None = None
    used: float | None = None
    pending: float | None = None
    headroom: float | None = None
    largest_free: float | None = None
    advice_frees: float | None = None
    is_binding: bool = False
    detail: str | None = None
