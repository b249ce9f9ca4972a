"""Charts of GPU-hours. Each kind of hour has the same colour in both."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.times import HOUR
from gpulake.schemas.records.fleet_use import HourlyUse
from gpulake.schemas.records.gpu_hours import Waste
from gpulake.tasks.report.fleet import title_of
from gpulake.tasks.report.html.charts import BLUE, ORANGE, PALE, add_legend, is_narrow, label, use_dates

_COLOURS = {"busy": BLUE, "held, unused": ORANGE, "unallocated": "#f5d99a", "not measured": PALE}
_MOST_BARS = 10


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
