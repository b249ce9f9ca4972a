"""The verdicts on all that one configuration measured or lost, for `compare` and `ab` alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from gpulake.schemas.config.compare import Compare
from gpulake.schemas.records.verdict import DURATION, FAILED_RUNS, RESULTS, Figure, Verdict
from gpulake.tasks.advise.regressions.acceptance import Accepted, history_start, with_allowance
from gpulake.tasks.advise.regressions.configurations import is_judged
from gpulake.tasks.advise.regressions.judge import Judgement, Rules, worsening
from gpulake.tasks.advise.regressions.losses import judge_losses
from gpulake.tasks.advise.regressions.pairings import Pairing, succeeded

_ORDER = ("regression", "accepted", "improvement", "inconclusive", "no_change")
_PLAINLY_WORSE = 0.1
_SHORTEST_TIMED_SECONDS = 1  # Below this, a command's duration is mostly that of starting it.

JudgeFigure = Callable[[Figure, Rules, int], Judgement]
"""The number is the index of the first batch of the figure's history that may be in its baseline."""


def judge_figures(
    pairing: Pairing, judge: JudgeFigure, settings: Compare, chance: float, accepted: Sequence[Accepted]
) -> dict[Figure, Judgement]:
    """At least one."""
    losses = judge_losses(pairing, settings.history)
    judged = {}
    for figure in dict.fromkeys([*pairing.figures, *losses]):
        if not is_judged(figure, settings.ignore):
            continue
        rules = rules_for(figure, pairing.configuration.benchmark, settings, chance)
        start, unused = history_start(accepted, figure, pairing.reference.batches(figure, pairing.earlier), rules)
        judgement = losses.get(figure) or judge(figure, rules, start)
        judged[figure] = with_allowance(_at_the_gate(pairing, figure, judgement, rules), unused, rules.worse)
    if judged:
        return judged
    if not succeeded(pairing.candidate):
        return {FAILED_RUNS: Judgement("inconclusive", "None of its runs succeeded.")}
    return {RESULTS: Judgement("inconclusive", "Its runs have no figure to judge.", is_blocking=pairing.is_gate)}


def rules_for(figure: Figure, benchmark: str, settings: Compare, chance: float) -> Rules:
    worse = 1 if figure.better == "lower" else -1
    return Rules(worse, settings.threshold_of(benchmark, figure), chance, settings.history)


def verdict_rows(pairing: Pairing, judged: Mapping[Figure, Judgement], changes: Sequence[str]) -> Iterator[Verdict]:
    configuration, candidate = pairing.configuration, pairing.candidate
    for figure, judgement in judged.items():
        change_ratio, change_low, change_high = judgement.change
        with_figure = [run.run_id for run in candidate if run.run_id in configuration.values.get(figure, ())]
        yield Verdict(
            **figure._asdict(),
            benchmark=configuration.benchmark,
            params=configuration.params,
            hardware=configuration.hardware,
            against=pairing.against,
            verdict=judgement.verdict,
            confirmation=judgement.confirmation,
            baseline_value=judgement.baseline_value,
            candidate_value=judgement.candidate_value,
            change_ratio=change_ratio,
            change_low=change_low,
            change_high=change_high,
            baseline_runs=[run for batch in judgement.baseline for run in batch.run_ids],
            candidate_runs=with_figure or [run.run_id for run in candidate],
            candidate_at=candidate[0].started_at,
            reason=judgement.reason,
            changes=changes,
            candidate_failed=not succeeded(candidate),
            candidate_commit=candidate[-1].git_commit,
            candidate_branch=candidate[-1].git_branch,
            pull_request=candidate[-1].pull_request,
            is_blocking=judgement.is_blocking,
        )


def regressions_first(rows: Iterable[Verdict]) -> list[Verdict]:
    return sorted(rows, key=lambda row: (_ORDER.index(row.verdict), not row.is_blocking, row.benchmark, row.params))


def _at_the_gate(pairing: Pairing, figure: Figure, judgement: Judgement, rules: Rules) -> Judgement:
    """A main figure that looks plainly worse does not pass for want of evidence."""
    if not pairing.is_gate:
        return replace(judgement, is_blocking=False)
    if judgement.verdict != "inconclusive" or judgement.confirmation:
        return judgement
    is_timed = figure == DURATION and (judgement.candidate_value or 0) >= _SHORTEST_TIMED_SECONDS
    is_main = is_timed or (figure.origin == "tool" and figure.stat in ("value", "mean", "p50"))
    worse_by = worsening(judgement.baseline_value, judgement.candidate_value, rules.worse) or 0
    looks_worse = is_main and worse_by > max(_PLAINLY_WORSE, rules.least_effect)
    return replace(judgement, is_blocking=judgement.is_blocking or looks_worse)
