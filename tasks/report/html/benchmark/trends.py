"""The section on a benchmark's history: its verdicts, and each figure over time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure as Canvas

from gpulake.base.groups import grouped
from gpulake.base.text import scale_for
from gpulake.base.times import format_minute, to_datetime
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.templates import describe_some, varying_names
from gpulake.tasks.advise.regressions.configurations import Configuration
from gpulake.tasks.advise.sweeps.best import THROUGHPUTS
from gpulake.tasks.report.html.benchmark.batch import FIRST_TOKEN, LATENCY
from gpulake.tasks.report.html.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, add_legend, label, use_dates
from gpulake.tasks.report.html.elements import SYNTHETIC, Evidence, Item, Note, Section, Table, anchor_of
from gpulake.tasks.report.tables import Column, tabulate
from gpulake.tasks.report.verdicts import VERDICT_COLUMNS, describe_regressions, other_changes, tally

_HEADLINES = (THROUGHPUTS[0], FIRST_TOKEN, LATENCY, "tokens_per_joule", "gpu_memory_peak_bytes", "memory_peak_bytes")
_COLOURS = {"regression": RED, "improvement": GREEN, "inconclusive": ORANGE, "no_change": BLUE, "accepted": BLUE}
_MOST_TRENDS = 6
_MOST_RUNS = 400
_MOST_MARKS = 6


def history_section(history: Sequence[Configuration], verdicts: Sequence[Verdict], title: str) -> Section | None:
    """None until some setting has run in two batches, since every verdict would only say so."""
    configurations = {(configuration.params, configuration.hardware): configuration for configuration in history}
    ranked = sorted(verdicts, key=_interest)
    varying = varying_names([row.parameters for row in ranked])
    trends = {}
    for row in ranked:
        configuration = configurations[row.params, row.hardware]
        if len(configuration.batches(row.figure, [run for run in configuration.regular if not run.pull_request])) > 1:
            trends[_anchor(row)] = Chart(_caption(row, varying), partial(_draw_trend, configuration, row))
    if not trends and all(row.verdict == "inconclusive" for row in verdicts):
        return None

    benchmark, clusters = verdicts[0].benchmark, {run.cluster for own in history for run in own.runs}
    setting = Column[Verdict]("setting", lambda row: describe_some(row.parameters, varying))
    rows = tabulate([setting, *VERDICT_COLUMNS[1:]], ranked)
    worse = [row for row in ranked if row.verdict == "regression"]
    regressions = describe_regressions(verdicts)
    leading = [own[0] for own in grouped(worse, lambda row: (row.params, row.hardware)).values()]
    plotted = {_anchor(row) for row in leading[:_MOST_TRENDS]} & trends.keys()
    evidence = [Evidence(own, [trends[own]] if own in plotted else []) for own in map(_anchor, worse)]
    command = f"gpulake compare {benchmark}"
    return Section(
        title=title,
        anchor=f"history-{benchmark}",
        clusters=clusters,
        answer=_answer(verdicts),
        parts=[
            *(Note(own.text) for own in regressions[:_MOST_TRENDS]),
            *map(Note, other_changes([row for row in verdicts if row.has_moved and not regressions])),
            list(trends.values())[:_MOST_TRENDS],
            Table("Regressions", rows[: len(worse)], command, evidence=evidence, may_fold=False),
            Table("Other verdicts" if worse else "Verdicts", rows[len(worse) :], command),
        ],
        items=[_item(row, varying, SYNTHETIC.issuperset(clusters)) for row in leading],
    )


def _anchor(row: Verdict) -> str:
    return anchor_of("verdict", row.benchmark, row.params, row.hardware, row.figure)


def _item(row: Verdict, varying: Sequence[str], is_synthetic: bool) -> Item:
    text = f"{f'{row.benchmark} {describe_some(row.parameters, varying)}'.strip()}: {str(row.figure).replace('_', ' ')}"
    text += f", since {format_minute(row.began_at)}" if row.began_at else ""
    text += f" ({commits})" if (commits := _commits_of_step(row)) else ""
    text += f". Cause: {row.cause}" if row.cause else ""
    return Item(
        "slower", text, _anchor(row), "" if row.change_ratio is None else f"{row.change_ratio:+.1%}", is_synthetic
    )


def _commits_of_step(row: Verdict) -> str:
    good, bad = row.last_good_commit, row.first_bad_commit
    return f"{good[:7]}..{bad[:7]}" if good and bad and good != bad else ""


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

    # A mark for each of many commits would say nothing of which one matters.
    marks = [] if len(changes := list(_changes(regular))) > _MOST_MARKS else changes
    for at, words in marks:
        if at != verdict.began_at:
            _mark(axes, at, words)
    last_good = next((run for run in runs if run.run_id == verdict.last_good_run), None)
    if last_good and verdict.began_at:
        span = np.array([last_good.started_at, verdict.began_at], "datetime64[ms]")
        axes.axvspan(*span, color=RED, alpha=0.25, linewidth=0, label=f"began {_commits_of_step(verdict)}".strip())
    axes.set_ylabel(label(unit))
    axes.margins(y=0.15)
    use_dates(axes)
    add_legend(canvas)


def _mark(axes: Axes, at: int, words: str) -> None:
    place = float(date2num(to_datetime(at)))  # type: ignore[no-untyped-call]
    axes.axvline(place, color=GREY, linewidth=0.8, linestyle=":")
    axes.text(place, 0.02, label(words), transform=axes.get_xaxis_transform(), rotation=90, fontsize=7, ha="right")


def _changes(runs: Sequence[RunRow]) -> Iterator[tuple[int, str]]:
    for earlier, later in pairwise(runs):
        if later.git_commit and later.git_commit != earlier.git_commit:
            yield later.started_at, later.git_commit[:7]
        elif later.image != earlier.image:
            yield later.started_at, "new image"
