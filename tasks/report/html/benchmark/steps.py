"""The section on where a benchmark's time went: its steps over time, and its causes beside the baseline's."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas

from gpulake.base.text import scale_for
from gpulake.base.times import SECOND
from gpulake.schemas.records.training import Explanation
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.standing import LoggedRun, Standing
from gpulake.tasks.report.html.charts import BLUE, GREY, ORANGE, PALE, Chart, add_legend
from gpulake.tasks.report.html.elements import Section, Table
from gpulake.tasks.report.tables import tabulate
from gpulake.tasks.report.why import cause_columns, describe_explanation

_MOST_POINTS = 2000
_MOST_PAUSES = 200


def steps_section(standing: Standing, title: str) -> Section | None:
    explanation = standing.explanation
    if explanation is None:
        return None
    charts = [Chart(f"Where the time of a {explanation.per} went", partial(_draw_parts, explanation), "half")]
    if standing.logged_runs:
        charts.insert(0, Chart("Steps over time", partial(_draw_steps, standing.logged_runs), "half"))
    rows = tabulate(cause_columns(explanation), explanation.causes)
    return Section(
        title=title,
        anchor=f"why-{standing.benchmark}",
        clusters=standing.clusters,
        subtitle=f"{describe_explanation(explanation)} {explanation.to_learn_more}".strip(),
        parts=[charts, Table("Causes", rows, f"gpulake why {explanation.run_ids[-1]}", may_fold=False)],
    )


def _draw_parts(explanation: Explanation, canvas: Canvas) -> None:
    axes, places = canvas.subplots(), np.arange(len(explanation.parts))
    names, before, now = zip(*explanation.parts, strict=True)
    size, unit = scale_for(max(own or 0 for own in (*before, *now)), "seconds")
    if explanation.against:
        axes.barh(places - 0.19, np.array(before, float) / size, 0.36, color=PALE, label="baseline")
    axes.barh(places + 0.19 * bool(explanation.against), np.array(now) / size, 0.36, color=BLUE, label="this run")
    axes.set_yticks(places, ["not divided" if name == "unexplained" else name for name in names])
    axes.set(xlabel=unit, ylim=(max(len(places), 3) - 0.4, -0.6))
    axes.grid(axis="y", visible=False)
    add_legend(canvas)


def _draw_steps(runs: Sequence[LoggedRun], canvas: Canvas) -> None:
    """The run comes first, and then its baseline's latest. A step is drawn without the pause that it had."""
    axes = canvas.subplots()
    steady = [
        step.seconds
        for run in runs
        for step in run.steps
        if step.seconds and not step.is_startup and not step.pause_seconds
    ]
    size, unit = scale_for(max(steady, default=1), "seconds")
    for run, colour, name in reversed(list(zip(runs, (BLUE, GREY), ("this run", "baseline"), strict=False))):
        shown = np.array([not (step.is_startup or step.pause_seconds) for step in run.steps])
        times, seconds = _times_of(run)[shown], np.array([step.seconds for step in run.steps], float)[shown]
        every = len(times) // _MOST_POINTS + 1
        axes.plot(times[::every], seconds[::every] / size, ".", markersize=3, color=colour, label=name)

    times, steps = _times_of(runs[0]), runs[0].steps
    first = next((place for place, step in enumerate(steps) if not step.is_startup), 0)
    length = (runs[0].row.ended_at - runs[0].row.started_at) / SECOND
    axes.axvspan(
        0,
        times[first] - (steps[first].seconds or 0) * steps[first].step_count,
        color=PALE,
        alpha=0.5,
        linewidth=0,
        label="start-up, end",
    )
    axes.axvspan(times[-1], max(length, times[-1]), color=PALE, alpha=0.5, linewidth=0)
    paused = [(at, step.pause_seconds) for at, step in zip(times, steps, strict=True) if step.pause_seconds]
    for place, (at, pause) in enumerate(paused[:_MOST_PAUSES]):
        axes.axvspan(at - pause, at, color=ORANGE, alpha=0.4, linewidth=0, label=None if place else "pause")
    axes.set(xlabel="seconds since the start", ylabel=f"{unit} a step", xlim=(0, None), ylim=(0, None))
    add_legend(canvas)


def _times_of(run: LoggedRun) -> Floats:
    """Steps that have no time follow each other at once."""
    times = np.array([step.time for step in run.steps], float)
    if np.isnan(times).any():
        return np.cumsum([(step.seconds or 0) * step.step_count for step in run.steps])
    return np.asarray((times - run.row.started_at) / SECOND)
