"""Every row of `verdicts`, from the lake."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpulake.base.errors import UsageError
from gpulake.schemas.config.settings import Config
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Figure, Verdict
from gpulake.tasks.advise.regressions.acceptance import in_force
from gpulake.tasks.advise.regressions.changes import Changes
from gpulake.tasks.advise.regressions.configurations import Configuration
from gpulake.tasks.advise.regressions.figures import judge_figures, regressions_first, rules_for, verdict_rows
from gpulake.tasks.advise.regressions.judge import Judgement, Rules, against_chosen, against_history
from gpulake.tasks.advise.regressions.onset import Onset, onset_of
from gpulake.tasks.advise.regressions.pairings import Comparison, Pairing, pair, regular_runs, succeeded
from gpulake.tasks.advise.regressions.renames import History, read_history
from gpulake.tasks.advise.regressions.statistics import FALSE_ALARMS
from gpulake.tasks.advise.why import with_causes
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot


@task
def judge_benchmarks(snapshot: Snapshot, config: Config, asked: Comparison) -> list[Verdict]:
    snapshot.check_benchmarks(asked.benchmarks)
    histories = [read_history(snapshot, config, name, asked.as_of) for name in asked.benchmarks or snapshot.benchmarks]
    if not asked.benchmarks:
        renamed = {former for own in histories for former in (*config.former_names(own.benchmark), own.look_alike)}
        histories = [history for history in histories if history.benchmark not in renamed]
    _check_sides(histories, asked)
    rows = [row for history in histories for row in judge_benchmark(snapshot, history, config, asked)]
    if asked.across and not rows:
        raise UsageError(f'No benchmark\'s latest batch has two values of "{asked.across}". Sweep it in a `matrix`.')
    return regressions_first(rows)


def judge_benchmark(snapshot: Snapshot, history: History, config: Config, asked: Comparison) -> Iterator[Verdict]:
    pairings = list(pair(history.configurations, asked, config.compare.branch))
    chance = FALSE_ALARMS / max(sum(len(pairing.figures) for pairing in pairings), 1)
    entries = [] if asked.across else config.acceptances(history.benchmark)
    changes = Changes(snapshot)
    for pairing in pairings:
        accepted = in_force(entries, pairing, asked.commits_with)
        judged = judge_figures(pairing, partial(_judge, pairing), config.compare, chance, accepted)
        onsets = {
            figure: onset_of(pairing, figure, own, rules_for(figure, history.benchmark, config.compare, chance))
            for figure, own in judged.items()
        }
        moved = [own for verdict in ("regression", "improvement") for own in judged.values() if own.verdict == verdict]
        leading = max(onsets, key=lambda figure: (bool(onsets[figure]), abs(judged[figure].change[0] or 0)))
        sides = onsets[leading] or (_runs_before(history, pairing, (moved or [*judged.values()])[0]), pairing.candidate)
        differences = changes.between(*sides, with_telemetry=bool(moved))
        rows = [
            _dated(replace(row, look_alike=history.look_alike), onsets[row.figure])
            for row in verdict_rows(pairing, judged, differences)
        ]
        yield from with_causes(snapshot, rows, [*pairing.earlier, *pairing.candidate])


def _dated(row: Verdict, onset: Onset | None) -> Verdict:
    if not onset:
        return row
    good, bad = onset.good[-1], onset.first_bad[0]
    return replace(
        row,
        began_at=bad.started_at,
        last_good_run=good.run_id,
        first_bad_run=bad.run_id,
        last_good_commit=good.git_commit,
        first_bad_commit=bad.git_commit,
    )


def _check_sides(histories: Sequence[History], asked: Comparison) -> None:
    runs = {history.benchmark: regular_runs(history.configurations) for history in histories}
    for name in filter(None, (asked.baseline, asked.candidate)):
        if not any(asked.named(own, name) for own in runs.values()):
            commit = f" git gives the commit {asked.revisions[name][:10]} for it." if name in asked.revisions else ""
            raise UsageError(
                f'No run has "{name}" as its id, commit, branch or tag.{commit} `gpulake runs` lists them.'
            )
    absent = [name for name, own in runs.items() if own and not asked.of_checkout(name, own)]
    if absent and not asked.candidate and (asked.benchmarks or len(absent) == sum(map(bool, runs.values()))):
        if head := asked.checkout_of(absent[0]).commit:
            raise UsageError(
                f"No run of {absent[0]} is of the commit {head[:10]}, which is checked out. "
                "Run it first, or name other runs to judge, as in --candidate main."
            )
        if asked.benchmarks or asked.checkout.pull_request:
            raise UsageError(f"Every run of {absent[0]} is of another pull request. Name one with --candidate.")


def _judge(pairing: Pairing, figure: Figure, rules: Rules, start: int) -> Judgement:
    configuration = pairing.configuration
    earlier = pairing.reference.batches(figure, pairing.earlier)
    candidate = configuration.batches(figure, pairing.candidate)
    if not earlier:
        lacking = f"earlier run on the branch {pairing.branch}" if pairing.branch else "earlier run"
        why = f"No {'run of the baseline' if pairing.against else lacking} has this figure, parameters and hardware."
        why += " A profiled run is judged against profiled ones." if pairing.candidate[-1].is_profiled else ""
        return Judgement("inconclusive", why, candidate_value=candidate[-1].values[-1], is_blocking=pairing.has_escaped)
    if pairing.against:
        return against_chosen(earlier, candidate, pairing.reference.batches(figure, pairing.usual), rules)
    reruns = configuration.batches(figure, _reruns(configuration, pairing.candidate[-1]))
    return against_history(earlier, candidate, rules, start, reruns)


def _reruns(configuration: Configuration, last: RunRow) -> Iterator[RunRow]:
    """The confirming runs of the same code that follow it, before any other regular one."""
    for run in configuration.runs[configuration.runs.index(last) + 1 :]:
        if run.pull_request != last.pull_request:
            continue
        if run.is_regular and run.git_branch == last.git_branch:
            return
        if not run.is_regular and (run.git_commit == last.git_commit or not last.git_commit):
            yield run


def _runs_before(history: History, pairing: Pairing, leading: Judgement) -> Sequence[RunRow]:
    """The baseline's, or else what the benchmark ran before."""
    earlier = succeeded(pairing.earlier)
    baseline_ids = {run for batch in leading.baseline for run in batch.run_ids}
    if before := [run for run in earlier if run.run_id in baseline_ids] or earlier:
        return before
    first = pairing.candidate[0]
    older = [run for run in regular_runs(history.configurations) if run.started_at < first.started_at]
    return [run for run in older if run.batch_id != first.batch_id and not run.pull_request][-1:]
