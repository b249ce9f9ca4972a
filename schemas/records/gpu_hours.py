"""A row of `gpu_hours`, and of `gpulake waste`, which adds those up. An hour is one of a whole GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from gpulake.base.times import Window
from gpulake.schemas.records.declaring import Doc, Instant


@dataclass(frozen=True, kw_only=True)
class GpuHours:
    """One device, while one pod or Slurm job held it or none did, within one day."""

    cluster: str
    node: Annotated[str | None, Doc("The node.")]
    gpu_uuid: Annotated[str | None, Doc("The GPU. Null for time that only the scheduler, or nothing, told of.")]
    gpu_instance: Annotated[str | None, Doc("The MIG instance, or the partition.")]
    model: Annotated[str | None, Doc("The GPU's model.")]
    mig_profile: Annotated[str | None, Doc("The instance's profile.")]
    device_share: Annotated[float | None, Doc("The share of a whole GPU that the device, or the fraction, is.")]
    is_unallocated: Annotated[bool, Doc("Whether no pod or job is known to have held it.")]
    is_shared: Annotated[bool, Doc("Whether it was shared, in fractions or in equal parts.")]
    namespace: Annotated[str | None, Doc("The holder's namespace.")]
    pod: Annotated[str | None, Doc("The holder, if it is a pod.")]
    workload: Annotated[str | None, Doc("Its workload, or a Slurm job's id.")]
    workload_kind: Annotated[
        str | None, Doc("The workload's kind, or `SlurmJob`; null where it was told from the pod's name.")
    ]
    owner_labels: Annotated[Mapping[str, str], Doc("JSON object of the pod's `owner_labels`, else its namespace's.")]
    held_gpu_hours: Annotated[float, Doc("The sum of the next three.")]
    busy_gpu_hours: Annotated[float, Doc("The measured hours, times their mean activity.")]
    unused_gpu_hours: Annotated[float, Doc("The rest of the measured hours.")]
    unmeasured_gpu_hours: Annotated[float, Doc("Hours without a signal of activity, or of a broken GPU.")]
    activity_signal: Annotated[str | None, Doc("The signal that told how busy it was.")]
    held_cost: Annotated[float | None, Doc("What the hours cost at that day's `advise.prices`.")] = None
    unused_cost: Annotated[float | None, Doc("What the unused ones cost.")] = None
    first_seen: Annotated[Instant, Doc("The start of its first five minutes.")]
    last_seen: Annotated[Instant, Doc("The end of its last.")]
    last_measured: Annotated[Instant | None, Doc("The end of the last in which its activity was measured.")]
    last_busy: Annotated[Instant | None, Doc("The end of the last in which it did any work.")]
    workload_peak_gpus: Annotated[
        float | None, Doc("The GPUs that the whole workload kept busy in that day's busiest five minutes. Do not sum.")
    ]
    job: Annotated[str | None, Doc("A Slurm job's id, or a Kubernetes job's name. Null for a service.")] = None
    stalled_gpu_hours: Annotated[float | None, Doc("The part of the unused hours in which it was stalled.")] = None
    stalled_since: Annotated[Instant | None, Doc("When its last stall began, up to six hours before the day.")] = None
    stalled_until: Annotated[Instant | None, Doc("The end of that stall's last five minutes in the day.")] = None
    flops_gpu_hours: Annotated[float | None, Doc("The next, times the share of peak FLOPS that it reached.")] = None
    flops_measured_gpu_hours: Annotated[float | None, Doc("The hours for which that share is known.")] = None
    memory_peak_bytes: Annotated[float | None, Doc("The most of the device's memory that was in use.")] = None
    memory_size_bytes: Annotated[float | None, Doc("What it has.")] = None
    replica_gpus: Annotated[
        float | None, Doc("The GPUs that a replica of the workload held that day. Null where its pods may be shards.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Waste:
    """Of one workload, job, user, node, owner or the like, over a period."""

    cluster: Annotated[str | None, Doc("The cluster. Null in a sum over several.")]
    namespace: Annotated[str | None, Doc("A workload's namespace.")] = None
    group: Mapping[str, str | None]
    """Its value of each thing that the hours are grouped by."""
    is_unallocated: Annotated[bool, Doc("Whether no pod or job is known to have held these GPUs.")]
    held_gpu_hours: Annotated[float, Doc("The sum of the next three.")]
    busy_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    unused_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    stalled_gpu_hours: Annotated[float, Doc("A part of the unused ones.")] = 0
    unmeasured_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    activity_signal: Annotated[str | None, Doc("The signals that told how busy they were.")]
    held_cost: Annotated[float | None, Doc("Of the hours that have a price. Null if none has.")]
    unused_cost: Annotated[float | None, Doc("Likewise.")]
    mean_gpus: Annotated[float, Doc("The GPUs held, on average over the period.")]
    peak_busy_gpus: Annotated[float | None, Doc("The GPUs that a workload kept busy at its peak.")] = None
    gpus_needed: Annotated[float | None, Doc("That in whole devices, or a service's whole replicas.")] = None
    idle_since: Annotated[Instant | None, Doc("Since when a workload that holds GPUs has done no work.")] = None
    stalled_since: Annotated[Instant | None, Doc("When a stall began that no work has followed.")] = None
    flops_ratio: Annotated[float | None, Doc("An estimate of the share of peak FLOPS that they reached.")] = None
    flops_lost_gpu_hours: Annotated[float | None, Doc("The hours for which that is known, times the rest.")] = None
    job_name: Annotated[str | None, Doc("A Slurm job's, as in `jobs`.")] = None
    user: Annotated[str | None, Doc("Likewise.")] = None
    account: Annotated[str | None, Doc("Likewise.")] = None
    partition: Annotated[str | None, Doc("Likewise.")] = None
    unpriced_gpu_hours: Annotated[float, Doc("The part of the held ones that has no price.")]
    period_start: Annotated[Instant, Doc("Of the period that was asked for.")]
    period_end: Annotated[Instant, Doc("Likewise.")]
    coverage: Annotated[float, Doc("The share of it for which the lake has the cluster's GPUs, 0 to 1.")]
    charged_cost: Annotated[float | None, Doc("`held_cost`, with the unallocated GPUs' spread over holders.")] = None
    previous_held_gpu_hours: Annotated[float | None, Doc("Of the period before.")] = None
    previous_held_cost: Annotated[float | None, Doc("Likewise.")] = None
    previous_coverage: Annotated[float | None, Doc("Likewise.")] = None
    is_total: Annotated[bool, Doc("Whether it is the sum of the other rows.")] = False

    @property
    def name(self) -> str | None:
        """Its value of the first thing that the hours are grouped by."""
        return next(iter(self.group.values()))


@dataclass(frozen=True, kw_only=True)
class ClusterHours:
    """A cluster's sums over a period, and what they rest on."""

    cluster: str
    period: Window
    missing_hours: int
    """Of the period, that the lake lacks."""
    held_gpu_hours: float
    busy_gpu_hours: float
    unused_gpu_hours: float
    stalled_gpu_hours: float
    unmeasured_gpu_hours: float
    unallocated_gpu_hours: float
    """A part of the unused ones, as are the next."""
    unpriced_gpu_hours: float
    unused_cost: float
    """Of those that have a price."""
    slurm_gpu_hours: float
    unlisted_gpu_hours: float
    """The part of Slurm's that is of jobs that `jobs` lacks."""
    accounted_gpu_hours: float
    """What `jobs` says that Slurm's jobs held."""
    activity_signals: Sequence[str]
    has_metrics: bool
    has_holders: bool
    has_jobs: bool
    has_pods: bool
