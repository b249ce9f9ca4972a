"""The sections on a fleet's week: its lead with a few figures and charts, its GPU-hours, and its sick GPUs."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import counted
from gpulake.base.times import HOUR
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import FleetFacts, HourlyUse
from gpulake.schemas.records.finding import Checkup, GpuFinding
from gpulake.schemas.records.gpu_hours import GpuHours, Waste
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.advise.waste import add_up
from gpulake.tasks.report.fleet import HEALTH_COLUMNS, describe_checkup, describe_fleet, title_of, waste_columns
from gpulake.tasks.report.html.charts import BLUE, ORANGE, PALE, Chart, add_legend, is_narrow, label, use_dates
from gpulake.tasks.report.html.elements import Section, Table, Tile
from gpulake.tasks.report.html.fleet.sizing import must_grow
from gpulake.tasks.report.tables import Column, tabulate, written

_COLOURS = {"busy": BLUE, "held, unused": ORANGE, "unallocated": "#f5d99a", "not measured": PALE}
_MOST_BARS = 10


def overview_sections(config: Config, fleet: FleetFacts, sizes: Sequence[Recommendation]) -> list[Section]:
    """One for each cluster, so that no figure adds a made-up cluster to a real one."""
    return [_overview(config, fleet, cluster, sizes) for cluster in fleet.hourly]


def waste_section(config: Config, hours: Sequence[GpuHours]) -> Section | None:
    if not hours:
        return None
    # Without owner labels, the page's lead has the table by namespace.
    groupings = ["model", "workload", "namespace"] if config.owner_labels else ["model", "workload"]
    return Section(
        title="GPU-hours",
        anchor="waste",
        clusters={row.cluster for row in hours},
        subtitle="Of the past week, the most unused first. Held hours are busy, unused or unmeasured.",
        parts=[_waste_table(hours, by, config.advise.target_utilization) for by in groupings],
    )


def health_section(checkup: Checkup, clusters: Collection[str]) -> Section | None:
    """It is there even without findings, to say what could not be checked."""
    if not checkup.gpu_count and not checkup.findings:
        return None
    columns = [Column[GpuFinding]("cluster", "cluster")] * (len(clusters) > 1) + HEALTH_COLUMNS[1:]
    findings = Table("Findings of the past week", tabulate(columns, checkup.findings), "gpulake health", may_fold=False)
    return Section(
        title="Sick GPUs", anchor="health", clusters=clusters, subtitle=describe_checkup(checkup), parts=[findings]
    )


def _waste_table(hours: Sequence[GpuHours], by: str, target_utilization: float) -> Table:
    rows = tabulate(waste_columns(by), add_up(hours, by, target_utilization))
    return Table(f"By {by}", rows, f"gpulake waste --by {by}")


def _overview(config: Config, fleet: FleetFacts, cluster: str, sizes: Sequence[Recommendation]) -> Section:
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
        parts=[charts, *(_waste_table(hours, by, target) for by in groupings)],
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


def _health_tile(fleet: FleetFacts, cluster: str) -> Tile:
    if not any(row.gpu_uuid for row in fleet.hours if row.cluster == cluster):
        return Tile("GPUs with findings", "unknown", "no GPU has any metrics", "warning")
    findings = [finding for finding in fleet.checkup.findings if finding.cluster == cluster]
    sick = {finding.gpu_uuid for finding in findings}
    critical = {finding.gpu_uuid for finding in findings if finding.severity == "critical"}
    note = "some checks lack their metrics" if fleet.checkup.unchecked else ""
    if critical:
        note = f"{len(critical):,} critical"
    is_grave = any(finding.is_of_hardware for finding in findings)
    return Tile("GPUs with findings", f"{len(sick):,}", note, "bad" if is_grave else "", "health")


def _growth_tile(sizes: Sequence[Recommendation]) -> Tile:
    growing = sum(map(must_grow, sizes))
    declined = sum(row.status == "declined" for row in sizes)
    note = f"of {counted(len(sizes), 'size')}; {declined:,} declined"
    return Tile("Sizes that must grow", f"{growing:,}", note, "warning" if growing else "", "sizing")


def _hours(value: float) -> str:
    return written(value, "gpu_hours")


def most_unused(rows: Sequence[Waste]) -> list[Waste]:
    return sorted(rows, key=lambda row: -row.unused_gpu_hours)[:_MOST_BARS]


def draw_hourly_use(hourly: Sequence[HourlyUse], canvas: Canvas) -> None:
    """Stacked, so that the top is the size of the fleet. An hour of which nothing is known stays blank."""
    axes = canvas.subplots()
    edges, gpus = [hourly[0].start], []
    for hour in hourly:
        if hour.start > edges[-1]:
            edges.append(hour.start)
            gpus.append(np.full(len(_COLOURS), np.nan))
        kinds = [hour.busy_gpu_hours, hour.unused_gpu_hours, hour.unallocated_gpu_hours, hour.unmeasured_gpu_hours]
        edges.append(hour.end)
        gpus.append(np.array(kinds) * HOUR / (hour.end - hour.start))

    times = np.repeat(np.array(edges, "datetime64[ms]"), 2)[1:-1]
    layers = np.repeat(np.array(gpus), 2, axis=0).T
    axes.stackplot(times, layers, labels=list(_COLOURS), colors=list(_COLOURS.values()), linewidth=0)
    axes.set_ylabel("GPUs")
    axes.margins(x=0)
    use_dates(axes, most_ticks=5 if is_narrow(canvas) else 9)
    add_legend(canvas)


def draw_shares(rows: Sequence[Waste], canvas: Canvas) -> None:
    axes = canvas.subplots()
    kinds = [
        [row.busy_gpu_hours for row in rows],
        [0 if row.is_unallocated else row.unused_gpu_hours for row in rows],
        [row.unused_gpu_hours if row.is_unallocated else 0 for row in rows],
        [row.unmeasured_gpu_hours for row in rows],
    ]
    places, starts = np.arange(len(rows)), np.zeros(len(rows))
    for (name, colour), hours in zip(_COLOURS.items(), kinds, strict=True):
        axes.barh(places, hours, 0.7, starts, color=colour, label=name)
        starts = starts + hours
    axes.set_yticks(places, [label(title_of(row), 16 if is_narrow(canvas) else 28) for row in rows])
    axes.set(xlabel="GPU-hours", xlim=(0, 1.03 * starts.max()), ylim=(max(len(rows), 4) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=4 if is_narrow(canvas) else 7)
    axes.grid(axis="y", visible=False)
    add_legend(canvas)
