"""The sections on sizing, the MIG layout, and capacity over time."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gpulake.base.quantities import counted, scale_for
from gpulake.base.times import DAY, to_datetime
from gpulake.schemas.telemetry.mig import IDLE, Card
from gpulake.tasks.advise.packing import Layout
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.advice import capacity_cells, ends_of, recommendation_cells, subject_of
from gpulake.tasks.report.html.elements import BLUE, GREEN, GREY, ORANGE, Chart, Section, label, use_dates
from gpulake.tasks.report.patches import describe_packing, layouts

Row = Mapping[str, Any]

_BARS = {
    "gpu": ("GPU memory", "bytes", "current_limit", "limit_value"),
    "memory": ("Memory requests", "bytes", "current_request", "request_value"),
    "cpu": ("CPU requests", "cores", "current_request", "request_value"),
}
_MOST_BARS, _MOST_ROWS, _MOST_CAPACITY_CHARTS = 10, 200, 8
_CAPACITY_DAYS = 60


def sizing_section(rows: Sequence[Row]) -> Section | None:
    if not rows:
        return None
    section = Section("Sizing", "sizing", [f"Policy: {rows[0]['policy']}. {ends_of(rows, 'window_end')}"])
    for resource, (title, *_) in _BARS.items():
        if own := [row for row in rows if row["resource"] == resource and row["status"] == "ok"]:
            growing = [row for row in own[_MOST_BARS:] if (row["saving"] or 0) < 0][-2:]
            own = own[: _MOST_BARS - len(growing)] + growing
            caption = f"{title} for one replica"
            section.charts.append(Chart(caption, partial(_draw_sizes, own), (5, 1 + 0.34 * len(own))))
    for cluster, card, packed, _ in layouts(rows):
        alike = Counter(packed)
        caption = f"MIG layout on {cluster}: {describe_packing(card, packed)}"
        section.charts.append(Chart(caption, partial(_draw_layouts, card, alike), (5, 0.8 + 0.45 * len(alike))))
    section.table = recommendation_cells(rows[:_MOST_ROWS])
    section.table_title = "Recommendations" + (
        f": the first {_MOST_ROWS} of {len(rows):,}" if len(rows) > _MOST_ROWS else ""
    )
    return section


def capacity_section(snapshot: Snapshot, rooms: Sequence[Row], as_of: int) -> Section | None:
    if not rooms:
        return None
    earlier = snapshot.sql("SELECT * FROM capacity WHERE dt >= $1", [to_datetime(as_of - _CAPACITY_DAYS * DAY).date()])
    series: dict[tuple[str, ...], dict[Any, Row]] = defaultdict(dict)
    for row in (*earlier.to_pylist(), *rooms):
        series[_key(row)][row["measured_at"]] = row
    section = Section(
        "Capacity", "capacity", [ends_of(rooms, "measured_at")], table=capacity_cells(rooms), table_title="Now"
    )
    for room in sorted((row for row in rooms if row["allocatable"]), key=lambda row: not row["is_binding"])[
        :_MOST_CAPACITY_CHARTS
    ]:
        caption = f"{room['resource']} on {room['cluster']} ({room['scheduler']}, {room['pool']})" + (
            ": binds first" if room["is_binding"] else ""
        )
        section.charts.append(
            Chart(caption, partial(_draw_capacity, [row for _, row in sorted(series[_key(room)].items())]))
        )
    return section


def _key(row: Row) -> tuple[str, ...]:
    return row["cluster"], row["scheduler"], row["pool"], row["resource"]


def _draw_sizes(rows: Sequence[Row], figure: Figure) -> None:
    axes, (_, unit, current, advised) = figure.subplots(), _BARS[rows[0]["resource"]]
    columns = {name: np.array([row[name] for row in rows], float) for name in (current, advised, "peak_value")}
    for index, row in enumerate(rows):
        if row["setting"]:  # What vLLM reserves is not what it needs.
            columns["peak_value"][index] = json.loads(row["evidence"])["observed"]
    size, name = scale_for(float(np.nanmax(list(columns.values()))), unit)
    places = np.arange(len(rows))
    axes.barh(places - 0.19, columns[current] / size, 0.36, color="#c5cad1", label="now")
    axes.barh(places + 0.19, columns[advised] / size, 0.36, color=BLUE, label="advised")
    axes.plot(
        columns["peak_value"] / size, places, "|", color="#111111", markersize=14, markeredgewidth=1.6, label="peak"
    )
    for place, row in zip(places, rows, strict=True):
        if row["mig_profile"]:
            end = 0 if row["mig_profile"] == IDLE else (row[advised] or 0) / size
            axes.annotate(
                row["mig_profile"] + (", by its KV cache" if row["setting"] else ""),
                (end, place + 0.22),
                (3, 0),
                textcoords="offset points",
                fontsize=7,
                va="center",
                color=BLUE,
            )
    axes.set_yticks(places, [label(subject_of(row), 28) for row in rows], fontsize=8)
    axes.set(xlabel=name, ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.12)
    axes.grid(axis="y", visible=False)
    figure.legend(loc="outside upper right", ncols=3)


def _draw_layouts(card: Card, alike: Mapping[Layout, int], figure: Figure) -> None:
    axes = figure.subplots()
    for place, layout in enumerate(alike):
        axes.barh(place, card.full.memory_slices, 0.8, color="#eceef1")
        for start, profile in layout:
            colour = f"C{card.profiles.index(profile)}"
            axes.barh(
                place, profile.memory_slices, 0.8, left=start, color=colour, alpha=0.55, edgecolor="white", linewidth=2
            )
            axes.text(start + profile.memory_slices / 2, place, profile.name, ha="center", va="center", fontsize=7)
    axes.set_yticks(range(len(alike)), [counted(count, "GPU") for count in alike.values()])
    axes.set(xlabel="memory slices", xlim=(0, card.full.memory_slices), ylim=(len(alike) - 0.5, -0.5))
    axes.grid(visible=False)


def _draw_capacity(rows: Sequence[Row], figure: Figure) -> None:
    axes = figure.subplots()
    size, name = scale_for(
        rows[-1]["allocatable"], {"cpu": "cores", "memory": "bytes"}.get(rows[-1]["resource"], "count")
    )
    for column, colour in (("allocatable", GREY), ("requested", BLUE), ("used", GREEN), ("pending", ORANGE)):
        if any(row[column] is not None for row in rows):
            values = np.array([row[column] for row in rows], float) / size
            axes.plot([row["measured_at"] for row in rows], values, marker=".", color=colour, label=column)
    if len(rows) == 1:
        axes.set_xticks([rows[0]["measured_at"]], [f"{rows[0]['measured_at']:%Y-%m-%d %H:%M}"])
    else:
        use_dates(axes)
    axes.set(ylabel=name, ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=4)
