"""Charts of the largest changes of size, and of the MIG layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import counted, scale_for
from gpulake.schemas.gpu.nvidia.mig import Card
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.tasks.advise.node_layouts import Layout
from gpulake.tasks.report.html.charts import BLUE, INK, PALE, Chart, add_legend, is_narrow, label
from gpulake.tasks.report.mig_layouts import packings

_TITLES = {"gpu": "GPU memory", "memory": "Memory requests", "cpu": "CPU requests"}
_MOST_BARS = 10
_MOST_GROWING_BARS = 3


def size_charts(rows: Sequence[Recommendation]) -> list[Chart]:
    """The rows come with the largest saving first, and so with the largest growth last."""
    charts = []
    for resource, title in _TITLES.items():
        advised = [row for row in rows if row.resource == resource and row.status == "ok"]
        if not advised:
            continue
        growing = [row for row in advised if (row.saving or 0) < 0]
        others = [row for row in advised if (row.saving or 0) >= 0]
        growing = growing[-max(_MOST_GROWING_BARS, _MOST_BARS - len(others)) :]
        drawn = others[: _MOST_BARS - len(growing)] + growing
        caption = f"{title} for one replica"
        if len(drawn) < len(advised):
            caption += f": {len(drawn)} of {len(advised):,}"
        if any(row.is_provisional for row in drawn):
            caption += " (provisional)"
        charts.append(Chart(caption, partial(_draw_sizes, drawn), height_inches=1.1 + 0.28 * len(drawn)))
    return charts


def layout_charts(rows: Sequence[Recommendation], nodes: NodesByCluster) -> list[Chart]:
    charts = []
    for packing in packings(rows, nodes):
        alike = Counter(packing.layouts)
        caption = f"MIG layout on {packing.cluster}: {packing}, under {packing.strategy_words}"
        draw = partial(_draw_layouts, packing.card, alike)
        charts.append(Chart(caption, draw, "half", height_inches=0.9 + 0.35 * len(alike), cluster=packing.cluster))
    return charts


def _bar_lengths(row: Recommendation) -> tuple[float | None, float | None, float | None]:
    """Now, as advised, and at the peak."""
    if row.resource != "gpu":
        return row.current_request, row.request_value, row.peak_value
    peak = row.evidence.observed if row.setting else row.peak_value  # What vLLM reserves is not what it needs.
    return row.current_limit, row.limit_value, peak


def _draw_sizes(rows: Sequence[Recommendation], canvas: Canvas) -> None:
    axes = canvas.subplots()
    lengths = np.array([_bar_lengths(row) for row in rows], float)
    size, unit = scale_for(float(np.nanmax(lengths)), "cores" if rows[0].resource == "cpu" else "bytes")
    current, advised, peak = lengths.T / size
    places = np.arange(len(rows))
    axes.barh(places - 0.19, current, 0.36, color=PALE, label="now")
    axes.barh(places + 0.19, advised, 0.36, color=BLUE, label="advised")
    axes.plot(peak, places, "|", color=INK, markersize=14, markeredgewidth=1.6, label="peak")
    for place, row, end in zip(places, rows, np.nan_to_num(advised), strict=True):
        if row.mig_profile:
            text = f"{row.mig_profile}, by its KV cache" if row.setting else row.mig_profile
            axes.annotate(
                text, (end, place + 0.22), (3, 0), textcoords="offset points", fontsize=7, va="center", color=BLUE
            )
    has_several_clusters = len({row.cluster for row in rows}) > 1
    axes.set_yticks(places, [_on_two_lines(row, has_several_clusters) for row in rows], fontsize=7)
    axes.set(xlabel=unit, ylim=(len(rows) - 0.4, -0.6))
    axes.margins(x=0.12)
    axes.grid(axis="y", visible=False)
    add_legend(canvas)


def _on_two_lines(row: Recommendation, with_cluster: bool) -> str:
    """The namespace or the benchmark, above the rest of its title."""
    first, _, second = row.title.partition(" " if row.benchmark else "/")
    if with_cluster:
        first = f"{row.cluster}: {first}"
    return f"{label(first, 26)}\n{label(second, 26)}".strip()


def _draw_layouts(card: Card, alike: Mapping[Layout, int], canvas: Canvas) -> None:
    axes = canvas.subplots()
    for place, layout in enumerate(alike):
        axes.barh(place, card.full.memory_slices, 0.8, color="#eceef1")
        for start, profile in layout:
            colour = f"C{card.profiles.index(profile)}"
            axes.barh(
                place, profile.memory_slices, 0.8, left=start, color=colour, alpha=0.55, edgecolor="white", linewidth=2
            )
            middle = start + profile.memory_slices / 2
            axes.text(middle, place, profile.name, ha="center", va="center", fontsize=5.5 if is_narrow(canvas) else 7)
    axes.set_yticks(range(len(alike)), [counted(count, "GPU") for count in alike.values()])
    axes.set(xlabel="memory slices", xlim=(0, card.full.memory_slices), ylim=(len(alike) - 0.5, -0.5))
    axes.grid(visible=False)
