"""The verdicts on all that one configuration measured or lost, for `compare` and `ab` alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from gpulake.base.text import counted
from gpulake.schemas.config.compare import Compare
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.declaring import shared_fields
from gpulake.schemas.records.verdict import DURATION, FAILED_RUNS, RESULTS, Figure, Verdict
from gpulake.schemas.units import is_of_pace
from gpulake.tasks.advise.regressions.acceptance import Accepted, history_start, with_allowance
from gpulake.tasks.advise.regressions.configurations import is_judged
from gpulake.tasks.advise.regressions.judge import Judgement, Rules, worsening
from gpulake.tasks.advise.regressions.pairings import Pairing, succeeded
from gpulake.tasks.advise.regressions.statistics import chance_of_failing_so_often

_ORDER = ("regression", "accepted", "improvement", "inconclusive", "no_change")
_PLAINLY_WORSE = 0.1
_SHORTEST_TIMED_SECONDS = 1  # Below this, a command's duration is mostly that of starting it.

JudgeFigure = Callable[[Figure, Rules, int], Judgement]
"""The number is the index of the first batch of the figure's history that may be in its baseline."""

_FAILURES_BY_CHANCE = 0.1
_ESTABLISHED_BATCHES = 3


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
        return {figure: own for figure, own in judged.items() if not _is_last_of_a_series(figure, judged)}
    if not succeeded(pairing.candidate):
        return {FAILED_RUNS: Judgement("inconclusive", "None of its runs succeeded.")}
    return {RESULTS: Judgement("inconclusive", "Its runs have no figure to judge.", is_blocking=pairing.is_gate)}


def _is_last_of_a_series(figure: Figure, judged: Mapping[Figure, Judgement]) -> bool:
    """Of a time or a rate. It is judged only until the baseline has series too."""
    whole = judged.get(figure._replace(stat="mean"))
    return figure.stat == "value" and is_of_pace(figure.unit) and whole is not None and whole.change[0] is not None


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
            **shared_fields(Verdict, configuration),
            **shared_fields(Verdict, judgement),
            against=pairing.against,
            change_ratio=change_ratio,
            change_low=change_low,
            change_high=change_high,
            baseline_runs=[run for batch in judgement.baseline for run in batch.run_ids],
            candidate_runs=with_figure or [run.run_id for run in candidate],
            candidate_at=candidate[0].started_at,
            changes=changes,
            candidate_failed=not succeeded(candidate),
            candidate_commit=candidate[-1].git_commit,
            candidate_branch=candidate[-1].git_branch,
            pull_request=candidate[-1].pull_request,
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


def judge_losses(pairing: Pairing, most_batches: int) -> dict[Figure, Judgement]:
    batch_ids = set(list(dict.fromkeys(run.batch_id for run in pairing.earlier))[-most_batches:])
    recent = [run for run in pairing.earlier if run.batch_id in batch_ids]
    losses = dict(_lost_figures(pairing, succeeded(recent)))
    unread = [pairing.configuration.unread.get(run.run_id) for run in succeeded(pairing.candidate)]
    if unread and all(unread) and not any(figure.origin == "tool" for figure in losses):
        losses[RESULTS] = Judgement("inconclusive", str(unread[-1]), is_blocking=True)
    if _failed(pairing.candidate):
        losses[FAILED_RUNS] = _judge_failures(_finished(recent), _finished(pairing.candidate))
    return losses


def fails_clearly_more(baseline: Sequence[RunRow], candidate: Sequence[RunRow]) -> bool:
    counts = (len(runs) for side in (baseline, candidate) for runs in (_failed(side), _finished(side)))
    return chance_of_failing_so_often(*counts) < _FAILURES_BY_CHANCE


def _judge_failures(baseline: Sequence[RunRow], candidate: Sequence[RunRow]) -> Judgement:
    failed, failed_before = _failed(candidate), _failed(baseline)
    share = len(failed) / len(candidate)
    last_reason = failed[-1].reason or ""
    count = f"{len(failed)} of its {counted(len(candidate), 'run')} failed"
    if len(failed) == len(candidate):
        count = "None of its runs succeeded"
    if not baseline:
        return Judgement("inconclusive", f"{count}. {last_reason}".strip(), candidate_value=share, is_blocking=True)
    if len(failed) < len(candidate):
        count += f", and {len(failed_before) or 'none'} of the baseline's {len(baseline)}"
    reason = f"{count}. {last_reason}".strip()
    is_worse = not failed_before or fails_clearly_more(baseline, candidate)
    return Judgement(
        "regression" if is_worse else "inconclusive", reason, (), len(failed_before) / len(baseline), share
    )


def _lost_figures(pairing: Pairing, baseline: Sequence[RunRow]) -> Iterator[tuple[Figure, Judgement]]:
    """The tool's figure is the benchmark's purpose. Telemetry comes and goes with the machine, and with the phases."""
    candidate = succeeded(pairing.candidate)
    for figure, earlier_values in pairing.reference.values.items():
        values = pairing.configuration.values.get(figure, {})
        lacking = [run for run in candidate if run.run_id not in values]
        if not lacking or not _is_established(pairing, figure, baseline):
            continue
        batches = pairing.reference.batches(figure, baseline)
        before = median(earlier_values[run] for batch in batches for run in batch.run_ids)
        count = "is gone" if len(lacking) == len(candidate) else f"is gone from {len(lacking)} of {len(candidate)} runs"
        if figure.origin == "tool":
            cause = pairing.configuration.unread.get(lacking[-1].run_id) or ""
            yield figure, Judgement("regression", f"The figure {count}. {cause}".strip(), batches, before)
        elif len(lacking) == len(candidate):
            is_degraded = all(run.quality == "degraded" for run in lacking)
            why = f"It was not measured. See `gpulake show {lacking[-1].run_id}`."
            yield figure, Judgement("inconclusive", why, batches, before, is_blocking=is_degraded)


def _is_established(pairing: Pairing, figure: Figure, baseline: Sequence[RunRow]) -> bool:
    """Whether every run had it from its first appearance to its last, and that was lately or for some time."""
    places = [place for place, run in enumerate(baseline) if run.run_id in pairing.reference.values[figure]]
    if not places or places[-1] - places[0] >= len(places):
        return False
    if pairing.against:  # A chosen baseline is one piece of code, and has no history in which a figure could appear.
        return len(places) == len(baseline)
    return places[-1] == len(baseline) - 1 or len(pairing.reference.batches(figure, baseline)) >= _ESTABLISHED_BATCHES


def _failed(runs: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in runs if run.status in ("failed", "timed_out")]


def _finished(runs: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in runs if not run.was_stopped]
