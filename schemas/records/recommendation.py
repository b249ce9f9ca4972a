"""A row of `recommendations`. Amounts are cores, bytes, or shares of a GPU."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Literal

from gpulake.base.times import DAY
from gpulake.schemas.choices import PolicyName, Term
from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.templates import describe_parameters

Resource = Literal["cpu", "memory", "gpu"]
Proof = Literal["proven", "refuted", "inconclusive"]
Role = Literal["main", "other", "init"]
"""Of a container in its pod. Only a benchmark tells its main one from others."""

TERMS: dict[Term, int] = {"1d": DAY, "7d": 7 * DAY, "15d": 15 * DAY}


@dataclass(frozen=True)
class Subject:
    """A fleet workload's container, or a benchmark's configuration."""

    cluster: Annotated[str, Doc("The cluster.")]
    namespace: Annotated[str | None, Doc("A workload's namespace.")] = None
    workload: Annotated[str | None, Doc("Its name.")] = None
    workload_kind: Annotated[str | None, Doc("Its kind; null where it was told from its pods' names.")] = None
    container: Annotated[str | None, Doc("The container.")] = None
    benchmark: Annotated[str | None, Doc("Or a benchmark's name.")] = None
    params: Annotated[str | None, Doc("Its parameters, as in `runs`.")] = None
    pod_group: Annotated[
        str | None, Doc("Which of a workload's pods, if it has several templates: such as `leader`.")
    ] = None

    @property
    def subject(self) -> "Subject":
        """Without what a row adds to it."""
        return Subject(*(getattr(self, name) for name in _SUBJECT_FIELDS))

    @property
    def title(self) -> str:
        if self.benchmark:
            parameters = describe_parameters(json.loads(self.params or "{}"))
            return " ".join(filter(None, [self.benchmark, parameters, self.container]))
        return "/".join(filter(None, [self.namespace, self.workload, self.pod_group, self.container]))


_SUBJECT_FIELDS = [field.name for field in fields(Subject)]


@dataclass(frozen=True)
class GpuNeeds:
    """With headroom. The shares are of the whole card."""

    memory_bytes: float
    compute_share: float
    bandwidth_share: float


@dataclass(frozen=True)
class SliceOption:
    """A profile, how many times as long as now the workload's work would take on it, and what that would save."""

    mig_profile: str
    slowdown: float
    slowdown_high: float
    replicas: int | None = None
    """If fewer are to run."""
    saving: float | None = None
    saving_per_month: float | None = None


@dataclass(frozen=True)
class PeaksOverTime:
    """The highest use in each of some equal steps, of which the last ends with the term."""

    step_seconds: int
    percent_of_peak: Sequence[int | None]
    """Rounded up. None where nothing was seen."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a recommendation rests on. A field that has its default is left out of the JSON."""

    rule: str | None = None
    observed: float | None = None
    observed_in: str | None = None
    oom_kills: int | None = None
    needs: GpuNeeds | None = None
    runs: int | None = None
    intervals: int | None = None
    gpus_per_node: int | None = 0
    """A GPU's row always has it, as null where it is unknown."""
    role: Role | None = None
    is_growing: bool = False
    """Whether the last quarter of the term outgrew the advice that the rest of it would have given."""
    is_near_current: bool = False
    """Whether it is so near to what the container has that no rollout is worth it."""
    has_stopped: bool = False
    managed_by: str | None = None
    """The object whose controller would take a change to the workload back."""
    claim: str | None = None
    """The DRA claim through which it holds its GPU. It is empty if its name is not known."""
    over_time: PeaksOverTime | None = None
    """Of a fleet workload's preferred term."""


@dataclass(frozen=True, kw_only=True)
class Recommendation(Subject):
    term: Annotated[Term, Doc("How far back it looked.")]
    window_end: Annotated[Instant, Doc("The term's end: for a fleet, that of its newest hour.")]
    is_preferred: Annotated[bool, Doc("Whether this is the longest term with enough data.")]
    policy: Annotated[PolicyName, Doc("The policy.")]
    resource: Annotated[Resource, Doc("What is sized.")]
    status: Annotated[Literal["ok", "declined"], Doc("Whether there is advice.")]
    current_request: Annotated[float | None, Doc("What it requests now, in one pod.")]
    current_limit: Annotated[float | None, Doc("Its limit; for a GPU, the device's usable bytes.")]
    request_value: Annotated[float | None, Doc("The request to set.")]
    limit_value: Annotated[
        float | None, Doc("The limit to set; null to leave it. For a GPU, the slice's usable bytes.")
    ]
    peak_value: Annotated[float | None, Doc("The highest use in the term; for a GPU, of memory.")]
    gpu_model: Annotated[str | None, Doc("The card.")] = None
    current_profile: Annotated[str | None, Doc("Its MIG profile now, or `whole`.")] = None
    mig_profile: Annotated[str | None, Doc("The profile to use, `whole` or `idle`.")] = None
    setting: Annotated[str | None, Doc("What to change in the workload along with it.")] = None
    is_idle: Annotated[bool | None, Doc("Whether its GPU showed no activity in the term.")] = None
    reason: Annotated[str, Doc("The rule and the observation that set the number, or why there is none.")]
    evidence: Annotated[Evidence, Doc("The same as JSON, with the number of intervals or runs.")]
    coverage: Annotated[float | None, Doc("The share of the term in which a workload was seen, 0 to 1.")] = None
    held_out: Annotated[str | None, Doc("How the rule fared on the term's last quarter, given only the rest.")] = None
    held_out_breached: Annotated[
        bool | None, Doc("Whether this advice fell short there. Null on thin history, and where use is growing.")
    ] = None
    mean_replicas: Annotated[float | None, Doc("The replicas that ran, on average over the term.")] = None
    current_replicas: Annotated[float | None, Doc("Those that ran at its end.")] = None
    saving: Annotated[
        float | None,
        Doc("What the advised option frees in all replicas, or its share of the GPUs freed. Growth is negative."),
    ] = None
    saving_per_month: Annotated[float | None, Doc("The same in money, for 730 hours.")] = None
    proof: Annotated[Proof | None, Doc("What running the benchmark at this size showed.")] = None
    proof_detail: Annotated[str | None, Doc("The figures, and how the size was enforced.")] = None
    is_provisional: Annotated[bool | None, Doc("Whether the advice rests on less than a day of history.")] = None
    slowdown: Annotated[float | None, Doc("How many times as long steady work would take with that option.")] = None
    slowdown_high: Annotated[float | None, Doc("The same for a request in a burst, at worst.")] = None
    options: Annotated[
        Sequence[SliceOption] | None,
        Doc("JSON list of fewer `replicas`, and each `mig_profile` that holds the memory, with slowdown and saving."),
    ] = None
    measured_slowdown: Annotated[float | None, Doc("The slowdown that a proof on that profile measured.")] = None
    owner_labels: Annotated[
        Mapping[str, str] | None, Doc("JSON object of the workload's `owner_labels`, else its namespace's.")
    ] = None
    replicas_needed: Annotated[
        int | None, Doc("The replicas that its GPUs' summed peak needs, if that is at most half of `current_replicas`.")
    ] = None
    pods_per_replica: Annotated[int | None, Doc("The pods with this container in a replica, if there are several.")] = (
        None
    )

    @property
    def is_to_apply(self) -> bool:
        """Whether its sizes may go into a patch."""
        is_held_back = self.held_out_breached or self.evidence.has_stopped or self.evidence.is_near_current
        return self.status == "ok" and not is_held_back

    @property
    def is_short_of_memory(self) -> bool:
        """Whether it was OOM-killed, and its limit has still to go up."""
        return bool(
            self.evidence.oom_kills and self.is_to_apply and (self.limit_value or 0) > (self.current_limit or 0)
        )

    @property
    def current_pods(self) -> float:
        return (self.current_replicas or 0) * (self.pods_per_replica or 1)

    def is_advised(self, option: SliceOption) -> bool:
        return bool(option.replicas) if self.replicas_needed else option.mig_profile == self.mig_profile
