"""A row of `gpulake health`, and of `gpu_health`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from gpulake.schemas.records.declaring import Doc, Instant

Severity = Literal["critical", "warning", "info"]
FindingName = Literal[
    "hardware_xid",
    "application_xid",
    "uncorrectable_ecc",
    "row_remap",
    "row_remap_failure",
    "retired_pages",
    "failed_health_check",
    "pcie_errors",
    "nvlink_errors",
    "overheating",
    "thermal_slowdown",
    "hardware_slowdown",
    "stopped_reporting",
    "lagging_clocks",
    "straggler",
    "stuck_counters",
]


@dataclass(frozen=True, kw_only=True)
class GpuFinding:
    """One thing that is wrong with one GPU."""

    cluster: str
    node: Annotated[str | None, Doc("The GPU's node.")]
    gpu_uuid: Annotated[str, Doc("The GPU.")]
    model: Annotated[str | None, Doc("Its model.")]
    finding: Annotated[FindingName, Doc("What is wrong.")]
    xid: Annotated[int | None, Doc("The XID's code.")]
    severity: Annotated[Severity, Doc("How urgent it is. `info` calls for nothing on the hardware.")]
    first_seen: Annotated[Instant, Doc("The start of the first five minutes that showed it.")]
    last_seen: Annotated[Instant, Doc("The end of the last.")]
    pods: Annotated[Sequence[str], Doc("JSON list of those that held the GPU then, as `NAMESPACE/POD` or `slurm:JOB`.")]
    detail: Annotated[str, Doc("What was seen.")]
    next_step: Annotated[str, Doc("What to do.")]
    job: Annotated[str | None, Doc("The job that it held back.")] = None
    waiting_gpu_hours: Annotated[float | None, Doc("What that job's other GPUs spent waiting for it.")] = None
    is_open: Annotated[
        bool | None, Doc("Whether it still called for action at the end. Null if that cannot be told.")
    ] = None
    incidents: Annotated[int | None, Doc("How often it struck, over an hour apart.")] = None
    lost_gpu_hours: Annotated[
        float | None, Doc("In which it kept its GPU or others from working. It is safe to sum.")
    ] = None
    ended_jobs: Annotated[
        Sequence[str] | None, Doc("JSON list of the jobs and workloads whose holders ended on it.")
    ] = None
    onsets: Sequence[int] = ()

    @property
    def key(self) -> tuple[str, str, int | None, str]:
        """The same on each day that shows it, unless it gets worse."""
        return self.gpu_uuid, self.finding, self.xid, self.severity

    @property
    def is_of_hardware(self) -> bool:
        return self.severity != "info"


@dataclass(frozen=True, kw_only=True)
class Offender:
    """The `critical` and `warning` findings of one GPU, or of one node's."""

    cluster: Annotated[str, Doc("The cluster.")]
    node: Annotated[str | None, Doc("The node.")]
    gpu_uuid: Annotated[str | None, Doc("The GPU. Null in a node's row.")]
    model: Annotated[str | None, Doc("Its model.")]
    sick_gpus: Annotated[int, Doc("How many GPUs had a finding.")]
    incidents: Annotated[int, Doc("How often any struck, over an hour apart.")]
    findings: Annotated[Sequence[str], Doc("JSON list of their names, or their XIDs.")]
    first_seen: Annotated[Instant, Doc("Of the first.")]
    last_seen: Annotated[Instant, Doc("Of the last.")]
    is_open: Annotated[bool, Doc("Whether any is known to call for action still.")]
    lost_gpu_hours: Annotated[float, Doc("Their sum.")]
    ended_jobs: Annotated[Sequence[str], Doc("JSON list of all of theirs.")]


@dataclass(frozen=True)
class Checkup:
    """What was found in a period, and how far the lake let it be looked for."""

    findings: Sequence[GpuFinding]
    gpu_count: int
    unchecked: Sequence[str]
    """What no exporter told of, such as `ECC errors`."""
