"""`gpulake why`: a run against another, or against its baseline."""

from collections.abc import Sequence
from dataclasses import replace

from gpulake.base.errors import UsageError
from gpulake.base.times import now
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.training import Explanation
from gpulake.schemas.tables import RUNS
from gpulake.tasks.advise.regressions.changes import Changes
from gpulake.tasks.advise.regressions.figures import regressions_first
from gpulake.tasks.advise.regressions.pairings import Comparison
from gpulake.tasks.advise.regressions.renames import read_history
from gpulake.tasks.advise.regressions.verdicts import judge_benchmark
from gpulake.tasks.advise.why import explain_runs
from gpulake.tasks.lake.query import Snapshot


def explain_run(config: Config, name: str, against: str | None) -> Explanation:
    snapshot = Snapshot(config)
    run = _row_of(snapshot, name)
    baseline = [_row_of(snapshot, against)] if against else _baseline_of(snapshot, config, run)
    if run in baseline:
        raise UsageError(f"Both are the run {run.run_id}. Name another with --against.")
    explanation = explain_runs(snapshot, [run], baseline)
    if explanation is None and baseline and not against:
        explanation = explain_runs(snapshot, [run], [])
    if explanation is None:
        whose = "The two runs have no time in common" if against else f"Run {run.run_id} has no time to divide"
        raise UsageError(f"{whose}: no duration, no timed steps and no trace. Make such runs with `gpulake run`.")
    changes = Changes(snapshot).between(baseline, [run], with_telemetry=True)
    if not (changes and explanation.against):
        return explanation
    first, *others = explanation.causes
    return replace(
        explanation, causes=[replace(first, evidence=f"{first.evidence} Also changed: {'; '.join(changes)}."), *others]
    )


def _row_of(snapshot: Snapshot, name: str) -> RunRow:
    return snapshot.inventory.records(RUNS, snapshot.find_run(name))[0]


def _baseline_of(snapshot: Snapshot, config: Config, run: RunRow) -> Sequence[RunRow]:
    """The one that `compare` has for it."""
    history = read_history(snapshot, config, run.benchmark, now())
    runs = {own.run_id: own for configuration in history.configurations for own in configuration.regular}
    if run.run_id not in runs:
        return []
    rows = judge_benchmark(snapshot, history, config, Comparison(now(), [run.benchmark], candidate=run.run_id))
    own = (row for row in regressions_first(rows) if run.run_id in row.candidate_runs and row.baseline_runs)
    return next(([runs[name] for name in row.baseline_runs if name in runs] for row in own), [])
