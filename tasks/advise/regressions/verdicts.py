"""Every row of `verdicts`, from the lake."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpulake.base.errors import UsageError
from gpulake.base.times import DAY, from_datetime
from gpulake.schemas.config.settings import Compare
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import Figure, Verdict
from gpulake.tasks.advise.regressions.changes import what_changed
from gpulake.tasks.advise.regressions.configurations import Configuration, is_named_by, read_benchmark
from gpulake.tasks.advise.regressions.judge import Judgement, Rules, against_chosen, against_history
from gpulake.tasks.advise.regressions.statistics import FALSE_ALARMS
from gpulake.tasks.engine import task
from gpulake.tasks.lake.query import Snapshot

_STILL_RUN = 7 * DAY  # A configuration that is this far behind its benchmark's latest run has been dropped.
_ORDER = ("regression", "improvement", "inconclusive", "no_change")
_DURATION = Figure("telemetry", "", "duration_seconds", "value", "seconds", "lower")


@dataclass(frozen=True)
class Comparison:
    """Which runs to judge, and against which."""

    as_of: int
    benchmarks: Sequence[str] = ()
    last: int | None = None
    baseline: str | None = None
    candidate: str | None = None
    since: int = 0
    """Configurations that have not run since then are left out."""


@dataclass(frozen=True)
class _Pairing:
    configuration: Configuration
    candidate: Sequence[RunRow]
    earlier: Sequence[RunRow]
    """The chosen baseline's runs, or else the history."""

    @property
    def figures(self) -> list[Figure]:
        return [figure for figure in self.configuration.values if self.configuration.batches(figure, self.candidate)]


@task
def judge_benchmarks(snapshot: Snapshot, settings: Compare, asked: Comparison) -> list[Verdict]:
    """Regressions first."""
    snapshot.check_benchmarks(asked.benchmarks)
    names = asked.benchmarks or snapshot.benchmarks
    histories = [read_benchmark(snapshot, name, asked.as_of, settings.ignore) for name in names]
    runs = [run for history in histories for configuration in history for run in configuration.regular]
    for name in filter(None, (asked.baseline, asked.candidate)):
        if not any(is_named_by(run, name) for run in runs):
            raise UsageError(f'No run has "{name}" as its id, commit or tag. `gpulake runs --format json` lists them.')
    rows = [row for history in histories for row in judge_benchmark(snapshot, history, settings, asked)]
    return sorted(rows, key=lambda row: (_ORDER.index(row.verdict), row.benchmark, row.params))


def judge_benchmark(
    snapshot: Snapshot, history: Sequence[Configuration], settings: Compare, asked: Comparison
) -> Iterator[Verdict]:
    pairings = list(_pair(history, asked))
    chance = FALSE_ALARMS / max(sum(len(pairing.figures) for pairing in pairings), 1)
    for pairing in pairings:
        judged = {figure: _judge(pairing, figure, settings, asked, chance) for figure in pairing.figures}
        if not judged:
            why = "Its runs have no trusted figure." if _succeeded(pairing.candidate) else "None of its runs succeeded."
            judged[_DURATION] = Judgement("inconclusive", why)
        changes = _changes(snapshot, history, pairing, list(judged.values()))
        for figure, judgement in judged.items():
            yield _verdict(pairing, figure, judgement, asked.baseline, changes)


def _verdict(
    pairing: _Pairing, figure: Figure, judgement: Judgement, against: str | None, changes: Sequence[str]
) -> Verdict:
    configuration = pairing.configuration
    with_figure = [run for batch in configuration.batches(figure, pairing.candidate) for run in batch.run_ids]
    change_ratio, change_low, change_high = judgement.change
    return Verdict(
        **figure._asdict(),
        benchmark=configuration.benchmark,
        params=configuration.params,
        hardware=configuration.hardware,
        against=against,
        verdict=judgement.verdict,
        confirmation=judgement.confirmation,
        baseline_value=judgement.baseline_value,
        candidate_value=judgement.candidate_value,
        change_ratio=change_ratio,
        change_low=change_low,
        change_high=change_high,
        baseline_runs=[run for batch in judgement.baseline for run in batch.run_ids],
        candidate_runs=with_figure or [run.run_id for run in pairing.candidate],
        candidate_at=pairing.candidate[0].started_at,
        reason=judgement.reason,
        changes=changes,
    )


def _pair(history: Sequence[Configuration], asked: Comparison) -> Iterator[_Pairing]:
    newest = max((run.started_at for configuration in history for run in configuration.regular), default=0)
    for configuration in history:
        runs = configuration.regular
        candidate = _candidate(runs, asked, not_before=max(newest - _STILL_RUN, asked.since))
        if not candidate:
            continue
        if asked.baseline:
            candidate_ids = {run.run_id for run in candidate}
            earlier = [run for run in runs if is_named_by(run, asked.baseline) and run.run_id not in candidate_ids]
        else:
            earlier = _before_batch_of(candidate[0], runs)
        yield _Pairing(configuration, candidate, _succeeded(earlier))


def _candidate(runs: Sequence[RunRow], asked: Comparison, not_before: int) -> Sequence[RunRow]:
    if asked.candidate:
        return [run for run in runs if is_named_by(run, asked.candidate)]
    if not runs or runs[-1].started_at < not_before:
        return []
    if asked.last:
        return _succeeded(runs)[-asked.last :] or runs[-1:]
    return [run for run in runs if run.batch_id == runs[-1].batch_id]


def _before_batch_of(first: RunRow, runs: Iterable[RunRow]) -> list[RunRow]:
    """The candidate's own batch is no history."""
    return [run for run in runs if run.started_at < first.started_at and run.batch_id != first.batch_id]


def _judge(pairing: _Pairing, figure: Figure, settings: Compare, asked: Comparison, chance: float) -> Judgement:
    configuration = pairing.configuration
    rules = Rules(1 if figure.better == "lower" else -1, settings.least_effect, chance, settings.history)
    earlier = configuration.batches(figure, pairing.earlier)
    candidate = configuration.batches(figure, pairing.candidate)
    if not earlier:
        lacking = "run of the baseline" if asked.baseline else "earlier run"
        why = f"No {lacking} has this figure, parameters and hardware."
        return Judgement("inconclusive", why, candidate_value=candidate[-1].values[-1])
    if asked.baseline:
        own_batches = {run.batch_id for run in pairing.candidate}
        others = [run for run in configuration.regular if run.batch_id not in own_batches]
        return against_chosen(earlier, candidate, configuration.batches(figure, others), rules)
    accepted = settings.accept.get(configuration.benchmark)
    reruns = configuration.batches(figure, _reruns(configuration, pairing.candidate[-1]))
    return against_history(earlier, candidate, rules, from_datetime(accepted) if accepted else 0, reruns)


def _reruns(configuration: Configuration, last: RunRow) -> Iterator[RunRow]:
    """The confirming runs that follow it, before any other regular one."""
    for run in configuration.runs[configuration.runs.index(last) + 1 :]:
        if run.is_baseline:
            return
        if run.purpose == "confirmation":
            yield run


def _changes(
    snapshot: Snapshot, history: Sequence[Configuration], pairing: _Pairing, judgements: Sequence[Judgement]
) -> list[str]:
    regressions = [judgement for judgement in judgements if judgement.verdict == "regression"]
    moved = regressions or [judgement for judgement in judgements if judgement.verdict == "improvement"]
    leading = (moved or judgements)[0]
    baseline_ids = {run for batch in leading.baseline for run in batch.run_ids}
    before = [run for run in pairing.earlier if run.run_id in baseline_ids] or pairing.earlier
    if not before:  # Then say how it differs from what the benchmark ran before.
        every_run = [run for configuration in history for run in configuration.regular]
        before = sorted(_before_batch_of(pairing.candidate[0], every_run), key=lambda run: run.started_at)
        before = before[-1:]
    return what_changed(snapshot, before, pairing.candidate, with_telemetry=bool(moved))


def _succeeded(runs: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in runs if run.status == "succeeded"]
