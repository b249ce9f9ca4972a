"""Judging two revisions that ran in turns. Each round is a pair, so whatever drifts meanwhile touches both alike."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.text import counted
from gpulake.schemas.config.compare import Acceptance, Compare
from gpulake.schemas.records.commits import RunDetails, RunRow
from gpulake.schemas.records.run import stored_params
from gpulake.schemas.records.verdict import FAILED_RUNS, RESULTS, Figure, Verdict
from gpulake.schemas.templates import Parameters
from gpulake.tasks.advise.regressions.acceptance import in_force, with_allowance
from gpulake.tasks.advise.regressions.changes import differing_facts
from gpulake.tasks.advise.regressions.configurations import Configuration
from gpulake.tasks.advise.regressions.figures import fails_clearly_more, judge_figures, regressions_first, verdict_rows
from gpulake.tasks.advise.regressions.judge import Batch, Judgement, Rules, judge_shift, typical, without_ratios
from gpulake.tasks.advise.regressions.pairings import Pairing
from gpulake.tasks.advise.regressions.statistics import FALSE_ALARMS, LEAST_NOISE, student_quantile

FIRST_LOOK = 4
_LEAST_PAIRS = 3


@dataclass(frozen=True)
class Round:
    """One run of each configuration, on each side."""

    base: Sequence[RunDetails]
    head: Sequence[RunDetails]


@dataclass(frozen=True)
class Contest:
    """What is fixed before the first round."""

    base: str
    """The revision, as it was named."""
    most_rounds: int
    settings: Compare
    accepted: Sequence[Acceptance] = ()
    unpaired: frozenset[str] = frozenset()
    """Parameters that do not tell configurations apart: the sides give them one value each, or one side lacks them."""
    redefined: Sequence[str] = ()
    """How the benchmark's definition differs between the sides."""


@dataclass(frozen=True)
class Look:
    rows: Sequence[Verdict]
    is_settled: bool


def looks(most_rounds: int) -> list[int]:
    """The rounds after which the runs are judged. Each look has its share of the chance of a false alarm."""
    doubling = (FIRST_LOOK * 2**times for times in range(most_rounds.bit_length()))
    return [*(rounds for rounds in doubling if rounds < most_rounds), most_rounds]


def judge_rounds(rounds: Sequence[Round], contest: Contest) -> Look:
    round_of = {run.row.run_id: index for index, turn in enumerate(rounds) for run in (*turn.base, *turn.head)}
    bases = _by_params([run for turn in rounds for run in turn.base], contest)
    heads = _by_params([run for turn in rounds for run in turn.head], contest)
    by_setting = {setting_of(base.runs[0].parameters, contest.unpaired): base for base in bases}
    pairings = [
        _pairing(head, by_setting.get(setting_of(head.runs[0].parameters, contest.unpaired)), contest) for head in heads
    ]
    chance = FALSE_ALARMS / len(looks(contest.most_rounds)) / max(sum(len(own.figures) for own in pairings), 1)

    rows = list(_lost_points(bases, pairings, contest))
    is_worse, is_clear = any(row.verdict == "regression" for row in rows), True
    for pairing in pairings:
        accepted = in_force(contest.accepted, pairing, {})
        judged = judge_figures(pairing, partial(_judge, pairing, round_of), contest.settings, chance, accepted)
        facts = differing_facts(pairing.earlier[-1], pairing.candidate[-1]) if pairing.earlier else ()
        rows += verdict_rows(pairing, judged, [*facts, *contest.redefined])
        fails_more = fails_clearly_more(pairing.earlier, pairing.candidate)
        for figure, judgement in judged.items():
            is_worse |= judgement.verdict == "regression" and (figure != FAILED_RUNS or fails_more)
            is_clear &= _is_clear(
                figure, judgement, contest.settings.threshold_of(pairing.configuration.benchmark, figure)
            )
    return Look(regressions_first(rows), is_worse or is_clear)


def setting_of(parameters: Parameters, unpaired: frozenset[str]) -> str:
    return stored_params({name: value for name, value in parameters.items() if name not in unpaired})


def _by_params(runs: Sequence[RunDetails], contest: Contest) -> list[Configuration]:
    return [
        Configuration.of(own, contest.settings.ignore) for own in grouped(runs, lambda run: run.row.params).values()
    ]


def _pairing(head: Configuration, base: Configuration | None, contest: Contest) -> Pairing:
    earlier = base.runs if base else ()
    return Pairing(head, head.runs, base or head, earlier, (), None, contest.base, is_gate=True)


def _lost_points(bases: Sequence[Configuration], pairings: Sequence[Pairing], contest: Contest) -> Iterator[Verdict]:
    """The points of the tool's own sweep that the head did not report. The base runs no other setting alone."""
    for base in bases:
        if pairings and base.values and not any(pairing.reference is base for pairing in pairings):
            pairing = _pairing(replace(pairings[0].configuration, params=base.params), base, contest)
            unused = [own.entry for own in in_force(contest.accepted, pairing, {}) if RESULTS.matches(own.entry.figure)]
            lost = Judgement("regression", "The base reports this setting, and the head does not.")
            yield from verdict_rows(pairing, {RESULTS: with_allowance(lost, unused, -1)}, contest.redefined)


def _judge(pairing: Pairing, round_of: Mapping[str, int], figure: Figure, rules: Rules, _: int) -> Judgement:
    """A paired t interval, on logarithms."""

    def by_round(side: Configuration, runs: Sequence[RunRow]) -> dict[int, Batch]:
        rounds = grouped(runs, lambda run: round_of[run.run_id])
        return {index: batch for index, own in rounds.items() for batch in side.batches(figure, own)}

    bases, heads = by_round(pairing.reference, pairing.earlier), by_round(pairing.configuration, pairing.candidate)
    if not bases:
        why = "The base has no such figure with these parameters."
        return Judgement("inconclusive", why, candidate_value=typical(list(heads.values())))
    base, head = ([side[index] for index in bases if index in heads] for side in (bases, heads))
    if len(base) < _LEAST_PAIRS:
        why = f"It has {counted(len(base), 'pair')} of runs; {_LEAST_PAIRS} are needed."
        return Judgement("inconclusive", why, base, typical(list(bases.values())), typical(list(heads.values())))
    values = np.array([[typical([batch]) for batch in side] for side in (base, head)])
    if (values <= 0).any():
        return without_ratios(base, head, rules, _LEAST_PAIRS)
    base_logs, head_logs = np.log(values)
    spread = max(float(np.std(head_logs - base_logs, ddof=1)), LEAST_NOISE)
    margin = student_quantile(len(base) - 1, 1 - rules.chance) * spread / math.sqrt(len(base))
    judged = judge_shift(base, float(base_logs.mean()), float(head_logs.mean()), margin, spread / math.sqrt(2), rules)
    return replace(judged, reason=f"{judged.reason} They ran in turns, {len(base)} times each.")


def _is_clear(figure: Figure, judgement: Judgement, threshold: float) -> bool:
    """Whether more rounds could not show a regression."""
    _, low, high = judgement.change
    if figure == FAILED_RUNS:
        return False
    if judgement.verdict == "accepted":
        return True
    if low is None or high is None:
        return judgement.baseline_value is None or len(judgement.baseline) >= _LEAST_PAIRS
    return (high if figure.better == "lower" else -low) < threshold
