"""Throughput against latency, over a benchmark's matrix."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure as Canvas

from gpulake.base.quantities import scale_for
from gpulake.base.times import DAY
from gpulake.tasks.advise.regressions.configurations import Configuration, Figure
from gpulake.tasks.report.html.elements import GREY, Chart, label

THROUGHPUTS = ("output_tokens_per_second", "requests_per_second", "total_tokens_per_second")
LATENCIES = ("request_latency_seconds", "time_to_first_token_seconds", "time_per_output_token_seconds")
"""The best first."""


class _Point(NamedTuple):
    is_text: bool
    setting: Any
    delay: float
    speed: float


def sweep_chart(history: Sequence[Configuration]) -> Iterator[Chart]:
    """Of the configurations that ran together with the latest, on its hardware, if they have both kinds of figure."""
    newest = history[-1]
    swept = [
        one for one in history if one.hardware == newest.hardware and one.runs[-1]["at"] > newest.runs[-1]["at"] - DAY
    ]
    figures = [figure for figure in newest.values if figure.origin == "tool" and not figure.case_name]
    speeds = [one for one in figures if one.better == "higher" and (one.unit or "").endswith("_per_second")]
    delays = [one for one in figures if one.better == "lower" and one.unit == "seconds"]
    if len(swept) > 1 and speeds and delays and newest.nights(speeds[0], newest.regular):
        speed = min(speeds, key=lambda one: (*THROUGHPUTS, one.metric).index(one.metric))
        delay = min(delays, key=lambda one: ((*LATENCIES, one.metric).index(one.metric), one.stat != "p99"))
        yield Chart(f"{newest.benchmark}: {speed} against {delay}", partial(_draw, swept, speed, delay))


def _draw(swept: Sequence[Configuration], speed: Figure, delay: Figure, canvas: Canvas) -> None:
    """A line for each setting of the other parameters, along the one that has the most values."""
    axes, settings = canvas.subplots(), [json.loads(one.params) for one in swept]
    counts = {name: len({str(one.get(name)) for one in settings}) for some in settings for name in some}
    along = max(counts, key=counts.__getitem__, default="")
    lines: dict[tuple[int, str], list[_Point]] = defaultdict(list)
    for configuration, params in zip(swept, settings, strict=True):
        others = " ".join(f"{name}={value}" for name, value in params.items() if name != along and counts[name] > 1)
        delays, speeds = (configuration.nights(figure, configuration.regular)[::-1] for figure in (delay, speed))
        for age, x, y in zip((0, 1), delays, speeds, strict=False):
            value = params.get(along, "")
            lines[age, others].append(_Point(isinstance(value, str), value, median(x.values), median(y.values)))
    everything = [point for points in lines.values() for point in points]
    x_size, x_unit = scale_for(max((point.delay for point in everything), default=0), delay.unit)
    y_size, y_unit = scale_for(max((point.speed for point in everything), default=0), speed.unit)
    named = set()
    for (age, others), points in sorted(lines.items()):
        places = [(point.delay / x_size, point.speed / y_size) for point in sorted(points)]
        style: dict[str, Any] = {"color": GREY, "linestyle": "--", "markersize": 3, "zorder": 1} if age else {}
        name = "batch before" if age else label(others or "latest", 24)
        axes.plot(*zip(*places, strict=True), marker="o", label=None if name in named else name, **style)
        named.add(name)
        for place, point in zip(places, sorted(points), strict=True) if not age else ():
            axes.annotate(
                label(f"{along}={point.setting}", 20), place, (5, -10), textcoords="offset points", fontsize=7
            )
    axes.set(xlabel=label(f"{delay} ({x_unit})", 60), ylabel=label(y_unit))
    axes.margins(0.2)
    canvas.legend(loc="outside upper right", ncols=3)
