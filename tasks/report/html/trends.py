"""A benchmark's section: its verdicts, and each figure over time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
from matplotlib.dates import date2num
from matplotlib.figure import Figure as Canvas

from gpulake.base.quantities import scale_for
from gpulake.base.times import to_datetime
from gpulake.tasks.advise.regressions.configurations import Configuration, Figure
from gpulake.tasks.report.html.elements import BLUE, GREEN, GREY, ORANGE, RED, Chart, Section, label, use_dates
from gpulake.tasks.report.html.sweeps import LATENCIES, THROUGHPUTS, sweep_chart
from gpulake.tasks.report.verdicts import configuration_of, figure_of, other_changes, tally, verdict_cells

Row = Mapping[str, Any]

_HEADLINES = (THROUGHPUTS[0], *LATENCIES[1:], "tokens_per_joule", "gpu_memory_peak_bytes", "memory_peak_bytes")
_COLOURS = {"regression": RED, "improvement": GREEN, "inconclusive": ORANGE, "no_change": BLUE}
_MOST_TRENDS, _MOST_RUNS, _MOST_MARKS, _MOST_ROWS = 8, 400, 6, 500


def benchmark_section(name: str, history: Sequence[Configuration], verdicts: Sequence[Row]) -> Section:
    by_key = {(one.params, one.hardware): one for one in history}
    ranked = sorted(verdicts, key=_interest)
    drawn = [row for row in ranked if len(by_key[row["params"], row["hardware"]].values.get(_figure(row), ())) > 1]
    section = Section(name, f"benchmark-{name}", [tally(verdicts), *other_changes(verdicts)])
    for row in drawn[:_MOST_TRENDS]:
        caption = f"{configuration_of(row)}: {figure_of(row)}, {row['better']} is better"
        caption += (
            f" ({row['verdict']}, {row['change_ratio']:+.1%})"
            if row["verdict"] in ("regression", "improvement")
            else ""
        )
        section.charts.append(Chart(caption, partial(_draw_trend, by_key[row["params"], row["hardware"]], row)))
    section.charts += sweep_chart(history)
    section.notes += [] if drawn else ["Its trends appear with its second run."]
    section.table, section.table_title = verdict_cells(ranked[:_MOST_ROWS]), "Verdicts"
    section.is_urgent = any(row["verdict"] == "regression" for row in verdicts)
    return section


def _interest(row: Row) -> tuple[int, bool, bool, int, float]:
    moved = {"regression": 0, "improvement": 1}.get(row["verdict"], 2)
    usual = _HEADLINES.index(row["metric"]) if row["metric"] in _HEADLINES else len(_HEADLINES)
    is_tail = row["stat"] not in ("value", "mean")
    return moved, is_tail, row["origin"] != "tool", usual, -abs(row["change_ratio"] or 0)


def _figure(row: Row) -> Figure:
    return Figure(*(row[name] for name in Figure._fields))


def _draw_trend(configuration: Configuration, verdict: Row, canvas: Canvas) -> None:
    axes, values = canvas.subplots(), configuration.values[_figure(verdict)]
    runs = [run for run in configuration.runs if run["run_id"] in values][-_MOST_RUNS:]
    size, unit = scale_for(median(values.values()), verdict["unit"])
    judged = set(json.loads(verdict["candidate_runs"]))

    def points(chosen: Sequence[Row]) -> tuple[Any, Any]:
        return np.array([run["at"] for run in chosen], "datetime64[ms]"), [
            values[run["run_id"]] / size for run in chosen
        ]

    if verdict["change_ratio"] is not None:  # The band is where a candidate like this one would be no change.
        level, reach = verdict["baseline_value"] / size, (1 + verdict["change_high"]) / (1 + verdict["change_ratio"])
        axes.axhspan(level / reach, level * reach, color=BLUE, alpha=0.1, linewidth=0, label="noise band")
        axes.axhline(level, color=BLUE, linewidth=0.8, alpha=0.6)
    regular = [run for run in runs if run["purpose"] == "regular"]
    nights = configuration.nights(_figure(verdict), regular)
    middles = [median(night.values) / size for night in nights]
    axes.plot(np.array([night.at for night in nights], "datetime64[ms]"), middles, color=GREY, linewidth=0.8)
    axes.plot(*points([run for run in regular if run["run_id"] not in judged]), ".", color="#4a5058", markersize=5)
    axes.plot(
        *points([run for run in regular if run["run_id"] in judged]),
        "o",
        color=_COLOURS[verdict["verdict"]],
        label="latest",
    )
    if reruns := [run for run in runs if run["purpose"] == "confirmation"]:
        axes.plot(*points(reruns), "x", color="#222222", markersize=5, label="reruns")
    for at, words in list(_changes(regular))[-_MOST_MARKS:]:
        place = float(date2num(to_datetime(at)))  # type: ignore[no-untyped-call]
        axes.axvline(place, color=GREY, linewidth=0.8, linestyle=":")
        axes.text(place, 0.02, label(words), transform=axes.get_xaxis_transform(), rotation=90, fontsize=7, ha="right")
    axes.set_ylabel(label(unit))
    axes.margins(y=0.15)
    use_dates(axes)
    canvas.legend(loc="outside upper right", ncols=3)


def _changes(runs: Sequence[Row]) -> Iterator[tuple[int, str]]:
    for then, now in pairwise(runs):
        if now["git_commit"] != then["git_commit"] and now["git_commit"]:
            yield now["at"], now["git_commit"][:7]
        elif now["image"] != then["image"]:
            yield now["at"], "new image"
