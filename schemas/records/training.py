"""A row of `steps`, of `kernels`, and of `gpulake why`, and the names of a training run's figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from gpulake.schemas.records.declaring import Doc, Instant

KernelKind = Literal["compute", "communication", "copy", "operator"]
CauseName = Literal[
    "startup",
    "pauses",
    "ending",
    "host",
    "kernels",
    "communication",
    "copies",
    "clocks",
    "contention",
    "steps",
    "step_count",
    "queueing",
    "prefill",
    "decoding",
    "unexplained",
]
Per = Literal["run", "step", "request"]

STEP_SECONDS, STEADY_STEPS, LOADER_SECONDS = "step_seconds", "steady_steps", "loader_seconds"
STARTUP, STEADY, PAUSES, ENDING = "startup_seconds", "steady_seconds", "pause_seconds", "ending_seconds"
TOKENS_PER_SECOND = "tokens_per_second"
TRACE_STEPS, SLOWEST_RANK = "trace_steps", "trace_slowest_rank"


@dataclass(frozen=True, kw_only=True, slots=True)
class StepRow:
    step: Annotated[int, Doc("Its number as logged, or else its place among the logged ones.")]
    time: Annotated[Instant | None, Doc("When it ended: as logged, or else when its line arrived.")] = None
    seconds: Annotated[float | None, Doc("For one step. It is the mean where the row stands for several.")] = None
    loss: Annotated[float | None, Doc("The training loss.")] = None
    figures: Annotated[str, Doc("JSON object of the other figures logged. Known ones have their common names.")] = "{}"
    step_count: Annotated[int, Doc("The steps since the row before.")] = 1
    is_startup: Annotated[bool, Doc("Whether it is left out of the run's figures.")] = False
    pause_seconds: Annotated[float, Doc("The part of the time since the row before that was a pause.")] = 0
    flag: Annotated[Literal["not_finite"] | None, Doc("Why the loss is null.")] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class KernelRow:
    trace: Annotated[str, Doc("The trace's `case_name` in `results`. It is empty where a run has only one.")]
    rank: Annotated[int | None, Doc("The trace's rank.")]
    name: Annotated[str, Doc("Of a kernel or a copy. In a trace with no GPU event, of a CPU operator.")]
    kind: Annotated[KernelKind, Doc("What it does.")]
    count: Annotated[int, Doc("How often it ran.")]
    seconds: Annotated[float, Doc("In all. Kernels can overlap; an operator's leave out those that it calls.")]


@dataclass(frozen=True, kw_only=True)
class Cause:
    cause: Annotated[CauseName, Doc("Where the time went.")]
    seconds: Annotated[float, Doc("How much more it took than in the baseline; without one, how much it took.")]
    evidence: Annotated[str, Doc("What was measured.")]
    per: Annotated[Per, Doc("What the seconds are for.")] = "run"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    run_ids: Sequence[str]
    against: Sequence[str]
    """The baseline's runs. Without any, the causes say where the time went."""
    per: Per
    causes: Sequence[Cause]
    """The largest first. They add up to the difference."""
    parts: Sequence[tuple[CauseName, float | None, float]]
    """The time of the baseline and of the run, divided in the same way."""
    to_learn_more: str = ""

    @property
    def leading(self) -> Cause | None:
        """Of a slowdown."""
        return next((own for own in self.causes if own.seconds > 0 and own.cause != "unexplained"), None)
