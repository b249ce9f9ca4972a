"""The interface of a sizing policy: what it is asked, what it may look at, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from gpulake.base.times import DAY, format_minute
from gpulake.schemas.choices import Term
from gpulake.schemas.records.recommendation import TERMS, Evidence, Resource
from gpulake.tasks.advise.sizing.history import COMPUTE_COLUMNS, JOB_KINDS, PEAK_COLUMNS, Observation, Rows, Workload
from gpulake.tasks.models.values import QUARTER

LiveSizes = Mapping[tuple[str, str], float]
"""Usable bytes as this lake has seen them, by card and profile."""


@dataclass(frozen=True)
class Question:
    workload: Workload
    term: Term
    live_sizes: LiveSizes
    until: int
    """Nothing later may be used. It is before the term's end when the rest is held out."""
    max_slowdown: float | None = None

    @property
    def start(self) -> int:
        return self.workload.end - TERMS[self.term]

    def in_term(self, rows: Rows) -> Rows:
        return rows.between(self.start, self.until)

    def ever(self, rows: Rows) -> Rows:
        return rows.between(0, self.until)

    def is_provisional(self, resource: Resource) -> bool:
        """Under a day of history has not seen the day's peak. A benchmark's one run shows all that it does."""
        subject, history = self.workload.subject, self.workload.history_of(resource)
        if subject.benchmark or history is None:
            return False
        if subject.workload_kind in JOB_KINDS and len(history):
            return bool(history["end"][-1] - history["end"][0] + QUARTER < DAY)
        return history.count(PEAK_COLUMNS[resource]) * QUARTER < DAY

    def oom_kills_in_term(self) -> list[Observation]:
        return [kill for kill in self.workload.oom_kills if self.start < kill.at <= self.until]

    def place(self, seen: Observation) -> str:
        """Where to find it."""
        run = self.workload.names.get(seen.at)
        return f"run {run}" if run else f"the 15 minutes to {format_minute(seen.at)} UTC"

    def evidence(self, rule: str, seen: Observation) -> Evidence:
        return Evidence(rule=rule, observed=seen.value, observed_in=self.place(seen))


@dataclass(frozen=True)
class Sizing:
    """A policy's answer for one resource."""

    reason: str
    status: Literal["ok", "declined"] = "ok"
    request_value: float | None = None
    limit_value: float | None = None
    mig_profile: str | None = None
    setting: str | None = None
    evidence: Evidence = field(default_factory=Evidence)


def declined(reason: str) -> Sizing:
    return Sizing(reason, "declined")


class Policy(ABC):
    """It does no I/O, and declines with a reason. It is asked only where the term has some data."""

    rank: int
    """The percentile of CPU need that it means to cover."""
    columns: ClassVar[tuple[str, ...]] = COMPUTE_COLUMNS
    """Those that it looks at. A fleet's others are not read."""

    @abstractmethod
    def too_thin(self, question: Question, resource: Resource, history: Rows) -> str | None:
        """Why the term has too little of a resource's history to size from."""

    @abstractmethod
    def cpu(self, question: Question) -> Sizing: ...

    @abstractmethod
    def memory(self, question: Question) -> Sizing: ...

    @abstractmethod
    def gpu(self, question: Question) -> Sizing: ...

    def size(self, question: Question, resource: Resource) -> Sizing:
        rules = {"cpu": self.cpu, "memory": self.memory, "gpu": self.gpu}
        return rules[resource](question)
