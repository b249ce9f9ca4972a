"""What each step of a run returns. A `Run` is put together from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from gpulake.base.errors import CancelledError, GpulakeError
from gpulake.base.times import Window
from gpulake.schemas.config.prices import Prices
from gpulake.schemas.records.measurements import Device, Health, Result
from gpulake.schemas.records.purpose import Purpose
from gpulake.schemas.telemetry.catalogue import Metric
from gpulake.schemas.telemetry.workloads import Selection
from gpulake.schemas.templates import Parameters, describe_parameters

RunStatus = Literal["succeeded", "failed", "timed_out", "cancelled", "crashed"]
WindowFrom = Literal["process", "warmup", "tool", "given"]


@dataclass(frozen=True)
class Checkout:
    """Each part is None where git and CI do not say."""

    commit: str | None = None
    branch: str | None = None
    pull_request: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """What is known of a run before it starts."""

    run_id: str
    benchmark: str
    batch_id: str
    cluster: str
    params: Parameters = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    repeat_index: int = 0
    purpose: Purpose = "regular"
    git_commit: str | None = None
    git_branch: str | None = None
    pull_request: str | None = None
    accepted: Sequence[str] = ()
    """The digests of the entries of `compare.accept` that are in force for it."""
    prices: Prices | None = None
    keep_output_bytes: int = 0
    flow_run_id: str | None = None
    gpus: Sequence[str] | None = None
    interval: int | None = None
    required: Sequence[str] = ()
    """The sources whose failure fails the command."""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """The user's catalogue entries."""

    @property
    def title(self) -> str:
        return f"{self.benchmark} {describe_parameters(self.params, self.repeat_index)}".strip()


@dataclass(frozen=True)
class Accounting:
    """The kernel's own totals for a process tree that has ended."""

    cpu_seconds: float
    largest_process_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The size that a run was given, in cores and bytes."""

    container: str | None = None
    requests: Mapping[str, float] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)
    mig_profile: str | None = None
    gpu_product: str | None = None
    """Under the MIG strategy `single`, the label of the nodes that have that profile."""
    enforced: str | None = None
    """How a proof was held to it."""


@dataclass(frozen=True)
class JobName:
    context: str | None
    namespace: str
    name: str


@dataclass(frozen=True, kw_only=True)
class SlurmJob:
    folder: str
    """Its files, which the nodes and gpulake both see."""
    job_id: str | None = None
    """None until it has been submitted."""
    nodes: Sequence[str] = ()
    held: Mapping[str, float] = field(default_factory=dict)
    """Its `cpu` and `memory` over all its nodes, in cores and bytes."""


@dataclass(frozen=True)
class Ending:
    """How a command ended."""

    status: RunStatus
    reason: str | None = None
    exit_code: int | None = None
    is_oom_killed: bool = False


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where a run's command ran, and how it ended."""

    started_at: int
    ended_at: int | None = None
    resolution: int = 1
    """Of its start and end. Kubernetes cuts them to whole seconds."""
    status: RunStatus = "crashed"
    """Until gpulake lives to say otherwise."""
    exit_code: int | None = None
    reason: str | None = None
    is_oom_killed: bool | None = None
    """None until it has ended, and in what a release from before this field wrote."""
    subject: Literal["job", "server", "target", "unknown"] = "unknown"
    """Whom the run's figures describe."""
    selection: Selection | None = None
    image: str | None = None
    cpu_model: str | None = None
    job: JobName | None = None
    slurm: SlurmJob | None = None
    shares_machine: bool = False
    """Whether other local runs may have run beside it."""
    time_zone: str | None = None
    """The command's, as `TZ` names one. None is this machine's."""
    resources: Resources | None = None
    accounting: Accounting | None = None
    devices: Sequence[Device] = ()
    sources: Sequence[Health] = ()
    notes: Sequence[str] = ()

    @property
    def lifetime(self) -> Window:
        return Window(self.started_at, self.ended_at or self.started_at)

    @property
    def has_run(self) -> bool:
        """Whether the command started, and has ended."""
        return self.lifetime.seconds > 0

    @property
    def job_id(self) -> str | None:
        if self.job:
            return f"{self.job.namespace}/{self.job.name}"
        return self.slurm.job_id if self.slurm else None

    def ended(self, ending: Ending, at: int) -> Self:
        return replace(
            self,
            ended_at=at,
            status=ending.status,
            reason=ending.reason,
            exit_code=ending.exit_code,
            is_oom_killed=ending.is_oom_killed,
            sources=self.sources if at > self.started_at else (),  # Nothing is expected of a run that never started.
        )

    def never_started(self, error: GpulakeError) -> Self:
        status: RunStatus = "cancelled" if isinstance(error, CancelledError) else "failed"
        return self.ended(Ending(status, str(error)), at=self.started_at)


@dataclass(frozen=True, kw_only=True)
class ToolResults:
    """What the benchmark tool's own files say."""

    results: Sequence[Result] = ()
    health: Health | None = None
    """None if no result was asked for, and none was found."""
    notes: Sequence[str] = ()
    failure: str | None = None
    """Why the run counts as failed, whatever its exit code."""
    params: Parameters = field(default_factory=dict)
    """What tells it from the command's other results, where it has several."""
    tool_rows: Sequence[object] = ()
    measured: Window | None = None
    window_from: WindowFrom = "process"
    warmed_up: bool = False
    is_profiled: bool = False


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """How the live samplers did."""

    sources: Sequence[Health]
    types: Mapping[str, str]
    refreshes: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Queried:
    """How Prometheus's queries did."""

    sources: Sequence[Health]
    types: Mapping[str, str]
    selection: Selection | None
    narrowed: Sequence[str]


def template_values(request: RunRequest, output_dir: Path) -> Parameters:
    """What a run's templates may use."""
    own = {"output_dir": str(output_dir), "run_id": request.run_id}
    return {**request.params, **own, "repeat_index": request.repeat_index}
