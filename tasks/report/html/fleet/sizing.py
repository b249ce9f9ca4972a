"""The section on sizing. It has every row of `gpulake recommend`, and those that need action come first."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import counted, scale_for
from gpulake.schemas.gpu.nvidia.mig import Card
from gpulake.schemas.records.recommendation import Recommendation
from gpulake.schemas.resources import NodesByCluster
from gpulake.schemas.templates import varying_names
from gpulake.tasks.advise.node_layouts import Layout
from gpulake.tasks.report.html.charts import BLUE, INK, PALE, Chart, add_legend, is_narrow, label
from gpulake.tasks.report.html.elements import Section, Table, Tile
from gpulake.tasks.report.mig_layouts import packings
from gpulake.tasks.report.sizing import SIZING_COLUMNS, amount_freed, describe_term_ends
from gpulake.tasks.report.tables import tabulate

_TITLES = {"gpu": "GPU memory", "memory": "Memory requests", "cpu": "CPU requests"}
_MOST_BARS = 10
_MOST_GROWING_BARS = 3


@dataclass(frozen=True)
class _Group:
    title: str
    note: str
    rows: Sequence[Recommendation]
    needs_action: bool = False
    """Then no row of it is folded away."""

    @property
    def anchor(self) -> str:
        """Empty if it has no table."""
        return self.title.lower().replace(" ", "-") if self.rows else ""


def must_grow(row: Recommendation) -> bool:
    return row.is_short_of_memory or (amount_freed(row) or 0) < 0


def can_shrink(row: Recommendation) -> bool:
    saves = (amount_freed(row) or 0) > 0 or bool(row.replicas_needed)
    return saves and row.status == "ok" and not must_grow(row)


def growing_first(rows: Sequence[Recommendation]) -> list[Recommendation]:
    """Those that must grow: what was killed for memory, and then the largest growth. The rows come in the other
    order, with the largest saving first."""
    return sorted(filter(must_grow, reversed(rows)), key=lambda row: not row.is_short_of_memory)


def sizing_section(rows: Sequence[Recommendation], nodes: NodesByCluster) -> Section | None:
    if not rows:
        return None
    rows = _with_varying_parameters(rows)
    clusters = {row.cluster for row in rows}
    not_growing = [row for row in rows if not must_grow(row)]
    declined = [row for row in not_growing if row.status == "declined"]
    unchanged = [row for row in not_growing if row.status == "ok" and not can_shrink(row)]
    groups = [
        _Group("Must grow", "killed for memory, or asks for too little", growing_first(rows), needs_action=True),
        _Group("Declined", "no advice; each row says why", declined, needs_action=True),
        _Group("Can shrink", "the largest saving first", list(filter(can_shrink, rows))),
        _Group("No saving", "advice that frees nothing", unchanged),
    ]
    drawn = dict(zip(map(id, rows), tabulate(SIZING_COLUMNS, rows), strict=True))
    tables = [
        Table(
            group.title,
            [drawn[id(row)] for row in group.rows],
            "gpulake recommend",
            group.anchor,
            may_fold=not group.needs_action,
        )
        for group in groups
    ]
    size_count = counted(len(rows), "size")
    return Section(
        title="Sizing",
        anchor="sizing",
        clusters=clusters,
        subtitle=f"{size_count} of CPU, memory and GPU. Policy: {rows[0].policy}. {describe_term_ends(rows)}",
        tiles=[Tile(group.title, f"{len(group.rows):,}", group.note, anchor=group.anchor or None) for group in groups],
        parts=[size_charts(rows), layout_charts(rows, nodes), *tables],
    )


def _with_varying_parameters(rows: Sequence[Recommendation]) -> list[Recommendation]:
    """A benchmark's rows are titled by only the parameters that tell them apart."""
    settings = defaultdict(list)
    for row in rows:
        settings[row.benchmark].append(json.loads(row.params or "{}"))
    varying = {benchmark: varying_names(own) for benchmark, own in settings.items()}
    shortened = []
    for row in rows:
        params = json.loads(row.params or "{}")
        kept = {name: value for name, value in params.items() if name in varying[row.benchmark]}
        shortened.append(replace(row, params=json.dumps(kept)))
    return shortened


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
