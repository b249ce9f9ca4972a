"""GPU-hours, sick GPUs and capacity as people read them."""

import math
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from gpulake.base.text import counted
from gpulake.base.times import Window, format_minute, to_datetime
from gpulake.schemas.gpu.nvidia import JOB_LABELS_SETTING, POD_LABELS_SETTING
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.finding import Checkup, GpuFinding, Offender, Severity
from gpulake.schemas.records.gpu_hours import ClusterHours, Waste
from gpulake.schemas.resources import unit_of
from gpulake.schemas.tables import GPU_HEALTH
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.advise.health.offenders import offenders
from gpulake.tasks.advise.waste import BY_ACCOUNTING, BY_HOLDER
from gpulake.tasks.report.sizing import describe_cluster_times
from gpulake.tasks.report.tables import Column, Tone, written

_WASTE = RecordTable(Waste, "waste", "What `gpulake waste` prints.", ())
_OF_HOLDERS = ["namespace", "peak_busy_gpus", "gpus_needed", "idle_since", "stalled_since", "job_name", *BY_ACCOUNTING]
_TONES: dict[Severity, Tone] = {"critical": "bad", "warning": "warning", "info": ""}
_MOST_PODS = 3
_LEAST_NAMED_SHARE = 0.95


class _Hours(Protocol):
    @property
    def busy_gpu_hours(self) -> float: ...
    @property
    def unused_gpu_hours(self) -> float: ...


def busy_share(row: _Hours) -> float | None:
    """Of the time that was measured."""
    measured = row.busy_gpu_hours + row.unused_gpu_hours
    return row.busy_gpu_hours / measured if measured else None


def is_measured(row: _Hours) -> bool:
    return busy_share(row) is not None


HOUR_COLUMNS: list[Column[Any]] = [
    Column("held h", "held_gpu_hours", "gpu_hours"),
    Column("busy h", "busy_gpu_hours", "gpu_hours", is_measured=is_measured),
    Column("unused h", "unused_gpu_hours", "gpu_hours", is_measured=is_measured),
    Column("stalled h", "stalled_gpu_hours", "gpu_hours", priority="unless_zero", is_measured=is_measured),
    Column("unmeasured h", "unmeasured_gpu_hours", "gpu_hours", priority="unless_zero"),
    Column("busy", busy_share, "share"),
    Column("of peak FLOPS", "flops_ratio", "share"),
]
"""Of a row of `waste`, and of a job's GPU."""


def waste_columns(by: Sequence[str], rows: Sequence[Waste]) -> list[Column[Waste]]:
    has_prices = any(row.held_cost is not None for row in rows)
    of_jobs = {"name": "job_name", "user": "user"} if "job" in by else {}
    return [
        *[Column[Waste]("cluster", "cluster")] * (len({row.cluster for row in rows}) > 1),
        Column(by[0], lambda row: title_of(row, by[0])),
        *(Column[Waste](name, partial(_value_of, by=name)) for name in by[1:]),
        *(Column[Waste](heading, name) for heading, name in of_jobs.items() if name not in by),
        Column("GPUs", "mean_gpus", "gpu_hours"),
        *HOUR_COLUMNS,
        *[Column[Waste]("lost h", "flops_lost_gpu_hours", "gpu_hours")] * ("job" in by),
        Column("cost", "held_cost", "money"),
        Column("unused cost", "unused_cost", "money", is_measured=is_measured),
        *[Column[Waste]("unpriced h", "unpriced_gpu_hours", "gpu_hours", priority="unless_zero")] * has_prices,
        Column("charged", "charged_cost", "money"),
        Column("held h before", "previous_held_gpu_hours", "gpu_hours"),
        Column("cost before", "previous_held_cost", "money"),
        Column(
            "GPUs needed", "gpus_needed", words=lambda row: "" if row.gpus_needed is None else f"{row.gpus_needed:.3g}"
        ),
        Column("idle since", "idle_since", "minute"),
        Column("stalled since", "stalled_since", "minute"),
    ]


def waste_table(rows: Sequence[Waste], by: Sequence[str]) -> pa.Table:
    table = _WASTE.from_records(rows)
    left_out = {*by, *([] if set(by) & set(BY_HOLDER) else _OF_HOLDERS)}
    table = table.drop_columns([name for name in table.column_names if name in left_out])
    for name in by:
        values = pa.array([row.group[name] for row in rows], pa.string())
        table = table.add_column(table.column_names.index("is_unallocated"), name, values)
    return table


def title_of(row: Waste, by: str) -> str:
    """By the first thing that the hours are grouped by."""
    if row.is_total:
        return "total"
    if row.is_unallocated:
        return f"{row.name} (unallocated)" if row.name else "(unallocated)"
    return _value_of(row, by)


def _value_of(row: Waste, by: str) -> str:
    value = row.group[by]
    if value:
        return f"{row.namespace}/{value}" if row.namespace and by in BY_HOLDER else value
    if row.is_total or row.is_unallocated:
        return ""
    return "(unknown)" if by in BY_ACCOUNTING else "(none)"


def describe_period(period: Window, zone: tzinfo, coverages: Mapping[str, float]) -> str:
    """`coverages` has the share of it that the lake has, by cluster."""
    start, end = (f"{to_datetime(at).astimezone(zone):%Y-%m-%d %H:%M}" for at in (period.start, period.end))
    # Rounded down, so that a period that lacks an hour does not read as whole.
    shares = [f"{math.floor(round(share * 1000, 6)) / 10:g}% of it for {name}" for name, share in coverages.items()]
    return f"from {start} to {end} {zone}. The lake has {', '.join(shares) or 'none of it'}."


def describe_cluster(own: ClusterHours) -> str:
    """Its totals, what they rest on, and what they lack."""
    held = own.held_gpu_hours
    words = f"{own.cluster} had {written(held, 'gpu_hours')} GPU-hours from {format_minute(own.period.start)}"
    words += f" to {format_minute(own.period.end)} UTC."
    if (busy := busy_share(own)) is not None:
        words += f" They were {busy:.0%} busy, by {' and '.join(own.activity_signals)}."
    if own.stalled_gpu_hours:
        words += f" {written(own.stalled_gpu_hours, 'gpu_hours')} of them were stalled."
    if own.unmeasured_gpu_hours >= held / 1000:
        words += f" {own.unmeasured_gpu_hours / held:.1%} of them were not measured."
    if own.missing_hours:
        words += f" The lake lacks {counted(own.missing_hours, 'hour')} of that time."
    if own.unlisted_gpu_hours >= held / 1000:
        words += (
            f" The user, account and partition of {written(own.unlisted_gpu_hours, 'gpu_hours')} GPU-hours of Slurm's"
            " jobs are unknown. Set `collect.sacct`, or import a listing from sacct."
        )
    if own.slurm_gpu_hours < _LEAST_NAMED_SHARE * own.accounted_gpu_hours:
        words += (
            f" Slurm's accounting has {written(own.accounted_gpu_hours, 'gpu_hours')} GPU-hours, and GPUs name a job"
            f" for {written(own.slurm_gpu_hours, 'gpu_hours')}. Unless jobs share GPUs, check the prolog and"
            f" {JOB_LABELS_SETTING} on each node."
        )
    elif not own.has_holders:
        words += (
            f" No GPU has a pod label, or a job's. Start dcgm-exporter with {POD_LABELS_SETTING} under Kubernetes,"
            f" or with {JOB_LABELS_SETTING} under Slurm."
        )
    return words


def _explain(finding: GpuFinding) -> str:
    held_by = f" Held by {_first_few(finding.pods)}." if finding.pods else ""
    ended = f" It ended {_first_few(finding.ended_jobs)}." if finding.ended_jobs else ""
    return f"{finding.detail}{held_by}{ended} {finding.next_step}"


def _first_few(names: Sequence[str]) -> str:
    more = f", and {len(names) - _MOST_PODS} more" if len(names) > _MOST_PODS else ""
    return ", ".join(names[:_MOST_PODS]) + more


HEALTH_COLUMNS: list[Column[GpuFinding]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("severity", "severity", tone=lambda finding: _TONES[finding.severity]),
    Column("node", "node"),
    Column("GPU", "gpu_uuid"),
    Column("finding", "finding"),
    Column("from", "first_seen", "minute"),
    Column("to", "last_seen", "minute"),
    Column("lost h", "lost_gpu_hours", "gpu_hours", priority="unless_zero"),
    Column("why", _explain, priority="below"),
]
OFFENDER_COLUMNS: list[Column[Offender]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("node", "node"),
    Column("GPU", "gpu_uuid"),
    Column("sick GPUs", lambda row: None if row.gpu_uuid else row.sick_gpus, "whole"),
    Column("incidents", "incidents", "whole"),
    Column("lost h", "lost_gpu_hours", "gpu_hours"),
    Column("jobs ended", lambda row: len(row.ended_jobs), "whole"),
    Column("from", "first_seen", "minute"),
    Column("to", "last_seen", "minute"),
    Column("open", lambda row: "yes" if row.is_open else None, tone=lambda row: "bad" if row.is_open else ""),
    Column("findings", lambda row: ", ".join(row.findings)),
]
OFFENDERS = RecordTable(Offender, "offenders", "What `gpulake health --by` prints.", ())


def health_table(findings: Sequence[GpuFinding]) -> pa.Table:
    clusters = pa.array([finding.cluster for finding in findings], pa.string())
    return GPU_HEALTH.from_records(findings).add_column(0, "cluster", clusters)


def describe_checkup(checkup: Checkup) -> str:
    """Empty if no GPU reported."""
    if not checkup.gpu_count:
        return ""
    sick = len({finding.gpu_uuid for finding in checkup.findings})
    words = f"{counted(checkup.gpu_count, 'GPU')} checked, {sick or 'none'} with findings."
    faults = [finding for finding in checkup.findings if finding.is_of_hardware]
    lost, ended = (
        sum(own.lost_gpu_hours or 0 for own in faults),
        {job for own in faults for job in own.ended_jobs or ()},
    )
    if lost or ended:
        words += f" Faults cost {written(lost, 'gpu_hours')} GPU-hours, and ended {counted(len(ended), 'job')}."
    for by in ("gpu", "node"):
        again = [row for row in offenders(faults, by) if row.incidents > 1 and (row.gpu_uuid or row.sick_gpus > 1)]
        if names := [f"{row.gpu_uuid or f'the node {row.node}'} ({row.incidents} times)" for row in again]:
            words += f" Again and again: {_first_few(names)}."
    if checkup.unchecked:
        words += f" Not checked, since the exporter does not publish them: {', '.join(checkup.unchecked)}."
    return words


def describe_finding(finding: GpuFinding) -> str:
    place = f"{finding.gpu_uuid} on {finding.node or finding.cluster}"
    return f"{place}, from {format_minute(finding.first_seen)} UTC: {_explain(finding)}"


def _note_on(room: Room) -> str:
    return " ".join(filter(None, ["Binds first." if room.is_binding else "", room.detail, room.forecast]))


_AMOUNTS = ("allocatable", "requested", "used", "pending", "headroom", "largest_free", "advice_frees")
_OVER_A_PERIOD = ("mean_requested", "peak_requested", "mean_used", "peak_used")
CAPACITY_COLUMNS: list[Column[Room]] = [
    *(Column[Room](name, name) for name in ("cluster", "scheduler", "pool", "resource")),
    *(
        Column[Room](name.replace("_", " "), name, lambda room: unit_of(room.resource))
        for name in _AMOUNTS + _OVER_A_PERIOD
    ),
    Column("median wait", "median_wait_seconds", "length"),
    Column("longest wait", "longest_wait_seconds", "length"),
    Column("runs out", "runs_out_at", "day"),
    Column("note", _note_on, priority="below"),
]


def describe_measuring_times(rooms: Sequence[Room]) -> str:
    return describe_cluster_times({room.cluster: room.measured_at for room in rooms})
