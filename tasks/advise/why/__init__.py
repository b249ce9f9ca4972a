"""Why some runs took longer than others."""

from collections.abc import Sequence
from dataclasses import replace

from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.training import Explanation
from gpulake.schemas.records.verdict import Verdict
from gpulake.schemas.units import is_of_pace
from gpulake.tasks.advise.why.causes import explain
from gpulake.tasks.advise.why.sides import read_side
from gpulake.tasks.lake.query import Snapshot


def explain_runs(snapshot: Snapshot, runs: Sequence[RunRow], baseline: Sequence[RunRow]) -> Explanation | None:
    """Each is oldest first. None if they have no time to compare."""
    now = read_side(snapshot, runs)
    explanation = explain(now, read_side(snapshot, baseline, now.trace) if baseline else None)
    return explanation and replace(explanation, run_ids=_ids(runs), against=_ids(baseline))


def with_causes(snapshot: Snapshot, rows: Sequence[Verdict], runs: Sequence[RunRow]) -> list[Verdict]:
    """A regression of a time or a rate gets the leading cause. `runs` has those that the rows name."""
    by_id = {run.run_id: run for run in runs if run.status == "succeeded"}
    causes = {}
    for row in filter(_is_slowdown, rows):
        now, before = (
            [by_id[name] for name in names if name in by_id] for names in (row.candidate_runs, row.baseline_runs)
        )
        if row.candidate_runs[0] not in causes and now and before:
            explanation = explain_runs(snapshot, now, before)
            causes[row.candidate_runs[0]] = explanation.leading if explanation else None
    return [
        replace(row, cause=cause.cause, cause_seconds=cause.seconds, cause_evidence=cause.evidence)
        if _is_slowdown(row) and (cause := causes.get(row.candidate_runs[0]))
        else row
        for row in rows
    ]


def _is_slowdown(row: Verdict) -> bool:
    return row.verdict == "regression" and row.change_ratio is not None and is_of_pace(row.unit)


def _ids(runs: Sequence[RunRow]) -> list[str]:
    return [run.run_id for run in runs]
