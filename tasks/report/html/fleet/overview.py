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
from gpulake.schemas.records.gpu_hours import ClusterHours, Waste
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.tasks.report.fleet import HEALTH_COLUMNS, describe_checkup, describe_cluster, title_of, waste_columns
from gpulake.tasks.report.html.charts import BLUE, ORANGE, PALE, Chart, add_legend, is_narrow, label, use_dates
from gpulake.tasks.report.html.elements import Section, Table, Tile
from gpulake.tasks.report.html.fleet.sizing import must_grow
from gpulake.tasks.report.tables import Column, tabulate, written

_COLOURS = {"busy": BLUE, "held, unused": ORANGE, "unallocated": "#f5d99a", "not measured": PALE}
_MOST_BARS = 10
_MOST_JOBS = 100


def overview_sections(config: Config, fleet: FleetFacts, sizes: Sequence[Recommendation]) -> list[Section]:
    """One for each cluster, so that no figure adds a made-up cluster to a real one."""
    return [_overview(config, fleet, totals, sizes) for totals in fleet.totals]


def waste_section(config: Config, fleet: FleetFacts) -> Section | None:
    if not fleet.totals:
        return None
    in_leads = {by for totals in fleet.totals for by in _owners_of(config, totals)}
    groupings = [by for by in ("model", "workload", "job", "user", "namespace") if by in fleet.waste.keys() - in_leads]
    # A Slurm job is its own workload, and has no namespace.
    with_pods = {totals.cluster for totals in fleet.totals if totals.has_pods or not totals.slurm_gpu_hours}
    with_jobs = {totals.cluster for totals in fleet.totals if totals.has_jobs}
    with_slurm = {totals.cluster for totals in fleet.totals if totals.slurm_gpu_hours}
    clusters = {"workload": with_pods, "namespace": with_pods, "job": with_jobs, "user": with_slurm}
    rows = {by: [row for row in fleet.waste[by] if row.cluster in clusters.get(by, fleet.hourly)] for by in groupings}
    return Section(
        title="GPU-hours",
        anchor="waste",
        clusters=list(fleet.hourly),
        subtitle="Of the past week, the most unused first. Held hours are busy, unused or unmeasured.",
        parts=[_waste_table(own, by) for by, own in rows.items() if own],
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


def _waste_table(rows: Sequence[Waste], by: str) -> Table:
    title = f"By {by}"
    if by == "job" and len(rows) > _MOST_JOBS:
        title, rows = f"By job: the {_MOST_JOBS} of {len(rows):,} that lost the most", rows[:_MOST_JOBS]
    return Table(title, tabulate(waste_columns([by], rows), rows), f"gpulake waste --by {by}")


def _owners_of(config: Config, totals: ClusterHours) -> Sequence[str]:
    if totals.slurm_gpu_hours > totals.unlisted_gpu_hours and not totals.has_pods:
        return ["account"]
    return config.owner_labels or ["namespace"]


def _overview(config: Config, fleet: FleetFacts, totals: ClusterHours, sizes: Sequence[Recommendation]) -> Section:
    cluster, groupings = totals.cluster, _owners_of(config, totals)
    rows = {by: [row for row in fleet.waste[by] if row.cluster == cluster] for by in groupings}
    owners = rows[groupings[0]]
    drawn = most_unused(owners)
    caption = f"GPU-hours by {groupings[0]}"
    if len(drawn) < len(owners):
        caption += f": the {len(drawn)} of {len(owners):,} with the most unused"
    charts = [
        Chart("GPUs in use, hour by hour", partial(draw_hourly_use, fleet.hourly[cluster]), "half"),
        Chart(caption, partial(draw_shares, drawn, groupings[0]), "half"),
    ]
    tiles = [*_hours_tiles(totals), _health_tile(fleet, totals)]
    if advised := [row for row in sizes if row.cluster == cluster and not row.benchmark]:
        tiles.append(_growth_tile(advised))
    return Section(
        title="Fleet" if len(fleet.hourly) == 1 else f"Fleet: {cluster}",
        anchor=f"fleet-{cluster}",
        clusters=[cluster],
        subtitle=describe_cluster(totals),
        tiles=tiles,
        parts=[charts, *(_waste_table(own, by) for by, own in rows.items())],
    )


def _hours_tiles(totals: ClusterHours) -> list[Tile]:
    busy, unused = totals.busy_gpu_hours, totals.unused_gpu_hours
    if not busy + unused:
        return [Tile("Busy", "unknown", "no GPU's activity was measured", "warning")]
    holder = "job" if totals.slurm_gpu_hours else "pod"
    note = f"{_hours(totals.unallocated_gpu_hours)} of them held by no {holder}" if totals.unallocated_gpu_hours else ""
    return [
        Tile("Busy", f"{busy / (busy + unused):.0%}", f"of {_hours(busy + unused)} measured GPU-hours"),
        Tile("Unused GPU-hours", _hours(unused), note, anchor="waste"),
        _cost_tile(totals),
    ]


def _cost_tile(totals: ClusterHours) -> Tile:
    title = "Cost of the unused hours"
    if totals.unpriced_gpu_hours and not totals.unused_cost:
        return Tile(title, "unknown", "set advise.prices")
    if totals.unpriced_gpu_hours:
        note = f"and {_hours(totals.unpriced_gpu_hours)} GPU-hours that have no price"
        return Tile(title, f"{totals.unused_cost:,.2f}", note, "warning", "waste")
    return Tile(title, f"{totals.unused_cost:,.2f}", "at advise.prices", anchor="waste")


def _health_tile(fleet: FleetFacts, totals: ClusterHours) -> Tile:
    if not totals.has_metrics:
        return Tile("GPUs with findings", "unknown", "no GPU has any metrics", "warning")
    findings = [finding for finding in fleet.checkup.findings if finding.cluster == totals.cluster]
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


def draw_shares(rows: Sequence[Waste], by: str, canvas: Canvas) -> None:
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
    axes.set_yticks(places, [label(title_of(row, by), 16 if is_narrow(canvas) else 28) for row in rows])
    axes.set(xlabel="GPU-hours", xlim=(0, 1.03 * starts.max()), ylim=(max(len(rows), 4) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=4 if is_narrow(canvas) else 7)
    axes.grid(axis="y", visible=False)
    add_legend(canvas)
