"""The verdict on one figure of one configuration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance

import numpy as np

from gpulake.base.quantities import counted
from gpulake.schemas.records.recommendation import Confirmation, VerdictName
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.regressions.statistics import LEAST_NIGHTS, Noise, best_level, levels, without_outliers

_TOO_NOISY = 0.3
_CONFIRMING_CHANCE = 0.1


@dataclass(frozen=True)
class Night:
    """One batch's values of a figure."""

    at: int
    run_ids: tuple[str, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Rules:
    worse: int
    """1 if a rise is bad, and -1 if a fall is."""
    least_effect: float
    chance: float
    most_nights: int


@dataclass
class Judgement:
    verdict: VerdictName
    reason: str
    baseline: Sequence[Night] = ()
    baseline_value: float | None = None
    candidate_value: float | None = None
    change: tuple[float, float, float] | tuple[None, None, None] = (None, None, None)
    """As a ratio less one, then the two ends of its interval."""
    confirmation: Confirmation | None = None


def against_history(
    history: Sequence[Night],
    candidate: Sequence[Night],
    rules: Rules,
    accepted_at: int = 0,
    reruns: Sequence[Night] = (),
) -> Judgement:
    accepted = next((index for index, night in enumerate(history) if night.at >= accepted_at), len(history))
    baseline = history[accepted:]
    if not baseline:
        why = "Its new level has been accepted, and no earlier night has it." if history else "It has no history."
        return Judgement("inconclusive", why, candidate_value=_typical(candidate))
    if not _are_positive([*history, *candidate]):
        return _without_ratios(baseline[-rules.most_nights :], candidate)
    logs = _logs(baseline)
    found = list(levels(logs))
    baseline = baseline[best_level(logs, found, rules.worse, math.log1p(rules.least_effect))][-rules.most_nights :]
    noise = Noise.of([_logs(baseline)]) or _recent_noise(history, accepted, rules)
    if not noise:
        why = f"It has {counted(len(history), 'earlier batch', 'earlier batches')}; {LEAST_NIGHTS} are needed."
        return Judgement("inconclusive", why, baseline, _typical(baseline), _typical(candidate))
    judged = _compare(baseline, candidate, noise, rules)
    if judged.verdict == "regression" and reruns and _are_positive(reruns):
        _confirm(judged, reruns, noise, rules)
    return judged


def against_chosen(
    baseline: Sequence[Night], candidate: Sequence[Night], history: Sequence[Night], rules: Rules
) -> Judgement:
    """Noise comes from the baseline's batches, else from the history's, else from the repeats."""
    if not _are_positive([*baseline, *candidate, *history]):
        return _without_ratios(baseline, candidate)
    if noise := Noise.of([_logs(baseline)]) or _recent_noise(history, 0, rules):
        return _compare(baseline, candidate, noise, rules)
    singly = [
        [
            Night(night.at, (run,), (value,))
            for night in side
            for run, value in zip(night.run_ids, night.values, strict=True)
        ]
        for side in (baseline, candidate)
    ]
    if not (noise := Noise.of([_logs(side) for side in singly])):
        why = "There are too few runs to tell a change from noise. Make three of each, or five batches of history."
        return Judgement("inconclusive", why, baseline, _typical(baseline), _typical(candidate))
    judged = _compare(singly[0], singly[1], Noise(noise.deviation, 0, noise.freedom), rules)
    judged.reason += " Its noise is that of repeats, which leaves out drift between batches."
    return judged


def _compare(baseline: Sequence[Night], candidate: Sequence[Night], noise: Noise, rules: Rules) -> Judgement:
    usual = without_outliers(_logs(baseline))
    level, now = float(usual.mean()), float(_logs(candidate).mean())
    margin = noise.margin(len(usual), len(candidate), rules.chance, _thinness(baseline, candidate))
    change, low, high = (math.expm1(now - level + reach) for reach in (0, -margin, margin))
    judged = Judgement("no_change", "", baseline, math.exp(level), math.exp(now), (change, low, high))
    if abs(now - level) > margin and abs(change) >= rules.least_effect:
        judged.verdict = "regression" if rules.worse * change > 0 else "improvement"
        judged.reason = f"It is beyond the noise of {noise.deviation:.1%}."
    elif abs(now - level) > margin:
        judged.reason = f"It is under the least effect of {rules.least_effect:.0%}."
    elif margin > _TOO_NOISY:
        judged.verdict, judged.reason = "inconclusive", f"Its noise of {noise.deviation:.1%} would hide most changes."
    else:
        judged.reason = f"It is within the noise of {noise.deviation:.1%}."
    return judged


def _confirm(judged: Judgement, reruns: Sequence[Night], noise: Noise, rules: Rules) -> None:
    """The reruns stand alone, since the first runs were picked for being bad. Together they are one more night."""
    assert judged.baseline_value
    values = [value for night in reruns for value in night.values]
    again = median(map(math.log, values)) - math.log(judged.baseline_value)
    words = f"{counted(len(values), 'rerun')} gave {math.expm1(again):+.1%}"
    is_clear = rules.worse * again > noise.margin(len(judged.baseline), 1, _CONFIRMING_CHANCE)
    if is_clear and abs(math.expm1(again)) >= rules.least_effect:
        judged.confirmation, judged.reason = "confirmed", f"{judged.reason} {words}."
    else:
        judged.verdict, judged.confirmation, judged.reason = (
            "inconclusive",
            "not_confirmed",
            f"It did not repeat: {words}.",
        )


def _recent_noise(history: Sequence[Night], accepted: int, rules: Rules) -> Noise | None:
    """For a baseline that is too short to have its own: that of the levels before it."""
    first = max(len(history) - 2 * rules.most_nights, 0)
    sides = [_logs(side) for side in (history[first:accepted], history[max(accepted, first) :]) if side]
    return Noise.of([side[level] for side in sides for level in levels(side)])


def _thinness(baseline: Sequence[Night], candidate: Sequence[Night]) -> float:
    """The further variance of a candidate that has fewer repeats than the baseline's nights."""
    if not (repeated := [night.values for night in baseline if len(night.values) > 1]):
        return 0
    shortfall = fmean(1 / len(night.values) for night in candidate) - fmean(1 / len(night.values) for night in baseline)
    return max(shortfall, 0) * fmean(variance(map(math.log, values)) for values in repeated) / len(candidate)


def _without_ratios(baseline: Sequence[Night], candidate: Sequence[Night]) -> Judgement:
    seen, now = [value for night in baseline for value in night.values], _typical(candidate)
    if len(baseline) >= LEAST_NIGHTS and min(seen) <= now <= max(seen):
        return Judgement("no_change", "It is within its earlier range.", baseline, median(seen), now)
    return Judgement("inconclusive", "It has values of zero or less, which give no ratio.", baseline, median(seen), now)


def _logs(nights: Sequence[Night]) -> Floats:
    return np.array([median(map(math.log, night.values)) for night in nights])


def _are_positive(nights: Sequence[Night]) -> bool:
    return all(value > 0 for night in nights for value in night.values)


def _typical(nights: Sequence[Night]) -> float:
    return median(value for night in nights for value in night.values)
