"""The verdict on one figure of one configuration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, variance

import numpy as np

from gpulake.base.text import counted
from gpulake.schemas.records.verdict import Confirmation, VerdictName
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.regressions.statistics import LEAST_BATCHES, Noise, best_level, levels, without_outliers

_TOO_NOISY = 0.3
_CONFIRMING_CHANCE = 0.1


@dataclass(frozen=True)
class Batch:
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
    most_batches: int


@dataclass(frozen=True)
class Judgement:
    verdict: VerdictName
    reason: str
    baseline: Sequence[Batch] = ()
    baseline_value: float | None = None
    candidate_value: float | None = None
    change: tuple[float, float, float] | tuple[None, None, None] = (None, None, None)
    """As a ratio less one, then the two ends of its interval."""
    confirmation: Confirmation | None = None
    is_blocking: bool = False
    """Whether it is inconclusive in a way that must not pass a gate."""


def against_history(
    history: Sequence[Batch], candidate: Sequence[Batch], rules: Rules, start: int = 0, reruns: Sequence[Batch] = ()
) -> Judgement:
    """The batches before `start` have been replaced by an accepted level, and show only the noise."""
    before, since = _usable(history[:start]), _usable(history[start:])
    baseline = baseline_of(since, rules, before)
    if not _are_positive([*baseline, *candidate]):
        return without_ratios(baseline, candidate, rules)
    noise = Noise.of([_logs(baseline)]) or _recent_noise([before, since], rules)
    if not noise:
        why = f"It has {counted(len(history), 'earlier batch', 'earlier batches')}; {LEAST_BATCHES} are needed."
        if len(history) >= LEAST_BATCHES:
            why = "Its history has no steady level to measure noise on."
        return Judgement("inconclusive", why, baseline, typical(baseline), typical(candidate))
    judged = _compare(baseline, candidate, noise, rules)
    if judged.verdict == "regression" and reruns and _are_positive(reruns):
        return _confirmed(judged, reruns, noise, rules)
    return judged


def baseline_of(history: Sequence[Batch], rules: Rules, before: Sequence[Batch] = ()) -> Sequence[Batch]:
    """The last batches of its best level. Those `before` it help to tell a step from noise."""
    history = _usable(history)
    if _are_positive(history):
        logs = _logs(history)
        every_level = list(levels(logs, rules.worse, rules.chance, _recent_noise([before], rules)))
        history = history[best_level(logs, every_level, rules.worse, math.log1p(rules.least_effect))]
    return history[-rules.most_batches :]


def worsening(before: float | None, now: float | None, worse: int) -> float | None:
    """As a ratio: 0.2 is a fifth worse."""
    if before is None or now is None:
        return None
    if before == 0:
        return math.inf if worse * now > 0 else 0
    return worse * (now - before) / abs(before)


def against_chosen(
    baseline: Sequence[Batch], candidate: Sequence[Batch], history: Sequence[Batch], rules: Rules
) -> Judgement:
    """Noise comes from the baseline's batches, else from the history's, else from the repeats."""
    baseline = _usable(baseline)
    if not _are_positive([*baseline, *candidate]):
        return without_ratios(baseline, candidate, rules)
    if noise := Noise.of([_logs(baseline)]) or _recent_noise([history], rules):
        return _compare(baseline, candidate, noise, rules)
    baseline_runs, candidate_runs = _run_by_run(baseline), _run_by_run(candidate)
    noise = Noise.of([_logs(baseline_runs), _logs(candidate_runs)])
    if not noise:
        why = "There are too few runs to tell a change from noise. Make three of each, or five batches of history."
        return Judgement("inconclusive", why, baseline, typical(baseline), typical(candidate))
    judged = _compare(baseline_runs, candidate_runs, replace(noise, drift=0), rules)
    reason = f"{judged.reason} Its noise is that of repeats, which leaves out drift between batches."
    return replace(judged, reason=reason)


def _run_by_run(batches: Sequence[Batch]) -> list[Batch]:
    """Each run as a batch of its own."""
    return [
        Batch(batch.at, (run,), (value,))
        for batch in batches
        for run, value in zip(batch.run_ids, batch.values, strict=True)
    ]


def _compare(baseline: Sequence[Batch], candidate: Sequence[Batch], noise: Noise, rules: Rules) -> Judgement:
    usual = without_outliers(_logs(baseline))
    level, candidate_level = float(usual.mean()), float(_logs(candidate).mean())
    margin = noise.margin(len(usual), len(candidate), rules.chance, _thinness(baseline, candidate))
    return judge_shift(baseline, level, candidate_level, margin, noise.deviation, rules)


def judge_shift(
    baseline: Sequence[Batch], level: float, candidate_level: float, margin: float, deviation: float, rules: Rules
) -> Judgement:
    """The levels, the margin and the deviation are logarithms."""
    shift = candidate_level - level
    change = math.expm1(shift)

    verdict: VerdictName = "no_change"
    if abs(shift) > margin and abs(change) >= rules.least_effect:
        verdict = "regression" if rules.worse * change > 0 else "improvement"
        reason = f"It is beyond the noise of {deviation:.1%}."
    elif abs(shift) > margin:
        reason = f"It is below its threshold of {100 * rules.least_effect:g}%."
    elif margin > _TOO_NOISY:
        verdict = "inconclusive"
        reason = f"Its noise of {deviation:.1%} would hide most changes."
    else:
        reason = f"It is within the noise of {deviation:.1%}."
    interval = (change, math.expm1(shift - margin), math.expm1(shift + margin))
    return Judgement(verdict, reason, baseline, math.exp(level), math.exp(candidate_level), interval)


def _confirmed(judged: Judgement, reruns: Sequence[Batch], noise: Noise, rules: Rules) -> Judgement:
    """The reruns stand alone, since the first runs were picked for being bad. Together they are one more batch."""
    assert judged.baseline_value
    values = [value for batch in reruns for value in batch.values]
    shift = median(map(math.log, values)) - math.log(judged.baseline_value)
    words = f"{counted(len(values), 'rerun')} gave {math.expm1(shift):+.1%}"
    is_clear = rules.worse * shift > noise.margin(len(judged.baseline), 1, _CONFIRMING_CHANCE)
    if is_clear and abs(math.expm1(shift)) >= rules.least_effect:
        return replace(judged, confirmation="confirmed", reason=f"{judged.reason} {words}.")
    return replace(judged, verdict="inconclusive", confirmation="not_confirmed", reason=f"It did not repeat: {words}.")


def _recent_noise(parts: Sequence[Sequence[Batch]], rules: Rules) -> Noise | None:
    """For a baseline that is too short to have its own: that within the levels of each part of the history."""
    within: list[Floats] = []
    for part in parts:
        logs = _logs([batch for batch in part[-2 * rules.most_batches :] if _are_positive([batch])])
        within += [logs[level] for level in levels(logs, rules.worse, rules.chance, Noise.of(within))]
    return Noise.of(within)


def _thinness(baseline: Sequence[Batch], candidate: Sequence[Batch]) -> float:
    """The further variance of a candidate that has fewer repeats than the baseline's batches."""
    repeated = [batch.values for batch in baseline if len(batch.values) > 1]
    if not repeated:
        return 0
    shortfall = fmean(1 / len(batch.values) for batch in candidate) - fmean(1 / len(batch.values) for batch in baseline)
    return max(shortfall, 0) * fmean(variance(map(math.log, values)) for values in repeated) / len(candidate)


def without_ratios(
    baseline: Sequence[Batch], candidate: Sequence[Batch], rules: Rules, least_batches: int = LEAST_BATCHES
) -> Judgement:
    seen, now = [value for batch in baseline for value in batch.values], typical(candidate)
    if len(baseline) >= least_batches and min(seen) <= now <= max(seen):
        return Judgement("no_change", "It is within its earlier range.", baseline, median(seen), now)
    if rules.worse < 0 and now <= 0 < min(seen):
        return Judgement("regression", "It has fallen to nothing.", baseline, median(seen), now)
    return Judgement("inconclusive", "It has values of zero or less, which give no ratio.", baseline, median(seen), now)


def _usable(batches: Sequence[Batch]) -> Sequence[Batch]:
    """A stray zero must not keep a figure from being judged ever after."""
    positive = [batch for batch in batches if _are_positive([batch])]
    return positive if 2 * len(positive) > len(batches) else batches


def _logs(batches: Sequence[Batch]) -> Floats:
    return np.array([median(map(math.log, batch.values)) for batch in batches])


def _are_positive(batches: Sequence[Batch]) -> bool:
    return all(value > 0 for batch in batches for value in batch.values)


def typical(batches: Sequence[Batch]) -> float:
    return median(value for batch in batches for value in batch.values)
