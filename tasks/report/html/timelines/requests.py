"""A timeline's panel of requests: a bar for each of a few, and dots for each of many."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gpulake.base.quantities import counted, scale_for
from gpulake.base.times import SECOND
from gpulake.schemas.tables.tool_tables import RequestRow
from gpulake.tasks.report.html.charts import RED
from gpulake.tasks.report.html.timelines.time_axis import TimeAxis

_WAITING, _ANSWERING = "#e3c04d", "#4d5866"
_MOST_BARS = 100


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
