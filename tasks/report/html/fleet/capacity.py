"""The section on capacity: GPUs by model, each scheduler's pools, and how those have filled."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import scale_for
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.resources import unit_of
from gpulake.tasks.report.fleet import CAPACITY_COLUMNS, describe_measuring_times
from gpulake.tasks.report.html.charts import BLUE, GREY, INK, RED, Chart, add_legend, use_dates
from gpulake.tasks.report.html.elements import Note, Section, Table
from gpulake.tasks.report.tables import Column, tabulate

_MOST_CHARTS = 6


def capacity_section(rooms: Sequence[Room], earlier: Sequence[Room]) -> Section | None:
    if not rooms:
        return None
    clusters = {room.cluster for room in rooms}
    cluster, _, _, *amounts = CAPACITY_COLUMNS
    clusters_column = [cluster] * (len(clusters) > 1)
    model = Column[Room]("model", lambda room: room.gpu_model or room.pool)
    of_models = tabulate([*clusters_column, model, *amounts], [room for room in rooms if _is_of_one_model(room, rooms)])
    of_pools = tabulate(clusters_column + CAPACITY_COLUMNS[1:], [room for room in rooms if room.scheduler != BY_MODEL])
    charts = _history_charts(rooms, earlier)
    notes = []
    if len(charts) > _MOST_CHARTS:
        notes.append(Note(f"The charts show {_MOST_CHARTS} of {len(charts)} rows: GPUs, and then what binds first."))
    return Section(
        title="Capacity",
        anchor="capacity",
        clusters=clusters,
        subtitle=describe_measuring_times(rooms),
        parts=[
            Table("GPUs by model", of_models, "gpulake capacity", may_fold=False),
            Table("Each scheduler's pools", of_pools, "gpulake capacity", may_fold=False),
            charts[:_MOST_CHARTS],
            *notes,
        ],
    )


def _is_of_one_model(room: Room, rooms: Sequence[Room]) -> bool:
    """A cluster with one model has no rows by model, since its own rows say the same."""
    is_divided = any(other.scheduler == BY_MODEL and other.cluster == room.cluster for other in rooms)
    return room.scheduler == BY_MODEL if is_divided else room.gpu_model is not None


def _history_charts(rooms: Sequence[Room], earlier: Sequence[Room]) -> list[Chart]:
    """A point for each time that advice landed. One point is no history."""
    by_time: dict[tuple[str, ...], dict[int, Room]] = defaultdict(dict)
    for room in (*earlier, *rooms):
        by_time[room.cluster, *room.key][room.measured_at] = room

    charts = []
    for room in sorted(rooms, key=lambda room: (room.resource != "gpu", not room.is_binding)):
        history = sorted(by_time[room.cluster, *room.key].values(), key=lambda room: room.measured_at)
        if room.allocatable and len(history) > 1:
            pool = room.pool if room.scheduler == BY_MODEL else f"{room.scheduler}, {room.pool}"
            caption = f"{room.resource} on {room.cluster} ({pool})"
            charts.append(Chart(caption, partial(_draw, history), height_inches=2.3, cluster=room.cluster))
    return charts


def _draw(history: Sequence[Room], canvas: Canvas) -> None:
    axes, latest = canvas.subplots(), history[-1]
    size, unit = scale_for(latest.allocatable or 0, unit_of(latest.resource) or "count")
    times = np.array([room.measured_at for room in history], "datetime64[ms]")
    lines = [
        ("allocatable", GREY, [room.allocatable for room in history]),
        ("requested", INK, [room.requested for room in history]),
        ("used", BLUE, [room.used for room in history]),
        ("pending", RED, [room.pending for room in history]),
    ]
    for name, colour, values in lines:
        if any(value is not None for value in values):
            axes.plot(times, np.array(values, float) / size, marker=".", color=colour, label=name)
    use_dates(axes)
    axes.set(ylabel=unit, ylim=(0, 1.08 * axes.get_ylim()[1]))
    add_legend(canvas)
