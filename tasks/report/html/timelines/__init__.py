"""The section of timelines: a run's requests and telemetry on one time axis."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from gpulake.base.times import format_time
from gpulake.schemas.records.run import Run
from gpulake.schemas.tables import RUNS
from gpulake.schemas.templates import describe_some
from gpulake.tasks.advise.standing import read_failure
from gpulake.tasks.lake.query import Snapshot
from gpulake.tasks.report.html.benchmark import BenchmarkReport, describe_failure
from gpulake.tasks.report.html.charts import Chart
from gpulake.tasks.report.html.elements import Log, Note, Section
from gpulake.tasks.report.html.timelines.drawing import colours_of, draw_timeline, height_of
from gpulake.tasks.report.html.timelines.lines import read_timeline

_MOST_BENCHMARKS = 6


def timelines_section(snapshot: Snapshot, reports: Sequence[BenchmarkReport], asked: Sequence[str]) -> Section | None:
    """Those asked for, and then the most telling run of each benchmark; of a sole benchmark, a few."""
    asked_units = list(dict.fromkeys(map(snapshot.find_run, asked)))
    reasons = dict.fromkeys(asked_units, "")
    for report in reports[:_MOST_BENCHMARKS]:
        telling = list(_telling_runs(report))
        for run_id, reason in telling if len(reports) == 1 else telling[:1]:
            reasons.setdefault(snapshot.find_run(run_id), reason)

    notes: list[Note | Log] = []
    timelines = {}
    for unit in reasons:
        timeline = read_timeline(snapshot, unit)
        if timeline and (timeline.panels or timeline.requests):
            timelines[unit] = timeline
        elif not timeline or unit in asked_units:
            notes.append(Note(f"Run {unit.rpartition('/')[2]} has no samples to draw."))
    asked_rows = [row for unit in asked_units for row in snapshot.inventory.records(RUNS, unit)]
    notes += [
        describe_failure(read_failure(snapshot, [row]), row.benchmark)
        for row in asked_rows
        if row.status != "succeeded"
    ]
    if not timelines and not notes:
        return None
    if len(reports) > _MOST_BENCHMARKS:
        notes.append(
            Note(f"{_MOST_BENCHMARKS} of {len(reports)} benchmarks are drawn. `gpulake report NAME` draws any.")
        )

    colours = colours_of(timelines.values())
    varying = {report.name: report.varying for report in reports}
    charts = [
        Chart(
            _caption(timeline.run, varying, reasons[unit]),
            partial(draw_timeline, timeline, colours),
            width="whole",
            height_inches=height_of(timeline),
            cluster=timeline.run.cluster,
        )
        for unit, timeline in timelines.items()
    ]
    return Section(
        title="Timelines",
        anchor="timelines",
        clusters={timeline.run.cluster for timeline in timelines.values()} | {row.cluster for row in asked_rows},
        subtitle="The time before and after the measured phase is shaded, and squeezed where it is long.",
        parts=[*notes, charts],
    )


def _telling_runs(report: BenchmarkReport) -> Iterator[tuple[str, str]]:
    """Each run's id, with why it was chosen. The most telling first."""
    regressions = [row for row in report.standing.verdicts if row.verdict == "regression"]
    if regressions:
        yield regressions[0].candidate_runs[-1], "regressed"
    if report.batch:
        first, *others = report.batch.settings
        is_best = report.batch.is_sweep and first is report.batch.winner
        succeeded = [run.row.run_id for run in first.point.runs if run.row.status == "succeeded"]
        yield (succeeded or first.standing.run_ids)[-1], "the best setting" if is_best else ""
        missing = [setting for setting in others if not setting.standing.meets_slo and not setting.has_failed]
        if missing and report.batch.objectives:
            yield missing[0].standing.run_ids[-1], "the best that misses the target"
    if report.standing.failures:
        yield report.standing.failures[0].runs[0].run_id, ""


def _caption(run: Run, varying: Mapping[str, Sequence[str]], reason: str) -> str:
    setting = describe_some(run.params, varying.get(run.benchmark, list(run.params)))
    name = f"{run.benchmark} {setting}".strip()
    trouble = "" if run.status == "succeeded" else run.status.replace("_", " ")
    facts = [f"run {run.run_id}", reason, trouble, f"from {format_time(run.started_at)} UTC"]
    return f"{name}: {', '.join(filter(None, facts))}"
