"""A row of `verdicts`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple

from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.records.measurements import Better, Origin
from gpulake.schemas.templates import Parameters, describe_parameters

VerdictName = Literal["regression", "improvement", "no_change", "inconclusive", "accepted"]
Confirmation = Literal["confirmed", "not_confirmed"]


class Figure(NamedTuple):
    """Names one of a run's results, across runs."""

    origin: Origin
    case_name: str
    metric: str
    stat: str
    unit: str | None
    better: Better

    def __str__(self) -> str:
        stat = "" if self.stat == "value" else self.stat
        return " ".join(filter(None, [self.case_name, self.metric, stat]))

    def matches(self, pattern: str) -> bool:
        """By its metric alone, or by its whole name."""
        return any(name == pattern or fnmatchcase(name, pattern) for name in (self.metric, str(self)))


DURATION = Figure("telemetry", "", "duration_seconds", "value", "seconds", "lower")
FAILED_RUNS = Figure("telemetry", "", "failed_runs", "value", "ratio", "lower")
"""The share of runs that failed or timed out."""
RESULTS = Figure("tool", "", "results", "value", None, "higher")
"""Stands for figures that cannot be named, since they were never read."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    benchmark: Annotated[str, Doc("The benchmark.")]
    params: Annotated[str, Doc("Its parameters, as in `runs`.")]
    hardware: Annotated[str | None, Doc("Its hardware, likewise.")]
    origin: Annotated[Origin, Doc("Who measured the figure.")]
    case_name: Annotated[str, Doc("As in `results`.")]
    metric: Annotated[str, Doc("Likewise.")]
    stat: Annotated[str, Doc("Likewise.")]
    unit: Annotated[str | None, Doc("The base unit.")]
    better: Annotated[Better, Doc("Which direction is an improvement.")]
    against: Annotated[str | None, Doc("The run, commit or tag chosen as the baseline; null for the history.")]
    verdict: Annotated[VerdictName, Doc("What became of it.")]
    confirmation: Annotated[Confirmation | None, Doc("What reruns made of a suspected regression.")]
    baseline_value: Annotated[float | None, Doc("The baseline's level.")]
    candidate_value: Annotated[float | None, Doc("The candidate's.")]
    change_ratio: Annotated[float | None, Doc("The one over the other, less 1: 0.05 is 5% higher.")]
    change_low: Annotated[float | None, Doc("The low end of its interval.")]
    change_high: Annotated[float | None, Doc("The high end.")]
    baseline_runs: Annotated[Sequence[str], Doc("JSON list of the baseline's run ids.")]
    candidate_runs: Annotated[Sequence[str], Doc("JSON list of the candidate's.")]
    candidate_at: Annotated[Instant, Doc("When the first of those started.")]
    reason: Annotated[str, Doc("Why.")]
    changes: Annotated[Sequence[str], Doc("JSON list of what else differs, such as the commit or the clocks.")]
    candidate_failed: Annotated[bool | None, Doc("Whether none of the candidate's runs succeeded.")] = None
    candidate_commit: Annotated[str | None, Doc("The commit that was judged.")] = None
    candidate_branch: Annotated[str | None, Doc("Its branch.")] = None
    pull_request: Annotated[str | None, Doc("Its pull request's number, if it is one's.")] = None
    is_blocking: Annotated[bool | None, Doc("Whether it is inconclusive in a way that must not pass a gate.")] = None
    cause: Annotated[str | None, Doc("For a slowdown, the leading cause of `gpulake why`.")] = None
    cause_seconds: Annotated[float | None, Doc("Its seconds.")] = None
    cause_evidence: Annotated[str | None, Doc("Its evidence.")] = None
    began_at: Annotated[
        Instant | None, Doc("For a regression against the history, when its first bad run started.")
    ] = None
    last_good_run: Annotated[str | None, Doc("The last run before that.")] = None
    first_bad_run: Annotated[str | None, Doc("That run.")] = None
    last_good_commit: Annotated[str | None, Doc("The commit of the one.")] = None
    first_bad_commit: Annotated[str | None, Doc("And of the other.")] = None
    look_alike: str | None = None
    """A vanished benchmark whose runs were taken for this one's history."""
    needs_commit: bool = False
    """Whether only an entry of `compare.accept` that names the commit could accept it."""

    @property
    def figure(self) -> Figure:
        return Figure(self.origin, self.case_name, self.metric, self.stat, self.unit, self.better)

    @property
    def parameters(self) -> Parameters:
        return dict(json.loads(self.params))

    @property
    def configuration(self) -> str:
        """The benchmark and its parameters, for people."""
        return f"{self.benchmark} {describe_parameters(self.parameters)}".strip()

    @property
    def has_moved(self) -> bool:
        return self.verdict in ("regression", "improvement", "accepted")


def describe_look_alike(name: str, former: str) -> str:
    return (
        f"{name} looks like {former} under a new name, so it is judged against that. "
        f"Set its former_names to [{former}], or to [] if it is new."
    )
