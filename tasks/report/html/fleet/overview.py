"""The page's lead for a cluster: its week in a few figures, its use over time, and whose GPUs were unused."""

from collections.abc import Sequence
from functools import partial

from gpulake.base.quantities import counted
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.fleet_use import FleetUse
from gpulake.schemas.records.gpu_hours import GpuHours
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.advise.fleet.waste import add_up
from gpulake.tasks.report.html.charts import Chart
from gpulake.tasks.report.html.elements import Section, Tile
from gpulake.tasks.report.html.fleet.sizing import must_grow
from gpulake.tasks.report.html.fleet.use_charts import draw_hourly_use, draw_shares, most_unused
from gpulake.tasks.report.html.fleet.waste import waste_table
from gpulake.tasks.report.waste import describe_fleet


def overview_sections(config: Config, fleet: FleetUse, sizes: Sequence[Recommendation]) -> list[Section]:
    """One for each cluster, so that no figure adds a made-up cluster to a real one."""
    return [_overview(config, fleet, cluster, sizes) for cluster in fleet.hourly]


def _overview(config: Config, fleet: FleetUse, cluster: str, sizes: Sequence[Recommendation]) -> Section:
    hours = [row for row in fleet.hours if row.cluster == cluster]
    target = config.advise.target_utilization
    groupings = config.owner_labels or ["namespace"]

    owners = add_up(hours, groupings[0], target)
    drawn = most_unused(owners)
    caption = f"GPU-hours by {groupings[0]}"
    if len(drawn) < len(owners):
        caption += f": the {len(drawn)} of {len(owners):,} with the most unused"
    charts = [
        Chart("GPUs in use, hour by hour", partial(draw_hourly_use, fleet.hourly[cluster]), "half"),
        Chart(caption, partial(draw_shares, drawn), "half"),
    ]
    tiles = [*_hours_tiles(hours), _health_tile(fleet, cluster)]
    if advised := [row for row in sizes if row.cluster == cluster and not row.benchmark]:
        tiles.append(_growth_tile(advised))
    return Section(
        title="Fleet" if len(fleet.hourly) == 1 else f"Fleet: {cluster}",
        anchor=f"fleet-{cluster}",
        clusters=[cluster],
        subtitle=" ".join(describe_fleet(hours, fleet.collected)),
        tiles=tiles,
        parts=[charts, *(waste_table(add_up(hours, by, target), by) for by in groupings)],
    )


def _hours_tiles(hours: Sequence[GpuHours]) -> list[Tile]:
    busy = sum(row.busy_gpu_hours for row in hours)
    unused = sum(row.unused_gpu_hours for row in hours)
    if not busy + unused:
        return [Tile("Busy", "unknown", "no GPU's activity was measured", "warning")]
    unallocated = sum(row.unused_gpu_hours for row in hours if row.is_unallocated)
    note = f"{_hours(unallocated)} of them held by no pod" if unallocated else ""
    return [
        Tile("Busy", f"{busy / (busy + unused):.0%}", f"of {_hours(busy + unused)} measured GPU-hours"),
        Tile("Unused GPU-hours", _hours(unused), note, anchor="waste"),
        _cost_tile([row for row in hours if row.unused_gpu_hours]),
    ]


def _cost_tile(with_unused: Sequence[GpuHours]) -> Tile:
    """A sum over only the GPUs that have a price would look cheap."""
    title = "Cost of the unused hours"
    if any(row.unused_cost is None for row in with_unused):
        has_some_price = any(row.unused_cost is not None for row in with_unused)
        return Tile(title, "unknown", "some GPUs have no price" if has_some_price else "set advise.prices")
    cost = sum(row.unused_cost or 0 for row in with_unused)
    return Tile(title, f"{cost:,.2f}", "at advise.prices", anchor="waste")


def _health_tile(fleet: FleetUse, cluster: str) -> Tile:
    if not any(row.gpu_uuid for row in fleet.hours if row.cluster == cluster):
        return Tile("GPUs with findings", "unknown", "no GPU has any metrics", "warning")
    findings = [found for found in fleet.checkup.findings if found.cluster == cluster]
    sick = {found.gpu_uuid for found in findings}
    critical = {found.gpu_uuid for found in findings if found.severity == "critical"}
    note = "some checks lack their metrics" if fleet.checkup.unchecked else ""
    if critical:
        note = f"{len(critical):,} critical"
    is_grave = any(found.is_of_hardware for found in findings)
    return Tile("GPUs with findings", f"{len(sick):,}", note, "bad" if is_grave else "", "health")


def _growth_tile(sizes: Sequence[Recommendation]) -> Tile:
    growing = sum(map(must_grow, sizes))
    declined = sum(row.status == "declined" for row in sizes)
    note = f"of {counted(len(sizes), 'size')}; {declined:,} declined"
    return Tile("Sizes that must grow", f"{growing:,}", note, "warning" if growing else "", "sizing")


def _hours(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
