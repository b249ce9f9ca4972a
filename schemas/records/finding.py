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
    severity: Annotated[Severity, Doc("How urgent it is. `info` is not known to be the hardware's fault.")]
    first_seen: Annotated[Instant, Doc("The start of the first five minutes that showed it.")]
    last_seen: Annotated[Instant, Doc("The end of the last.")]
    pods: Annotated[Sequence[str], Doc("JSON list of those that held the GPU then, as `NAMESPACE/POD` or `slurm:JOB`.")]
    detail: Annotated[str, Doc("What was seen.")]
    next_step: Annotated[str, Doc("What to do.")]
    job: Annotated[str | None, Doc("The job that it held back.")] = None
    waiting_gpu_hours: Annotated[float | None, Doc("What that job's other GPUs spent waiting for it.")] = None

    @property
    def key(self) -> tuple[str, str, int | None, str]:
        """The same on each day that shows it, unless it gets worse."""
        return self.gpu_uuid, self.finding, self.xid, self.severity

    @property
    def is_of_hardware(self) -> bool:
        return self.severity != "info"


@dataclass(frozen=True)
class Checkup:
    """What was found in a period, and how far the lake let it be looked for."""

    findings: Sequence[GpuFinding]
    gpu_count: int
    unchecked: Sequence[str]
    """What no exporter told of, such as `ECC errors`."""
