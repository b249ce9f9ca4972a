"""A training log as rows of `steps`, and as the run's figures."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpulake.base.text import compact_json
from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import Better, Result
from gpulake.schemas.records.training import (
    ENDING,
    LOADER_SECONDS,
    PAUSES,
    STARTUP,
    STEADY,
    STEADY_STEPS,
    STEP_SECONDS,
    TOKENS_PER_SECOND,
    StepRow,
)
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.results.parsed import Parsed
from gpulake.tasks.results.training.logged import ELAPSED, LOSS, TrainingLog
from gpulake.tasks.results.training.phases import Occasion, Phases, column, divide

_RATES = {
    TOKENS_PER_SECOND: "tokens_per_second",
    "samples_per_second": "samples_per_second",
    "tokens_per_second_per_gpu": "tokens_per_second",
    "flops_per_second_per_gpu": "flops_per_second",
    "mfu_ratio": "ratio",
}
"""Each with its unit."""
_AFTER_STARTUP = "over the steps after start-up"


def of_trainer(log: TrainingLog, occasion: Occasion) -> Parsed:
    phases = divide(log, occasion)
    results = [*_step_times(log, phases), *_rates(log, phases), *_loader_time(log, phases), *_loss(log)]
    broken = next((step.step for step in log.steps if not math.isfinite(step.figures.get(LOSS, 0))), None)
    shortfall = log.shortfall or (None if broken is None else f"The loss was not finite at step {broken}.")
    return with_phases(Parsed(results, shortfall=shortfall), log, phases)


def with_phases(parsed: Parsed, log: TrainingLog, phases: Phases) -> Parsed:
    first, last = phases.times[0] - np.nan_to_num(phases.elapsed[0]) * SECOND, phases.times[-1]
    window = Window(round(first), round(last)) if 0 < first <= last else None
    return replace(
        parsed, results=[*parsed.results, *_phases(log, phases)], tool_rows=list(_rows(log, phases)), window=window
    )


def statistics_of(
    values: Floats, like: Result, stats: tuple[str, ...], weights: Floats | None = None
) -> Iterator[Result]:
    """`like` has all but the statistic and its value."""
    for stat in stats if len(values) else ():
        value = np.average(values, weights=weights) if stat == "mean" else np.percentile(values, int(stat[1:]))
        yield replace(like, stat=stat, value=float(value), method=_AFTER_STARTUP)


def _figure(metric: str, value: float, unit: str | None, better: Better | None, method: str = _AFTER_STARTUP) -> Result:
    return Result(metric=metric, value=float(value), unit=unit, better=better, method=method).validated()


def _step_times(log: TrainingLog, phases: Phases) -> Iterator[Result]:
    like, steady = _figure(STEP_SECONDS, 0, "seconds", "lower"), phases.is_steady
    stats = ("mean",) if phases.is_coarse else ("mean", "p50", "p99")
    yield from statistics_of(phases.seconds[steady], like, stats, phases.counts[steady])
    steps = log.totals.get("steps") or round(log.totals.get("seconds", 0) * log.totals.get("steps_per_second", 0))
    if steps and "seconds" in log.totals and not steady.any():
        yield replace(like, stat="mean", value=log.totals["seconds"] / steps, method="over the trainer's whole loop")


def _rates(log: TrainingLog, phases: Phases) -> Iterator[Result]:
    """Work over time, so that a slow step counts for as long as it took."""
    counted = {
        TOKENS_PER_SECOND: _per_step(column(log, "tokens"), phases),
        "samples_per_second": np.fmax(column(log, "batch_size"), _per_step(column(log, "samples"), phases)),
    }
    rows = phases.is_steady if phases.is_steady.any() else np.arange(len(log.steps)) >= min(1, len(log.steps) - 1)
    for name, unit in _RATES.items():
        logged, work = column(log, name), counted.get(name, np.full(len(rows), np.nan)) * phases.counts
        if (known := rows & np.isfinite(logged) & (logged > 0)).any():
            yield _figure(name, 1 / np.average(1 / logged[known], weights=phases.counts[known]), unit, "higher")
        elif (known := phases.is_steady & np.isfinite(work)).any() and phases.seconds[known].sum():
            yield _figure(name, work[known].sum() / (phases.seconds * phases.counts)[known].sum(), unit, "higher")
        elif name in log.totals:
            yield _figure(name, log.totals[name], unit, "higher", "over the trainer's whole loop")


def _per_step(amounts: Floats, phases: Phases) -> Floats:
    """A count that only rises is a running total."""
    rises = np.diff(amounts)
    return np.append(np.nan, rises) / phases.counts if len(rises) and (rises > 0).all() else amounts


def _loader_time(log: TrainingLog, phases: Phases) -> Iterator[Result]:
    seconds = column(log, LOADER_SECONDS)[phases.is_steady]
    return statistics_of(seconds[np.isfinite(seconds)], _figure(LOADER_SECONDS, 0, "seconds", None), ("mean",))


def _loss(log: TrainingLog) -> Iterator[Result]:
    if losses := [step.figures[LOSS] for step in log.steps if LOSS in step.figures]:
        yield _figure(LOSS, losses[-1], None, None, "of the last step")


def _phases(log: TrainingLog, phases: Phases) -> Iterator[Result]:
    """They rest on gpulake's clock, so they are no figures of the tool's."""

    def figure(metric: str, value: float, unit: str | None = "seconds", better: Better | None = None) -> Result:
        return replace(_figure(metric, value, unit, better, "from the logged steps"), origin="telemetry")

    if not phases.is_steady.any():
        yield figure("logged_steps", len(log.steps), None)
        return
    yield figure(STEADY_STEPS, phases.counts[phases.is_steady].sum(), None)
    if phases.lifetime or not phases.is_launched:
        yield figure(STARTUP, max(phases.startup_seconds, 0))
    yield figure(STEADY, phases.steady_seconds)
    yield figure(PAUSES, phases.pauses.sum())
    if phases.lifetime:
        yield figure(ENDING, phases.ending_seconds)
        yield figure("time_to_first_step_seconds", (phases.times[0] - phases.lifetime.start) / SECOND, better="lower")
        yield figure("steady_ratio", min(phases.steady_seconds / phases.lifetime.seconds, 1), "ratio")


def _rows(log: TrainingLog, phases: Phases) -> Iterator[StepRow]:
    first_steady = int(phases.is_steady.argmax())
    arrays = (own.tolist() for own in (phases.times, phases.seconds, phases.counts, phases.pauses))
    for place, (step, at, seconds, count, pause) in enumerate(zip(log.steps, *arrays, strict=True)):
        figures = {name: value if math.isfinite(value) else None for name, value in step.figures.items()}
        for name in (STEP_SECONDS, ELAPSED):
            figures.pop(name, None)
        is_broken = LOSS in figures and figures[LOSS] is None
        yield StepRow(
            step=step.step,
            time=None if math.isnan(at) else round(at),
            seconds=None if math.isnan(seconds) else seconds,
            loss=figures.pop(LOSS, None),
            figures=compact_json(figures),
            step_count=round(count),
            is_startup=place < first_steady,
            pause_seconds=pause,
            flag="not_finite" if is_broken else None,
        )
