"""The sections on a fleet's week: a few figures and charts of each cluster, and who held its GPUs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.times import HOUR
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.advice import FleetFacts, HourlyUse, Whose
from gpulake.schemas.records.gpu_hours import ClusterHours, Waste
from gpulake.tasks.advise.waste import BY_HOLDER
from gpulake.tasks.report.fleet import describe_cluster, title_of, waste_columns
from gpulake.tasks.report.html.charts import (
    BLUE,
    ORANGE,
    PALE,
    Chart,
    add_legend,
    distinct_labels,
    is_narrow,
    use_dates,
)
from gpulake.tasks.report.html.elements import MOST_ROWS, Evidence, Section, Table, Tile, left_out_of
from gpulake.tasks.report.html.strips import held_and_busy
from gpulake.tasks.report.tables import tabulate, written

_COLOURS = {"busy": BLUE, "held, unused": ORANGE, "unallocated": "#f5d99a", "not measured": PALE}
_MOST_BARS = 10


def overview_sections(config: Config, fleet: FleetFacts) -> list[Section]:
    """One for each cluster, so that no figure adds a made-up cluster to a real one."""
    return [_overview(config, fleet, totals) for totals in fleet.totals]


def waste_section(config: Config, fleet: FleetFacts) -> Section | None:
    if not fleet.totals:
        return None
    in_leads = {by for totals in fleet.totals for by in _owners_of(config, totals)}
    groupings = [by for by in ("model", "workload", "job", "user", "namespace") if by in fleet.waste.keys() - in_leads]
    # A Slurm job is its own workload, and has no namespace.
    with_pods = {totals.cluster for totals in fleet.totals if totals.has_pods or not totals.slurm_gpu_hours}
    with_jobs = {totals.cluster for totals in fleet.totals if totals.has_jobs}
    with_slurm = {totals.cluster for totals in fleet.totals if totals.slurm_gpu_hours}
    every = {totals.cluster for totals in fleet.totals}
    clusters = {"workload": with_pods, "namespace": with_pods, "job": with_jobs, "user": with_slurm}
    rows = {by: [row for row in fleet.waste[by] if row.cluster in clusters.get(by, every)] for by in groupings}
    return Section(
        title="Who held the GPUs",
        anchor="waste",
        clusters=every,
        subtitle="Of the past week, the most unused first. Held hours are busy, unused or unmeasured.",
        parts=[_waste_table(fleet, own, by) for by, own in rows.items() if own],
    )


def _waste_table(fleet: FleetFacts, rows: Sequence[Waste], by: str) -> Table:
    holders = rows[:MOST_ROWS] if by in BY_HOLDER else ()
    return Table(
        f"By {by}",
        tabulate(waste_columns([by], rows), rows[:MOST_ROWS]),
        f"gpulake waste --by {by}",
        evidence=[Evidence(plots=held_and_busy(fleet.hourly.get(Whose.of_row(row), ()))) for row in holders],
        left_out=left_out_of(rows),
    )


def _owners_of(config: Config, totals: ClusterHours) -> Sequence[str]:
    if totals.slurm_gpu_hours > totals.unlisted_gpu_hours and not totals.has_pods:
        return ["account"]
    return config.owner_labels or ["namespace"]


def _overview(config: Config, fleet: FleetFacts, totals: ClusterHours) -> Section:
    cluster, groupings = totals.cluster, _owners_of(config, totals)
    rows = {by: [row for row in fleet.waste[by] if row.cluster == cluster] for by in groupings}
    owners = rows[groupings[0]]
    drawn = most_unused(owners)
    caption = f"GPU-hours by {groupings[0]}"
    if len(drawn) < len(owners):
        caption += f": the {len(drawn)} of {len(owners):,} with the most unused"
    charts = [
        Chart("GPUs in use, hour by hour", partial(draw_hourly_use, fleet.hourly.get(Whose(cluster), ())), "half"),
        Chart(caption, partial(draw_shares, drawn, groupings[0]), "half"),
    ]
    return Section(
        title="The fleet's week" if len(fleet.totals) == 1 else f"The week of {cluster}",
        anchor=f"fleet-{cluster}",
        clusters=[cluster],
        subtitle=describe_cluster(totals),
        tiles=[*_hours_tiles(totals), _health_tile(fleet, totals)],
        parts=[charts, *(_waste_table(fleet, own, by) for by, own in rows.items())],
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


def _hours(value: float) -> str:
    return written(value, "gpu_hours")


def most_unused(rows: Sequence[Waste]) -> list[Waste]:
    return sorted(rows, key=lambda row: -row.unused_gpu_hours)[:_MOST_BARS]


def draw_hourly_use(hourly: Sequence[HourlyUse], canvas: Canvas) -> None:
    """Stacked, so that the top is the size of the fleet. An hour of which nothing is known stays blank."""
    axes = canvas.subplots()
    edges, gpus = [hour.start for hour in hourly[:1]], []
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
    labels = distinct_labels((title_of(row, by) for row in rows), 16 if is_narrow(canvas) else 28)
    axes.set_yticks(places, [labels[title_of(row, by)] for row in rows])
    axes.set(xlabel="GPU-hours", xlim=(0, 1.03 * starts.max()), ylim=(max(len(rows), 4) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=4 if is_narrow(canvas) else 7)
    axes.grid(axis="y", visible=False)
    add_legend(canvas)
