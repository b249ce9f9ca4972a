"""A row of `gpu_hours`, and of `gpulake waste`, which adds those up. An hour is one of a whole GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from gpulake.schemas.records.declaring import Doc, Instant


@dataclass(frozen=True, kw_only=True)
class GpuHours:
    """One device, while one pod held it or none did, within one day."""

    cluster: str
    node: Annotated[str | None, Doc("The node.")]
    gpu_uuid: Annotated[str | None, Doc("The GPU. Null for time that only the scheduler, or nothing, told of.")]
    gpu_instance: Annotated[str | None, Doc("The MIG instance.")]
    model: Annotated[str | None, Doc("The GPU's model.")]
    mig_profile: Annotated[str | None, Doc("The instance's profile.")]
    device_share: Annotated[float | None, Doc("The device's share of a whole GPU.")]
    is_unallocated: Annotated[bool, Doc("Whether no pod is known to have held it.")]
    is_shared: Annotated[bool, Doc("Whether it was time-sliced. Its pods then have equal parts of its hours.")]
    namespace: Annotated[str | None, Doc("The holder's namespace.")]
    pod: Annotated[str | None, Doc("The holder.")]
    workload: Annotated[str | None, Doc("Its workload.")]
    workload_kind: Annotated[str | None, Doc("The workload's kind; null where it was told from the pod's name.")]
    owner_labels: Annotated[Mapping[str, str], Doc("JSON object of the pod's `owner_labels`, else its namespace's.")]
    held_gpu_hours: Annotated[float, Doc("The sum of the next three.")]
    busy_gpu_hours: Annotated[float, Doc("The measured hours, times their mean activity.")]
    unused_gpu_hours: Annotated[float, Doc("The rest of the measured hours.")]
    unmeasured_gpu_hours: Annotated[float, Doc("Hours without a signal of activity, or of a broken GPU.")]
    activity_signal: Annotated[str | None, Doc("The signal that told how busy it was.")]
    held_cost: Annotated[float | None, Doc("What the hours cost at `advise.prices`.")]
    unused_cost: Annotated[float | None, Doc("What the unused ones cost.")]
    first_seen: Annotated[Instant, Doc("The start of its first five minutes.")]
    last_seen: Annotated[Instant, Doc("The end of its last.")]
    last_measured: Annotated[Instant | None, Doc("The end of the last in which its activity was measured.")]
    last_busy: Annotated[Instant | None, Doc("The end of the last in which it did any work.")]
    workload_peak_gpus: Annotated[
        float | None, Doc("The GPUs that the whole workload kept busy in that day's busiest five minutes. Do not sum.")
    ]


@dataclass(frozen=True, kw_only=True)
class Waste:
    """Of one workload, namespace, node, model or owner, over a period."""

    cluster: Annotated[str, Doc("The cluster.")]
    namespace: Annotated[str | None, Doc("A workload's namespace.")] = None
    name: Annotated[str | None, Doc("What the hours are grouped by.")]
    is_unallocated: Annotated[bool, Doc("Whether no pod is known to have held these GPUs.")]
    held_gpu_hours: Annotated[float, Doc("The sum of the next three.")]
    busy_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    unused_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    unmeasured_gpu_hours: Annotated[float, Doc("As in `gpu_hours`.")]
    activity_signal: Annotated[str | None, Doc("The signals that told how busy they were.")]
    held_cost: Annotated[float | None, Doc("Null if any of the GPUs has no price.")]
    unused_cost: Annotated[float | None, Doc("Likewise.")]
    mean_gpus: Annotated[float, Doc("The GPUs held, on average over the period.")]
    peak_busy_gpus: Annotated[float | None, Doc("The GPUs that a workload kept busy at its peak.")] = None
    gpus_needed: Annotated[float | None, Doc("That over the target utilization, rounded up to whole devices.")] = None
    idle_since: Annotated[Instant | None, Doc("Since when a workload that holds GPUs has done no work.")] = None
