"""A sweep's plots: each main figure against the swept parameter, and throughput against latency."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from gpulake.base.groups import grouped
from gpulake.base.text import quantity, scale_for
from gpulake.schemas.slo import FigureName
from gpulake.schemas.templates import describe_some, text_of
from gpulake.tasks.report.html.benchmark.batch import FIRST_TOKEN, LATENCY, Batch, Setting
from gpulake.tasks.report.html.charts import GREY, INK, RED, SERIES_COLOURS, Chart, add_legend, distinct_labels, label

_UNSET = "(unset)"
_WIDEST_LINEAR_SWEEP = 8
_CHARACTERS_ACROSS = 42
_MOST_SLANTED_TICKS = 16

_WIDEST_LINEAR_RANGE = 20
_WIDEST_FINE_RANGE = 300
_FAILED = "#fbdfd2"
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds"}


@dataclass(frozen=True)
class SweptAxis:
    name: str
    places: Mapping[str, float]
    """By each value as text, from left to right."""
    is_numeric: bool

    def place_of(self, setting: Setting) -> float:
        return self.places[_text(self.name, setting)]

    def apply_to(self, axes: Axes) -> None:
        lowest, highest = min(self.places.values()), max(self.places.values())
        is_logarithmic = self.is_numeric and lowest > 0 and highest >= _WIDEST_LINEAR_SWEEP * lowest
        if is_logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        if self.is_numeric:
            ticks = self._spaced_ticks(is_logarithmic)
            axes.set_xticks(list(ticks.values()), list(ticks))
        else:
            self._name_each_value(axes)
        axes.margins(x=0.07)
        axes.set_xlabel(label(self.name))

    def _spaced_ticks(self, is_logarithmic: bool) -> dict[str, float]:
        """A search's values crowd around the limit. Those whose labels would touch are left without one."""
        across = {text: math.log(place) if is_logarithmic else place for text, place in self.places.items()}
        width = max(across.values()) - min(across.values())
        least_distance = width * (max(map(len, across)) + 1) / _CHARACTERS_ACROSS
        ticks = {}
        last = -math.inf
        for text, position in across.items():
            if position - last >= least_distance:
                ticks[text] = self.places[text]
                last = position
        return ticks

    def _name_each_value(self, axes: Axes) -> None:
        step = math.ceil(len(self.places) / _MOST_SLANTED_TICKS)
        labels = distinct_labels(self.places, 20)
        names = [labels[text] for text in self.places][::step]
        places = list(self.places.values())[::step]
        if len(names) * (max(map(len, names)) + 1) > _CHARACTERS_ACROSS:
            axes.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")
        else:
            axes.set_xticks(places, names)


def swept_axis(batch: Batch) -> SweptAxis | None:
    """A number before a word, and then the parameter with the most values. None if nothing varies."""
    choices = [_axis_of(batch, name) for name in batch.varying]
    return max(choices, key=lambda axis: (axis.is_numeric, len(axis.places)), default=None)


def _axis_of(batch: Batch, name: str) -> SweptAxis:
    in_order_run = sorted(batch.settings, key=lambda setting: setting.point.runs[0].row.started_at)
    values = {_text(name, setting): setting.point.params.get(name) for setting in in_order_run}
    numbers = {text: value for text, value in values.items() if not isinstance(value, str | bool | None)}
    if len(numbers) == len(values):
        return SweptAxis(name, dict(sorted(numbers.items(), key=lambda entry: entry[1])), is_numeric=True)
    return SweptAxis(name, {text: place for place, text in enumerate(values)}, is_numeric=False)


def _text(name: str, setting: Setting) -> str:
    params = setting.point.params
    return text_of(name, params) if name in params else _UNSET


@dataclass(frozen=True)
class _Sweep:
    batch: Batch
    axis: SweptAxis
    lines: Mapping[str, Sequence[Setting]]
    """By the other parameters that vary, and in order along the axis."""


def sweep_charts(batch: Batch) -> list[Chart]:
    axis = swept_axis(batch)
    if axis is None:
        return []
    lines = _lines(batch, axis)
    left_out = ""
    if len(lines) > len(SERIES_COLOURS):
        left_out = f" (the best {len(SERIES_COLOURS)} of {len(lines)} lines)"
    best_lines = list(lines)[: len(SERIES_COLOURS)]
    in_order_run = sorted(best_lines, key=lambda name: min(map(_started_at, lines[name])))
    sweep = _Sweep(batch, axis, {name: lines[name] for name in in_order_run})

    plotted = [name for name in batch.main_figures if any(setting.point.value(name) for setting in batch.settings)]
    charts = [
        Chart(f"{batch.title_of(name)} by {axis.name}{left_out}", partial(_draw_along_axis, sweep, name))
        for name in plotted
    ]
    delays = [name for name in plotted if name.metric in (FIRST_TOKEN, LATENCY) and name != batch.goal]
    if delays and batch.goal in plotted:
        caption = f"{batch.title_of(batch.goal)} against {batch.title_in_sentence(delays[0])}{left_out}"
        caption += f". Each point says its {axis.name}"
        charts.append(Chart(caption, partial(_draw_trade_off, sweep, delays[0])))
    if len(charts) in (1, 2, 4):  # These fill their rows better in halves.
        return [replace(chart, width="half") for chart in charts]
    return charts


def _started_at(setting: Setting) -> int:
    return setting.point.runs[0].row.started_at


def _lines(batch: Batch, axis: SweptAxis) -> dict[str, list[Setting]]:
    """The line with the best setting first."""
    others = [name for name in batch.varying if name != axis.name]
    lines = grouped(batch.settings, lambda setting: describe_some(setting.point.params, others))
    return {name: sorted(settings, key=axis.place_of) for name, settings in lines.items()}


def _draw_along_axis(sweep: _Sweep, name: FigureName, canvas: Canvas) -> None:
    axes = canvas.subplots()
    size = _scale_axis(sweep.batch, name, axes, "y")
    legend: dict[str, Artist] = {}
    for colour, (line_name, settings) in zip(SERIES_COLOURS, sweep.lines.items(), strict=False):
        places = [sweep.axis.place_of(setting) for setting in settings]
        values = _values(settings, name, size)
        _draw_line(axes, sweep, line_name, places, values, colour, legend)
        for place, setting in zip(places, settings, strict=True):
            repeats = setting.point.values(name)
            if len(repeats) > 1:
                axes.vlines(place, min(repeats) / size, max(repeats) / size, color=colour, linewidth=1)
            if setting.has_failed:
                # A band, since a marker would have a height, and be read as a value.
                legend["a setting failed"] = axes.axvline(place, color=_FAILED, linewidth=8, zorder=0.6)
    for words, bound in _targets(sweep.batch, name).items():
        legend[words] = axes.axhline(bound / size, color=RED, linestyle="--", linewidth=1)
    sweep.axis.apply_to(axes)
    _add_legend(canvas, sweep, legend)


def _draw_trade_off(sweep: _Sweep, delay: FigureName, canvas: Canvas) -> None:
    axes, batch = canvas.subplots(), sweep.batch
    delay_size = _scale_axis(batch, delay, axes, "x")
    goal_size = _scale_axis(batch, batch.goal, axes, "y")
    labels = distinct_labels(sweep.axis.places, 16)
    legend: dict[str, Artist] = {}
    for colour, (line_name, settings) in zip(SERIES_COLOURS, sweep.lines.items(), strict=False):
        delays, goals = _values(settings, delay, delay_size), _values(settings, batch.goal, goal_size)
        _draw_line(axes, sweep, line_name, delays, goals, colour, legend)
        for x, y, setting in zip(delays, goals, settings, strict=True):
            text = labels[_text(sweep.axis.name, setting)]
            axes.annotate(text, (x, y), (6, -10), textcoords="offset points", fontsize=7, color=INK)
    for words, bound in _targets(batch, delay).items():
        legend[words] = axes.axvline(bound / delay_size, color=RED, linestyle="--", linewidth=1)
    _add_legend(canvas, sweep, legend)


def _values(settings: Sequence[Setting], name: FigureName, size: float) -> list[float]:
    """A NaN leaves a gap in a line."""
    values = [setting.point.value(name) for setting in settings]
    return [math.nan if value is None else value / size for value in values]


def _targets(batch: Batch, name: FigureName) -> dict[str, float]:
    bounds = [objective.bound for objective in batch.objectives if objective.figure == name]
    return {f"target {quantity(bound, batch.unit_of(name))}": bound for bound in bounds}


def _scale_axis(batch: Batch, name: FigureName, axes: Axes, which: str) -> float:
    """Returns the size of the axis's unit. Times far apart get a logarithmic axis, or the short ones would merge."""
    values = [value for setting in batch.settings for value in setting.point.values(name)]
    values += _targets(batch, name).values()
    size, unit = scale_for(max(values), batch.unit_of(name))
    unit = _UNIT_NAMES.get(unit, unit)
    axis = axes.xaxis if which == "x" else axes.yaxis
    if batch.unit_of(name) == "seconds" and min(values) > 0 and max(values) > _WIDEST_LINEAR_RANGE * min(values):
        axes.set(**{f"{which}scale": "log"})
        if max(values) < _WIDEST_FINE_RANGE * min(values):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())
        unit = f"{unit}, log scale".removeprefix(", ")
    else:
        lowest, highest = min(*values, 0) / size, max(*values, 0) / size
        axes.set(**{f"{which}lim": (1.1 * lowest, 1.12 * highest)})
    axis.set_label_text(label(unit))
    return size


def _draw_line(
    axes: Axes,
    sweep: _Sweep,
    name: str,
    xs: Sequence[float],
    ys: Sequence[float],
    colour: str,
    legend: dict[str, Artist],
) -> None:
    """A setting that misses the target is hollow, and the best has a ring."""
    axes.plot(xs, ys, color=colour, linestyle="-" if sweep.axis.is_numeric else ":")
    for x, y, setting in zip(xs, ys, sweep.lines[name], strict=True):
        fill = colour if setting.standing.meets_slo else "white"
        axes.plot(x, y, "o", color=colour, markerfacecolor=fill, markersize=5, zorder=3, clip_on=False)
        if setting is sweep.batch.winner:
            ring = axes.plot(x, y, "o", color=INK, markerfacecolor="none", markersize=11, zorder=4, clip_on=False)
            legend["best"] = ring[0]
        elif not setting.standing.meets_slo and not math.isnan(y):
            legend["misses target"] = Line2D([], [], marker="o", color=GREY, markerfacecolor="white", linestyle="")


def _add_legend(canvas: Canvas, sweep: _Sweep, marks: Mapping[str, Artist]) -> None:
    labels = distinct_labels(sweep.lines, 52)
    lines = {
        labels[name]: Line2D([], [], color=colour, marker="o", markersize=4)
        for colour, name in zip(SERIES_COLOURS, sweep.lines, strict=False)
        if name
    }
    add_legend(canvas, {**lines, **dict(sorted(marks.items()))})
