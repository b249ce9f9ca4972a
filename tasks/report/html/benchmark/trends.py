"""The section on a benchmark's history: its verdicts, and each figure over time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
from matplotlib.dates import date2num
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import scale_for
from gpulake.base.times import to_datetime
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.templates import describe_some, varying_names
from gpulake.tasks.advise.regressions.configurations import Configuration
from gpulake.tasks.advise.sweeps.best import THROUGHPUTS
from gpulake.tasks.report.html.benchmark.batch import FIRST_TOKEN, LATENCY
from gpulake.tasks.report.html.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, add_legend, label, use_dates
from gpulake.tasks.report.html.elements import Note, Section, Table
from gpulake.tasks.report.tables import Column, tabulate
from gpulake.tasks.report.verdicts import VERDICT_COLUMNS, other_changes, tally

_HEADLINES = (THROUGHPUTS[0], FIRST_TOKEN, LATENCY, "tokens_per_joule", "gpu_memory_peak_bytes", "memory_peak_bytes")
_COLOURS = {"regression": RED, "improvement": GREEN, "inconclusive": ORANGE, "no_change": BLUE, "accepted": BLUE}
_MOST_TRENDS = 6
_MOST_RUNS = 400
_MOST_MARKS = 6


def history_anchor(benchmark: str) -> str:
    return f"history-{benchmark}"


def history_section(history: Sequence[Configuration], verdicts: Sequence[Verdict], title: str) -> Section | None:
    """None until some setting has run in two batches, since every verdict would only say so."""
    configurations = {(configuration.params, configuration.hardware): configuration for configuration in history}
    ranked = sorted(verdicts, key=_interest)
    varying = varying_names([row.parameters for row in ranked])
    trends = []
    for row in ranked:
        configuration = configurations[row.params, row.hardware]
        if len(configuration.batches(row.figure, [run for run in configuration.regular if not run.pull_request])) > 1:
            trends.append(Chart(_caption(row, varying), partial(_draw_trend, configuration, row)))
    if not trends and all(row.verdict == "inconclusive" for row in verdicts):
        return None

    benchmark = verdicts[0].benchmark
    setting = Column[Verdict]("setting", lambda row: describe_some(row.parameters, varying))
    rows = tabulate([setting, *VERDICT_COLUMNS[1:]], ranked)
    regressions = sum(row.verdict == "regression" for row in verdicts)
    command = f"gpulake compare {benchmark}"
    return Section(
        title=title,
        anchor=history_anchor(benchmark),
        clusters={run.cluster for configuration in history for run in configuration.runs},
        answer=_answer(verdicts),
        parts=[
            *map(Note, other_changes([row for row in verdicts if row.has_moved])),
            trends[:_MOST_TRENDS],
            Table("Regressions", rows[:regressions], command, may_fold=False),
            Table("Other verdicts" if regressions else "Verdicts", rows[regressions:], command),
        ],
    )


def _answer(verdicts: Sequence[Verdict]) -> str:
    if any(row.verdict != "inconclusive" for row in verdicts):
        return f"The latest batch against the earlier ones: {tally(verdicts)}"
    usual_reason, _ = Counter(row.reason for row in verdicts).most_common(1)[0]
    return f"No figure can be judged yet. {usual_reason}"


def _interest(row: Verdict) -> tuple[int, bool, bool, int, float]:
    moved = {"regression": 0, "improvement": 1}.get(row.verdict, 2)
    is_tail = row.stat not in ("value", "mean")
    fame = _HEADLINES.index(row.metric) if row.metric in _HEADLINES else len(_HEADLINES)
    return moved, is_tail, row.origin != "tool", fame, -abs(row.change_ratio or 0)


def _caption(row: Verdict, varying: Sequence[str]) -> str:
    caption = f"{row.figure}, {row.better} is better"
    if setting := describe_some(row.parameters, varying):
        caption = f"{setting}: {caption}"
    change = "" if row.change_ratio is None else f", {row.change_ratio:+.1%}"
    return f"{caption} ({row.verdict}{change})" if row.has_moved else caption


def _draw_trend(configuration: Configuration, verdict: Verdict, canvas: Canvas) -> None:
    axes, values = canvas.subplots(), configuration.values[verdict.figure]
    runs = [run for run in configuration.runs if run.run_id in values and not run.pull_request][-_MOST_RUNS:]
    size, unit = scale_for(median(values.values()), verdict.unit)

    def plot_runs(chosen: Sequence[RunRow], marker: str, **style: Any) -> None:
        times = np.array([run.started_at for run in chosen], "datetime64[ms]")
        axes.plot(times, [values[run.run_id] / size for run in chosen], marker, **style)

    if verdict.baseline_value and verdict.change_ratio is not None and verdict.change_high is not None:
        # The band is where a candidate like this one would be no change.
        level = verdict.baseline_value / size
        reach = (1 + verdict.change_high) / (1 + verdict.change_ratio)
        axes.axhspan(level / reach, level * reach, color=BLUE, alpha=0.1, linewidth=0, label="noise band")
        axes.axhline(level, color=BLUE, linewidth=0.8, alpha=0.6)

    regular = [run for run in runs if run.is_regular]
    batches = configuration.batches(verdict.figure, regular)
    middles = [median(batch.values) / size for batch in batches]
    axes.plot(np.array([batch.at for batch in batches], "datetime64[ms]"), middles, color=GREY, linewidth=0.8)
    judged = set(verdict.candidate_runs)
    plot_runs([run for run in regular if run.run_id not in judged], ".", color="#4a5058", markersize=5)
    plot_runs([run for run in regular if run.run_id in judged], "o", color=_COLOURS[verdict.verdict], label="latest")
    if reruns := [run for run in runs if run.purpose == "confirmation"]:
        plot_runs(reruns, "x", color="#222222", markersize=5, label="reruns")

    for at, words in list(_changes(regular))[-_MOST_MARKS:]:
        place = float(date2num(to_datetime(at)))  # type: ignore[no-untyped-call]
        axes.axvline(place, color=GREY, linewidth=0.8, linestyle=":")
        axes.text(place, 0.02, label(words), transform=axes.get_xaxis_transform(), rotation=90, fontsize=7, ha="right")
    axes.set_ylabel(label(unit))
    axes.margins(y=0.15)
    use_dates(axes)
    add_legend(canvas)


def _changes(runs: Sequence[RunRow]) -> Iterator[tuple[int, str]]:
    for earlier, later in pairwise(runs):
        if later.git_commit and later.git_commit != earlier.git_commit:
            yield later.started_at, later.git_commit[:7]
        elif later.image != earlier.image:
            yield later.started_at, "new image"
