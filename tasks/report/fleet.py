"""GPU-hours, sick GPUs and capacity as people read them."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa

from gpulake.base.text import counted
from gpulake.base.times import HOUR, format_minute
from gpulake.schemas.gpu.nvidia import POD_LABELS_SETTING
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.records.finding import Checkup, GpuFinding, Severity
from gpulake.schemas.records.gpu_hours import GpuHours, Waste
from gpulake.schemas.resources import unit_of
from gpulake.schemas.tables import GPU_HEALTH
from gpulake.schemas.tables.columns import RecordTable
from gpulake.tasks.advise.waste import periods_of
from gpulake.tasks.report.sizing import describe_cluster_times
from gpulake.tasks.report.tables import Column, Tone, written

_WASTE = RecordTable(Waste, "waste", "What `gpulake waste` prints.", ())
_OF_WORKLOADS = ["namespace", "peak_busy_gpus", "gpus_needed", "idle_since"]
_TONES: dict[Severity, Tone] = {"critical": "bad", "warning": "warning", "info": ""}
_MOST_PODS = 3


def waste_columns(by: str) -> list[Column[Waste]]:
    def is_measured(row: Waste) -> bool:
        return busy_share([row]) is not None

    return [
        Column("cluster", "cluster", priority="if_it_varies"),
        Column(by, title_of),
        Column("GPUs", "mean_gpus", "gpu_hours"),
        Column("held h", "held_gpu_hours", "gpu_hours"),
        Column("busy h", "busy_gpu_hours", "gpu_hours", is_measured=is_measured),
        Column("unused h", "unused_gpu_hours", "gpu_hours", is_measured=is_measured),
        Column("unmeasured h", "unmeasured_gpu_hours", "gpu_hours", priority="unless_zero"),
        Column("busy", lambda row: busy_share([row]), "share"),
        Column("cost", "held_cost", "money"),
        Column("unused cost", "unused_cost", "money", is_measured=is_measured),
        Column(
            "GPUs needed", "gpus_needed", words=lambda row: "" if row.gpus_needed is None else f"{row.gpus_needed:.3g}"
        ),
        Column("idle since", "idle_since", "minute"),
    ]


def waste_table(rows: Sequence[Waste], by: str) -> pa.Table:
    table = _WASTE.from_records(rows).drop_columns([] if by == "workload" else _OF_WORKLOADS)
    return table.rename_columns([by if name == "name" else name for name in table.column_names])


def title_of(row: Waste) -> str:
    if row.is_unallocated:
        return f"{row.name} (unallocated)" if row.name else "(unallocated)"
    return "/".join(filter(None, [row.namespace, row.name])) or "(none)"


def busy_share(rows: Sequence[Waste | GpuHours]) -> float | None:
    """Of the time that was measured."""
    busy = sum(row.busy_gpu_hours for row in rows)
    measured = busy + sum(row.unused_gpu_hours for row in rows)
    return busy / measured if measured else None


def describe_fleet(rows: Sequence[GpuHours], collected: Mapping[str, Collection[int]] | None = None) -> Iterator[str]:
    """Each cluster's totals, what they rest on, and what they lack. `collected` has the hours that are in the lake."""
    for cluster, period in periods_of(rows).items():
        own = [row for row in rows if row.cluster == cluster]
        held = sum(row.held_gpu_hours for row in own)
        unmeasured = sum(row.unmeasured_gpu_hours for row in own)
        signals = sorted({row.activity_signal for row in own if row.activity_signal})
        words = f"{cluster} had {written(held, 'gpu_hours')} GPU-hours from {format_minute(period.start)}"
        words += f" to {format_minute(period.end)} UTC."
        if (busy := busy_share(own)) is not None:
            words += f" They were {busy:.0%} busy, by {' and '.join(signals)}."
        if unmeasured >= held / 1000:
            words += f" {unmeasured / held:.1%} of them were not measured."
        hours = range(period.start // HOUR * HOUR, period.end, HOUR)
        missing = sum(hour not in collected[cluster] for hour in hours) if collected else 0
        if missing:
            words += f" The lake lacks {counted(missing, 'hour')} of that time."
        if not any(row.pod and row.gpu_uuid for row in own):
            words += f" No GPU has a pod label. Collect `dcgm` from a dcgm-exporter with {POD_LABELS_SETTING}."
        yield words


def _explain(finding: GpuFinding) -> str:
    pods = list(finding.pods[:_MOST_PODS])
    if len(finding.pods) > _MOST_PODS:
        pods.append(f"and {len(finding.pods) - _MOST_PODS} more")
    held_by = f" Held by {', '.join(pods)}." if pods else ""
    return f"{finding.detail}{held_by} {finding.next_step}"


HEALTH_COLUMNS: list[Column[GpuFinding]] = [
    Column("cluster", "cluster", priority="if_it_varies"),
    Column("severity", "severity", tone=lambda finding: _TONES[finding.severity]),
    Column("node", "node"),
    Column("GPU", "gpu_uuid"),
    Column("finding", "finding"),
    Column("from", "first_seen", "minute"),
    Column("to", "last_seen", "minute"),
    Column("why", _explain, priority="below"),
]


def health_table(findings: Sequence[GpuFinding]) -> pa.Table:
    clusters = pa.array([finding.cluster for finding in findings], pa.string())
    return GPU_HEALTH.from_records(findings).add_column(0, "cluster", clusters)


def describe_checkup(checkup: Checkup) -> str:
    """Empty if no GPU reported."""
    if not checkup.gpu_count:
        return ""
    sick = len({finding.gpu_uuid for finding in checkup.findings})
    words = f"{counted(checkup.gpu_count, 'GPU')} checked, {sick or 'none'} with findings."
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
    Column("runs out", "runs_out_at", "day"),
    Column("note", _note_on, priority="below"),
]


def describe_measuring_times(rooms: Sequence[Room]) -> str:
    return describe_cluster_times({room.cluster: room.measured_at for room in rooms})
