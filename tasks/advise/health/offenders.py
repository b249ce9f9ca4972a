"""Findings added up by GPU or by node: the evidence for a return to the vendor."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

from gpulake.base.groups import grouped
from gpulake.base.times import HOUR
from gpulake.schemas.records.finding import GpuFinding, Offender


def offenders(findings: Iterable[GpuFinding], by: Literal["gpu", "node"]) -> list[Offender]:
    """Those with a fault of the hardware, the most incidents first."""
    faults = (finding for finding in findings if finding.is_of_hardware)
    groups = grouped(faults, lambda own: (own.cluster, own.node or "", own.gpu_uuid if by == "gpu" else ""))
    rows = [_add_up(own, by) for _, own in sorted(groups.items())]
    return sorted(rows, key=lambda row: (-row.incidents, -row.lost_gpu_hours))


def count_incidents(onsets: Iterable[int]) -> int:
    """Onsets that follow each other within an hour are one."""
    times = sorted(onsets)
    return len(times) - sum(later - earlier <= HOUR for earlier, later in pairwise(times))


def _add_up(findings: Sequence[GpuFinding], by: str) -> Offender:
    first = findings[0]
    return Offender(
        cluster=first.cluster,
        node=first.node,
        gpu_uuid=first.gpu_uuid if by == "gpu" else None,
        model=first.model,
        sick_gpus=len({own.gpu_uuid for own in findings}),
        incidents=count_incidents(onset for own in findings for onset in own.onsets),
        findings=sorted({f"XID {own.xid}" if own.xid else own.finding for own in findings}),
        first_seen=min(own.first_seen for own in findings),
        last_seen=max(own.last_seen for own in findings),
        is_open=any(own.is_open for own in findings),
        lost_gpu_hours=sum(own.lost_gpu_hours or 0 for own in findings),
        ended_jobs=sorted({job for own in findings for job in own.ended_jobs or ()}),
    )
