"""The section on capacity: GPUs by model, each scheduler's pools, and how those have filled."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import scale_for
from gpulake.base.times import DAY
from gpulake.schemas.records.advice import FleetFacts
from gpulake.schemas.records.capacity import BY_MODEL, Room
from gpulake.schemas.resources import amount, unit_of
from gpulake.tasks.report.fleet import CAPACITY_COLUMNS, describe_measuring_times
from gpulake.tasks.report.html.charts import BLUE, GREY, INK, RED, Chart, add_legend, use_dates
from gpulake.tasks.report.html.elements import SYNTHETIC, Evidence, Item, Section, Table, anchor_of
from gpulake.tasks.report.tables import Column, tabulate, written

_MOST_CHARTS = 6
_SOON = 30 * DAY


def capacity_section(fleet: FleetFacts, as_of: int) -> Section | None:
    rooms = fleet.advice.capacity
    if not rooms:
        return None
    clusters = {room.cluster for room in rooms}
    cluster, _, _, *amounts = CAPACITY_COLUMNS
    clusters_column = [cluster] * (len(clusters) > 1)
    model = Column[Room]("model", lambda room: room.gpu_model or room.pool)
    by_model = [room for room in rooms if _is_of_one_model(room, rooms)]
    pools = [room for room in rooms if room.scheduler != BY_MODEL]
    troubles = {_anchor(room): (room, text) for room in rooms if (text := _describe_trouble(room, as_of))}
    charts = _history_charts(rooms, fleet.earlier_capacity, troubles)

    def table(title: str, columns: Sequence[Column[Room]], own: Sequence[Room], anchors: Sequence[str]) -> Table:
        evidence = [Evidence(anchor, [charts[anchor]] if anchor in charts else []) for anchor in anchors]
        return Table(title, tabulate(columns, own), "gpulake capacity", evidence=evidence, may_fold=False)

    anchors_by_model = [_anchor(room) if room.scheduler == BY_MODEL else "" for room in by_model]
    return Section(
        title="Room to spare",
        anchor="capacity",
        clusters=clusters,
        subtitle=describe_measuring_times(rooms),
        parts=[
            table("GPUs by model", [*clusters_column, model, *amounts], by_model, anchors_by_model),
            table("Each scheduler's pools", clusters_column + CAPACITY_COLUMNS[1:], pools, list(map(_anchor, pools))),
        ],
        items=[Item("full", text, anchor, "", room.cluster in SYNTHETIC) for anchor, (room, text) in troubles.items()],
    )


def _anchor(room: Room) -> str:
    return anchor_of("room", room.cluster, room.key)


def _describe_trouble(room: Room, as_of: int) -> str | None:
    pool = f"{room.resource} on {room.cluster} ({room.pool})"
    if room.pending and room.headroom is not None and room.pending > room.headroom:
        return (
            f"{pool} has {amount(room.pending, room.resource)} pending and {amount(room.headroom, room.resource)} free."
        )
    if room.runs_out_at and room.runs_out_at < as_of + _SOON:
        return f"{pool} runs out around {written(room.runs_out_at, 'day')}."
    return None


def _is_of_one_model(room: Room, rooms: Sequence[Room]) -> bool:
    """A cluster with one model has no rows by model, since its own rows say the same."""
    is_divided = any(other.scheduler == BY_MODEL and other.cluster == room.cluster for other in rooms)
    return room.scheduler == BY_MODEL if is_divided else room.gpu_model is not None


def _history_charts(rooms: Sequence[Room], earlier: Sequence[Room], troubled: Collection[str]) -> dict[str, Chart]:
    """By anchor, with a point for each time that advice landed. One point is no history."""
    by_time: dict[tuple[str, ...], dict[int, Room]] = defaultdict(dict)
    for room in (*earlier, *rooms):
        by_time[room.cluster, *room.key][room.measured_at] = room

    charts: dict[str, Chart] = {}
    for room in sorted(
        rooms, key=lambda room: (_anchor(room) not in troubled, room.resource != "gpu", not room.is_binding)
    ):
        history = sorted(by_time[room.cluster, *room.key].values(), key=lambda room: room.measured_at)
        if room.allocatable and len(history) > 1 and len(charts) < _MOST_CHARTS:
            pool = room.pool if room.scheduler == BY_MODEL else f"{room.scheduler}, {room.pool}"
            caption = f"{room.resource} on {room.cluster} ({pool})"
            charts[_anchor(room)] = Chart(caption, partial(_draw, history), height_inches=2.3, cluster=room.cluster)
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
