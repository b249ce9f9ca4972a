"""The section on capacity over time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.quantities import scale_for
from gpulake.base.times import DAY, format_minute, to_datetime
from gpulake.schemas.records.capacity import Room
from gpulake.schemas.tables.advice import CAPACITY
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.capacity import capacity_cells, describe_measuring_times
from gpulake.tasks.report.html.charts import BLUE, GREEN, GREY, ORANGE, Chart, use_dates
from gpulake.tasks.report.html.elements import Section

_MOST_CHARTS = 8
_DAYS_SHOWN = 60


def capacity_section(snapshot: Snapshot, rooms: Sequence[Room], as_of: int) -> Section | None:
    if not rooms:
        return None
    first_day = to_datetime(as_of - _DAYS_SHOWN * DAY).date()
    earlier = snapshot.records(CAPACITY, "SELECT * FROM capacity WHERE dt >= $1", [first_day])
    by_time: dict[tuple[str, ...], dict[int, Room]] = defaultdict(dict)
    for room in (*earlier, *rooms):
        by_time[_key(room)][room.measured_at] = room

    charts = []
    binding_first = sorted((room for room in rooms if room.allocatable), key=lambda room: not room.is_binding)
    for room in binding_first[:_MOST_CHARTS]:
        caption = f"{room.resource} on {room.cluster} ({room.scheduler}, {room.pool})"
        if room.is_binding:
            caption += ": binds first"
        history = sorted(by_time[_key(room)].values(), key=lambda room: room.measured_at)
        charts.append(Chart(caption, partial(_draw, history)))
    return Section("Capacity", "capacity", [describe_measuring_times(rooms)], charts, capacity_cells(rooms), "Now")


def _key(room: Room) -> tuple[str, ...]:
    return room.cluster, room.scheduler, room.pool, room.resource


def _draw(history: Sequence[Room], canvas: Canvas) -> None:
    axes, latest = canvas.subplots(), history[-1]
    size, unit = scale_for(latest.allocatable or 0, {"cpu": "cores", "memory": "bytes"}.get(latest.resource, "count"))
    times = np.array([room.measured_at for room in history], "datetime64[ms]")
    lines = [
        ("allocatable", GREY, [room.allocatable for room in history]),
        ("requested", BLUE, [room.requested for room in history]),
        ("used", GREEN, [room.used for room in history]),
        ("pending", ORANGE, [room.pending for room in history]),
    ]
    for name, colour, values in lines:
        if any(value is not None for value in values):
            axes.plot(times, np.array(values, float) / size, marker=".", color=colour, label=name)
    if len(history) == 1:
        axes.set_xticks(times, [format_minute(latest.measured_at)])
    else:
        use_dates(axes)
    axes.set(ylabel=unit, ylim=(0, None))
    canvas.legend(loc="outside upper right", ncols=4)
