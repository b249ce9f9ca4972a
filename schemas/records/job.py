"""A row of `jobs`, and what is said of one job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from gpulake.schemas.records.declaring import Doc, Instant
from gpulake.schemas.records.finding import GpuFinding
from gpulake.schemas.records.gpu_hours import Waste


@dataclass(frozen=True, kw_only=True, slots=True)
class SlurmJob:
    """One attempt at a job, as Slurm's accounting has it. What a listing lacked is null."""

    job_id: Annotated[str, Doc("`JobIDRaw`, by which GPUs name it. With `submitted_at`, it is the key.")]
    listed_id: Annotated[str, Doc("`JobID`, as users know it: `123_4` for a task of an array.")]
    job_name: Annotated[str | None, Doc("Its name.")] = None
    user: Annotated[str | None, Doc("Who submitted it.")] = None
    account: Annotated[str | None, Doc("The account that is charged.")] = None
    partition: Annotated[str | None, Doc("While it waits, this can be several, with commas.")] = None
    state: Annotated[str | None, Doc("Such as `COMPLETED`, `REQUEUED` or `CANCELLED`.")] = None
    submitted_at: Annotated[Instant, Doc("When it was submitted, or requeued.")]
    started_at: Annotated[Instant | None, Doc("Null if it never ran, or has not yet.")] = None
    ended_at: Annotated[Instant | None, Doc("Null if it has not ended.")] = None
    known_until: Annotated[Instant, Doc("Its end, or else when it was last listed.")]
    wait_seconds: Annotated[float | None, Doc("To its start, from when it was eligible or else submitted.")] = None
    elapsed_seconds: Annotated[float | None, Doc("How long it has run.")] = None
    time_limit_seconds: Annotated[float | None, Doc("Null if it has none of its own.")] = None
    task_count: Annotated[int, Doc("1, except that an array's waiting tasks share a row.")] = 1
    gpus: Annotated[float | None, Doc("Those that it was given, or else asks for. A MIG slice counts as one.")] = None
    gpu_type: Annotated[str | None, Doc("Slurm's name for them, where accounting tracks it.")] = None
    cpus: Annotated[float | None, Doc("Those that it was given, or else asks for.")] = None
    memory_bytes: Annotated[float | None, Doc("Likewise, on all of its nodes.")] = None
    nodes: Annotated[str | None, Doc("As Slurm writes them, such as `gpu[01-04]`.")] = None

    @property
    def key(self) -> tuple[str, int]:
        return self.job_id, self.submitted_at


@dataclass(frozen=True, kw_only=True)
class StalledJob:
    """A job or a service whose GPUs were stalled, within one day."""

    cluster: str
    namespace: Annotated[str | None, Doc("Null under Slurm.")]
    job: Annotated[str, Doc("As in `gpu_hours`, or else the workload.")]
    stalled_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    stalled_since: Annotated[Instant, Doc("As in `gpu_hours`, for its first GPU to stall.")]
    stalled_until: Annotated[Instant, Doc("Likewise, for its last.")]

    @property
    def key(self) -> tuple[str, str | None, str]:
        return self.cluster, self.namespace, self.job


@dataclass(frozen=True, kw_only=True)
class JobGpu:
    """A row of `gpulake job`: one device of one job."""

    node: Annotated[str | None, Doc("The node.")]
    gpu_uuid: Annotated[str | None, Doc("Null for hours in which the node's exporter was silent.")]
    gpu_instance: Annotated[str | None, Doc("The MIG instance.")]
    model: Annotated[str | None, Doc("The GPU's model.")]
    held_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    busy_gpu_hours: Annotated[float, Doc("Likewise.")]
    unused_gpu_hours: Annotated[float, Doc("Likewise.")]
    stalled_gpu_hours: Annotated[float, Doc("Likewise.")]
    unmeasured_gpu_hours: Annotated[float, Doc("Likewise.")]
    flops_ratio: Annotated[float | None, Doc("As in `waste`.")]
    memory_peak_bytes: Annotated[float | None, Doc("The most memory in use.")]
    memory_size_bytes: Annotated[float | None, Doc("What it has.")]
    first_seen: Annotated[Instant, Doc("The start of the job's first five minutes on it.")]
    last_seen: Annotated[Instant, Doc("The end of its last.")]
    findings: Annotated[Sequence[str], Doc("Those of `health` for it in that time.")] = ()


@dataclass(frozen=True, kw_only=True)
class JobAdvice:
    """What a recurring Slurm job should ask for."""

    cluster: str
    user: str
    job_name: str
    job_ids: Sequence[str]
    """Of the runs that it rests on."""
    directives: Sequence[str]
    """Such as `#SBATCH --time=02:00:00`."""
    reason: str
    saving: float
    """The GPUs that it would free on average, if it goes on running as often."""
    saving_per_month: float | None


@dataclass(frozen=True, kw_only=True)
class JobFacts:
    """It has no hours if no GPU names it, and no attempts unless Slurm's accounting lists it."""

    name: str
    attempts: Sequence[SlurmJob]
    hours: Waste | None = None
    gpus: Sequence[JobGpu] = ()
    findings: Sequence[GpuFinding] = ()
    advice: JobAdvice | None = None
