"""Drawing a timeline. A GPU, a server or a command has one colour, in every panel of every timeline."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gpulake.base.text import counted, scale_for
from gpulake.base.times import SECOND
from gpulake.schemas.tables import RequestRow
from gpulake.tasks.report.html.charts import GREY, RED, SERIES_COLOURS, add_legend, distinct_labels, is_narrow, label
from gpulake.tasks.report.html.timelines.lines import PANELS, SHADE, WHOLE_NODE, Line, TimeAxis, Timeline

_FIXED_COLOURS = {"server": "#7b3fb8", "command": "#8c5a2b", WHOLE_NODE: GREY}
_MOST_NAMED = 16
_INCHES_A_PANEL = 0.95
_PANELS_FOR_REQUESTS = 1.6

_WAITING, _ANSWERING = "#e3c04d", "#4d5866"
_MOST_BARS = 100


def height_of(timeline: Timeline) -> float:
    """In inches."""
    return 0.9 + _INCHES_A_PANEL * sum(_panel_heights(timeline))


def colours_of(timelines: Iterable[Timeline]) -> dict[str, str]:
    """By owner. GPUs come first, in order of their numbers."""
    owners = {line.owner for timeline in timelines for lines in timeline.panels.values() for line in lines}
    others = sorted(owners - set(_FIXED_COLOURS), key=lambda owner: (not re.match(r"GPU \d", owner), owner))
    return dict(zip(others, cycle(SERIES_COLOURS))) | _FIXED_COLOURS


def draw_timeline(timeline: Timeline, colours: Mapping[str, str], canvas: Canvas) -> None:
    heights = _panel_heights(timeline)
    every = list(canvas.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    legend: dict[str, Artist] = {}
    if timeline.requests:
        draw_requests(timeline.requests, timeline.axis, every[0])
        legend |= request_legend(timeline.requests)

    first_of_samples = 1 if timeline.requests else 0
    for axes, (title, lines) in zip(every[first_of_samples:], timeline.panels.items(), strict=True):
        _draw_panel(title, lines, colours, axes)
    owners = dict.fromkeys(line.owner for lines in timeline.panels.values() for line in lines)
    named = distinct_labels(list(owners)[:_MOST_NAMED], 26)
    legend |= {name: Line2D([], [], color=colours[owner]) for owner, name in named.items()}
    legend["before and after"] = Patch(color=SHADE)

    for axes in every:
        timeline.axis.shade(axes)
    timeline.axis.apply_to(every[-1], most_ticks=4 if is_narrow(canvas) else 12)
    add_legend(canvas, legend)


def _panel_heights(timeline: Timeline) -> list[float]:
    of_requests = [_PANELS_FOR_REQUESTS] if timeline.requests else []
    return [*of_requests, *(1 for _ in timeline.panels)]


def _draw_panel(title: str, lines: Sequence[Line], colours: Mapping[str, str], axes: Axes) -> None:
    """Of two signals in one panel, the second is dashed."""
    highest = max(float(np.nanmax(line.values, initial=0)) for line in lines)
    highest = max(highest, 1) if lines[0].unit == "ratio" else highest  # Or 7% would look like all of it.
    size, unit = scale_for(highest, lines[0].unit)
    words = [word for word in PANELS[title].values() if any(word and line.word == word for line in lines)]
    for line in lines:
        style = "--" if line.word in words[1:] else "-"
        values = line.values / size
        axes.plot(line.places, values, linestyle=style, marker=".", markersize=1.5, color=colours[line.owner])
    heading = f"{title} ({label(unit, 14)})"
    if words:
        heading += f": {words[0]}"
    if len(words) > 1:
        heading += f", and {words[1]} (dashed)"
    axes.set_title(heading, loc="left", fontsize=8, pad=3)
    axes.set_ylim(0, 1.1 * highest / size or 1)


def draw_requests(requests: Sequence[RequestRow], axis: TimeAxis, axes: Axes) -> None:
    sent = np.array([request.started_at for request in requests], float)
    first_token = np.array([request.time_to_first_token_seconds for request in requests], float)
    latency = np.array([request.latency_seconds for request in requests], float)
    has_failed = np.array([request.error is not None for request in requests])
    places = axis.places_of(sent)

    title = counted(len(requests), "request")
    if has_failed.any():
        title += f" ({has_failed.sum():,} failed)"
    if len(requests) <= _MOST_BARS:
        rows = np.arange(1, len(requests) + 1)
        axes.barh(rows, axis.places_of(sent + latency * SECOND) - places, 0.8, places, color=_ANSWERING)
        axes.barh(rows, axis.places_of(sent + first_token * SECOND) - places, 0.8, places, color=_WAITING)
        axes.plot(places[has_failed], rows[has_failed], "x", color=RED, markeredgewidth=1.5)
        axes.set_ylim(len(requests) + 1, 0)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        title += ", in the order sent"
    else:
        size, unit = scale_for(float(np.nanmax([latency, first_token], initial=0)), "seconds")
        for seconds, colour in ((latency, _ANSWERING), (first_token, _WAITING)):
            # As pixels, since a million dots would otherwise make the file huge.
            axes.plot(places, seconds / size, ".", color=colour, markersize=2.5, rasterized=True)
        at_top = np.full(has_failed.sum(), 0.96)
        axes.plot(places[has_failed], at_top, "x", color=RED, transform=axes.get_xaxis_transform(), rasterized=True)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        title += f": time taken ({unit}), by when sent"
    axes.set_title(title, loc="left", fontsize=8, pad=3)


def request_legend(requests: Sequence[RequestRow]) -> dict[str, Artist]:
    legend: dict[str, Artist] = {"to first token": Patch(color=_WAITING), "to last token": Patch(color=_ANSWERING)}
    if any(request.error is not None for request in requests):
        legend["failed request"] = Line2D([], [], marker="x", color=RED, linestyle="")
    return legend
