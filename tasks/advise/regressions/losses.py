"""What a candidate has lost, which no figure's value shows: runs that fail, and figures that are gone."""

from collections.abc import Iterator, Sequence
from statistics import median

from gpulake.base.text import counted
from gpulake.schemas.records.commits import RunRow
from gpulake.schemas.records.verdict import FAILED_RUNS, RESULTS, Figure
from gpulake.tasks.advise.regressions.judge import Judgement
from gpulake.tasks.advise.regressions.pairings import Pairing, succeeded
from gpulake.tasks.advise.regressions.statistics import chance_of_failing_so_often

_FAILURES_BY_CHANCE = 0.1
_ESTABLISHED_BATCHES = 3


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
    """A run that was cancelled, or whose gpulake died, says nothing of the code."""
    return [run for run in runs if run.status not in ("cancelled", "crashed")]
