"""The advised MIG slices, drawn on their cards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.figure import Figure as Canvas

from gpulake.base.text import counted
from gpulake.schemas.gpu.nvidia.mig import Card
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.tasks.advise.node_layouts import Layout
from gpulake.tasks.report.html.charts import Chart, is_narrow
from gpulake.tasks.report.mig_layouts import packings


def layout_charts(rows: Sequence[Recommendation], nodes: NodesByCluster) -> list[Chart]:
    charts = []
    for packing in packings(rows, nodes):
        alike = Counter(packing.layouts)
        caption = f"MIG layout on {packing.cluster}: {packing}, under {packing.strategy_words}"
        draw = partial(_draw_layouts, packing.card, alike)
        charts.append(Chart(caption, draw, "half", height_inches=0.9 + 0.35 * len(alike), cluster=packing.cluster))
    return charts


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
