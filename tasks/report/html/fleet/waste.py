"""Tables of GPU-hours, as `gpulake waste` prints them."""

from collections.abc import Sequence

from gpulake.schemas.records.gpu_hours import GpuHours, Waste
from gpulake.tasks.advise.fleet.waste import add_up
from gpulake.tasks.report.html.elements import Section
from gpulake.tasks.report.html.tables import Table, row_of
from gpulake.tasks.report.waste import waste_cells


def waste_section(hours: Sequence[GpuHours], target_utilization: float, owner_labels: Sequence[str]) -> Section | None:
    if not hours:
        return None
    tables = [waste_table(add_up(hours, by, target_utilization), by) for by in ("model", "workload")]
    if owner_labels:  # Without them, the page's lead has this table.
        tables.append(waste_table(add_up(hours, "namespace", target_utilization), "namespace"))
    return Section(
        title="GPU-hours",
        anchor="waste",
        clusters={row.cluster for row in hours},
        subtitle="Of the past week, the most unused first. Held hours are busy, unused or unmeasured.",
        parts=tables,
    )


def waste_table(rows: Sequence[Waste], by: str) -> Table:
    cells = waste_cells(rows, by)
    has_unmeasured = any(texts["unmeasured h"] for texts in cells)
    table_rows = []
    for row, texts in zip(rows, cells, strict=True):
        if has_unmeasured and not texts["unmeasured h"]:  # An empty cell would read as unknown.
            texts["unmeasured h"] = "0.00"
        if not row.busy_gpu_hours + row.unused_gpu_hours:  # None of its time was measured, so these are not zero.
            texts |= dict.fromkeys(["busy h", "unused h", "unused cost"], "")
        table_rows.append(row_of(texts, _numbers(row)))
    return Table(f"By {by}", table_rows, f"gpulake waste --by {by}")


def _numbers(row: Waste) -> dict[str, float | None]:
    measured = row.busy_gpu_hours + row.unused_gpu_hours
    return {
        "GPUs": row.mean_gpus,
        "held h": row.held_gpu_hours,
        "busy h": row.busy_gpu_hours,
        "unused h": row.unused_gpu_hours,
        "unmeasured h": row.unmeasured_gpu_hours,
        "busy": row.busy_gpu_hours / measured if measured else None,
        "cost": row.held_cost,
        "unused cost": row.unused_cost,
        "GPUs needed": row.gpus_needed,
    }
