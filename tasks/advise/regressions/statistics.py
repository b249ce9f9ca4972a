"""Whether a figure has changed. A batch's value is the logarithm of the figure.

Repeats within a batch share that batch's conditions, so noise is measured between batches.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpulake.schemas.telemetry.series import Floats

FALSE_ALARMS = 0.011
"""The chance of calling a regression among unchanged figures, however many are tested together."""
LEAST_BATCHES = 5

LEAST_NOISE = 0.001
_MOST_DRIFT = 0.7
_OUTLIER_DEVIATIONS = 5
_STEP_DEVIATIONS = 5.5
_SHORTEST_LEVEL = 3
_FALSE_STEPS_SHARE = 0.1


@dataclass(frozen=True)
class Noise:
    deviation: float
    drift: float
    """The correlation of one batch with the next."""
    freedom: float

    @classmethod
    def of(cls, levels: Sequence[Floats]) -> "Noise | None":
        """Around the mean of each run of batches. None if they are too few."""
        residuals = [usual - usual.mean() for usual in (without_outliers(level) for level in levels if len(level) > 1)]
        freedom = sum(len(residual) - 1 for residual in residuals)
        if freedom < LEAST_BATCHES - 1:
            return None
        squares = sum(float(residual @ residual) for residual in residuals)
        drift = min(
            max(sum(float(residual[1:] @ residual[:-1]) for residual in residuals) / (squares or 1), 0), _MOST_DRIFT
        )
        return cls(max(math.sqrt(squares / freedom), LEAST_NOISE), drift, freedom)

    def variance_of_mean(self, batches: int) -> float:
        """Batches that drift together say less than as many that do not."""
        lags = np.arange(1, batches)
        return self.deviation**2 / batches * (1 + 2 * float((1 - lags / batches) @ self.drift**lags))

    def margin(self, baseline: int, candidate: int, chance: float, more_variance: float = 0) -> float:
        """The difference of means that unchanged batches exceed, in one direction, with that chance."""
        variance = self.variance_of_mean(baseline) + self.variance_of_mean(candidate) + more_variance
        return student_quantile(self.freedom, 1 - chance) * math.sqrt(variance)


def without_outliers(batches: Floats) -> Floats:
    """Less the few that lie far from the others, by the others' own spread."""
    order = np.argsort(np.abs(batches - np.median(batches)))
    for count in range(max(len(batches) - max(len(batches) // 7, 1), LEAST_BATCHES - 1), len(batches)):
        near = batches[order[:count]]
        # With few batches, their spread is itself uncertain.
        reach = _OUTLIER_DEVIATIONS * max(float(near.std(ddof=1)), LEAST_NOISE) * (1 + 4 / count)
        if abs(batches[order[count]] - near.mean()) > reach:
            return batches[np.sort(order[:count])]
    return batches


def levels(batches: Floats, worse: int, chance: float, known: Noise | None = None, start: int = 0) -> Iterator[slice]:
    """The runs of batches between clear steps, in order. `worse` is the sign of a bad change, `chance` that of a false
    alarm about this figure, and `known` the noise of earlier batches."""
    step = _clearest_step(batches) or _worsening_near_an_end(batches, worse, chance, known)
    if step is None:
        yield slice(start, start + len(batches))
    else:
        yield from levels(batches[:step], worse, chance, known, start)
        yield from levels(batches[step:], worse, chance, known, start + step)


def best_level(batches: Floats, every_level: Sequence[slice], worse: int, least_effect: float) -> slice:
    """The latest level that is not worse than the best one so far.

    So a regression does not become the baseline by lasting, and an improvement does. The first level counts however
    short it is, since nothing before it would show a regression.
    """
    lasting = [level for level in every_level if level.stop - level.start >= LEAST_BATCHES]
    settled = [every_level[0], *lasting] if lasting else every_level
    heights = [worse * float(np.median(batches[level])) for level in settled]
    return next(
        level
        for level, height in zip(settled[::-1], heights[::-1], strict=True)
        if height < min(heights) + least_effect
    )


def chance_of_failing_so_often(failed_before: int, before: int, failed: int, runs: int) -> float:
    """Fisher's exact test: that of so many of the failures falling on the later runs, if all fail alike."""
    failures, total = failed_before + failed, before + runs
    ways = sum(math.comb(runs, own) * math.comb(before, failures - own) for own in range(failed, failures + 1))
    return ways / math.comb(total, failures)


def _worsening_near_an_end(batches: Floats, worse: int, chance: float, known: Noise | None) -> int | None:
    """Where one side is too short for `_clearest_step`, which would take it for noise. This is a two-sample t test."""
    count = len(batches)
    freedom = count - 2 + (known.freedom if known else 0)
    steps = np.array([step for step in range(1, count) if step < LEAST_BATCHES or count - step < _SHORTEST_LEVEL])
    if not len(steps) or freedom < 2:
        return None
    centred = batches - batches.mean()
    shifts = -worse * np.cumsum(centred)[steps - 1] * np.sqrt(count / (steps * (count - steps)))
    squares = float(centred @ centred) - float(shifts.max()) ** 2 + (known.deviation**2 * known.freedom if known else 0)
    deviation = max(math.sqrt(max(squares, 0) / freedom), LEAST_NOISE)
    is_clear = shifts.max() / deviation > student_quantile(freedom, 1 - _FALSE_STEPS_SHARE * chance / len(steps))
    return int(steps[shifts.argmax()]) if is_clear else None


def _clearest_step(batches: Floats) -> int | None:
    count = len(batches)
    if count < LEAST_BATCHES + _SHORTEST_LEVEL:
        return None
    # A running median keeps a step and removes a lone outlier; what is near it is left as it is.
    padded = np.pad(batches, 1, "reflect")
    smooth = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    usual = max(float(np.median(np.abs(np.diff(batches)))), LEAST_NOISE)
    values = np.where(np.abs(batches - smooth) > _OUTLIER_DEVIATIONS * usual, smooth, batches)
    before = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL + 1)
    gains = np.cumsum(values - values.mean())[before - 1] ** 2 * count / (before * (count - before))
    step = int(before[gains.argmax()])
    parts = [values[:step], values[step:]]
    # The spread of neighbouring batches is not swollen by further steps, as that around the means is.
    within = math.sqrt(sum(float(part.var()) * len(part) for part in parts) / (count - 2))
    deviation = max(min(within, 2 * usual), LEAST_NOISE)
    return step if math.sqrt(gains.max()) > _STEP_DEVIATIONS * deviation else None


def student_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # It takes a third of a second to import, and most commands judge nothing.

    return float(stdtrit(freedom, probability))
