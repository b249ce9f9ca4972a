"""The section on sick GPUs and stalled jobs."""

from collections.abc import Sequence

from gpulake.base.groups import grouped
from gpulake.base.text import counted
from gpulake.base.times import Window, format_minute
from gpulake.schemas.records.advice import FleetFacts, Whose
from gpulake.schemas.records.finding import GpuFinding
from gpulake.schemas.records.gpu_hours import Waste
from gpulake.tasks.advise.waste import most_stalled_first
from gpulake.tasks.report.fleet import HEALTH_COLUMNS, describe_checkup, title_of, waste_columns
from gpulake.tasks.report.html.elements import (
    MOST_ROWS,
    SYNTHETIC,
    Evidence,
    Item,
    Section,
    Table,
    anchor_of,
    left_out_of,
)
from gpulake.tasks.report.html.strips import held_and_busy
from gpulake.tasks.report.job import STALL_STEP
from gpulake.tasks.report.tables import tabulate, written


def health_section(fleet: FleetFacts) -> Section | None:
    """It is there even without findings, to say what could not be checked."""
    findings, stalled = fleet.checkup.findings, most_stalled_first(fleet.waste["workload"])
    if not (fleet.checkup.gpu_count or findings or stalled):
        return None
    faults = [own for own in findings if own.is_of_hardware]
    alike = grouped(faults, lambda own: (own.cluster, own.node or own.gpu_uuid, own.key[1:]))
    of_findings = Table(
        "Findings of the past week",
        tabulate(HEALTH_COLUMNS, findings[:MOST_ROWS]),
        "gpulake health",
        evidence=[_evidence_of_finding(fleet, own) for own in findings[:MOST_ROWS]],
        left_out=left_out_of(findings),
    )
    rows = tabulate(waste_columns(["workload"], stalled), stalled[:MOST_ROWS])
    of_stalls = Table(
        "Stalled jobs",
        [row._replace(detail=STALL_STEP * bool(own.stalled_since)) for row, own in zip(rows, stalled, strict=False)],
        "gpulake waste",
        evidence=[_evidence_of_stall(fleet, own) for own in stalled[:MOST_ROWS]],
        left_out=left_out_of(stalled),
    )
    return Section(
        title="Sick GPUs and stalled jobs",
        anchor="health",
        clusters={own.cluster for own in fleet.totals} | {own.cluster for own in findings},
        answer=describe_checkup(fleet.checkup),
        parts=[of_findings, of_stalls],
        items=[*map(_item_of_findings, alike.values()), *map(_item_of_stall, stalled)],
    )


def _item_of_findings(findings: Sequence[GpuFinding]) -> Item:
    """Those that are alike on one node."""
    first, lost = findings[0], sum(own.lost_gpu_hours or 0 for own in findings)
    what = f"XID {first.xid}" if first.xid else first.finding.replace("_", " ")
    text = f"{first.node or first.gpu_uuid}: {what} on {counted(len(findings), 'GPU')}"
    text += ", critical" * (first.severity == "critical")
    amount = f"{written(lost, 'gpu_hours')} GPU-h" if lost else ""
    return Item("sick", text, _anchor_of_finding(first), amount, first.cluster in SYNTHETIC)


def _evidence_of_finding(fleet: FleetFacts, finding: GpuFinding) -> Evidence:
    hourly = fleet.hourly.get(Whose(finding.cluster, "gpu", finding.gpu_uuid), ())
    marks = {"the finding": Window(finding.first_seen, finding.last_seen)}
    return Evidence(_anchor_of_finding(finding), held_and_busy(hourly, marks))


def _anchor_of_finding(finding: GpuFinding) -> str:
    return anchor_of("finding", finding.cluster, finding.key, finding.first_seen)


def _item_of_stall(row: Waste) -> Item:
    text = f"Job {title_of(row, 'workload')}{f' of {row.user}' if row.user else ''}"
    text += f", since {format_minute(row.stalled_since)}" if row.stalled_since else ""
    lost = f"{written(row.stalled_gpu_hours, 'gpu_hours')} GPU-h"
    return Item("stalled", text, anchor_of("stall", Whose.of_row(row)), lost, row.cluster in SYNTHETIC)


def _evidence_of_stall(fleet: FleetFacts, row: Waste) -> Evidence:
    marks = {"stalled": Window(row.stalled_since, row.period_end)} if row.stalled_since else {}
    whose = Whose.of_row(row)
    return Evidence(anchor_of("stall", whose), held_and_busy(fleet.hourly.get(whose, ()), marks))
