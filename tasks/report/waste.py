"""GPU-hours as people read them: the same cells in a terminal, in Markdown and on the page."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa

from gpulake.base.quantities import counted
from gpulake.base.times import HOUR, format_minute
from gpulake.schemas.gpu.nvidia import POD_LABELS_SETTING
from gpulake.schemas.records.gpu_hours import GpuHours, Waste
from gpulake.schemas.tables.record_table import RecordTable
from gpulake.tasks.advise.fleet.waste import periods_of

_ROWS = RecordTable(Waste, "waste", "What `gpulake waste` prints.", ())
_OF_WORKLOADS = ["namespace", "peak_busy_gpus", "gpus_needed", "idle_since"]


def waste_table(rows: Sequence[Waste], by: str) -> pa.Table:
    table = _ROWS.from_records(rows)
    if by != "workload":
        table = table.drop_columns(_OF_WORKLOADS)
    return table.rename_columns([by if name == "name" else name for name in table.column_names])


def waste_cells(rows: Sequence[Waste], by: str) -> list[dict[str, str]]:
    has_several_clusters = len({row.cluster for row in rows}) > 1
    return [
        {
            "cluster": row.cluster if has_several_clusters else "",
            by: title_of(row),
            "GPUs": _number(row.mean_gpus),
            "held h": _number(row.held_gpu_hours),
            "busy h": _number(row.busy_gpu_hours),
            "unused h": _number(row.unused_gpu_hours),
            "unmeasured h": _number(row.unmeasured_gpu_hours) if row.unmeasured_gpu_hours >= 0.005 else "",
            "busy": _busy_share([row]),
            "cost": _money(row.held_cost),
            "unused cost": _money(row.unused_cost),
            "GPUs needed": "" if row.gpus_needed is None else f"{row.gpus_needed:.3g}",
            "idle since": format_minute(row.idle_since) if row.idle_since else "",
        }
        for row in rows
    ]


def title_of(row: Waste) -> str:
    if row.is_unallocated:
        return f"{row.name} (unallocated)" if row.name else "(unallocated)"
    return "/".join(filter(None, [row.namespace, row.name])) or "(none)"


def describe_fleet(rows: Sequence[GpuHours], collected: Mapping[str, Collection[int]] | None = None) -> Iterator[str]:
    """Each cluster's totals, what they rest on, and what they lack. `collected` has the hours that are in the lake."""
    for cluster, period in periods_of(rows).items():
        own = [row for row in rows if row.cluster == cluster]
        held = sum(row.held_gpu_hours for row in own)
        unmeasured = sum(row.unmeasured_gpu_hours for row in own)
        signals = sorted({row.activity_signal for row in own if row.activity_signal})
        words = f"{cluster} had {_number(held)} GPU-hours from {format_minute(period.start)}"
        words += f" to {format_minute(period.end)} UTC."
        if busy := _busy_share(own):
            words += f" They were {busy} busy, by {' and '.join(signals)}."
        if unmeasured >= held / 1000:
            words += f" {unmeasured / held:.1%} of them were not measured."
        hours = range(period.start // HOUR * HOUR, period.end, HOUR)
        missing = sum(hour not in collected[cluster] for hour in hours) if collected else 0
        if missing:
            words += f" The lake lacks {counted(missing, 'hour')} of that time."
        if not any(row.pod and row.gpu_uuid for row in own):
            words += f" No GPU has a pod label. Collect `dcgm` from a dcgm-exporter with {POD_LABELS_SETTING}."
        yield words


def _busy_share(rows: Sequence[Waste | GpuHours]) -> str:
    """Of the time that was measured."""
    busy = sum(row.busy_gpu_hours for row in rows)
    measured = busy + sum(row.unused_gpu_hours for row in rows)
    return f"{busy / measured:.0%}" if measured else ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _money(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}"
