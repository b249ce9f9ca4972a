"""A run's logged steps on one timeline, divided into start-up, steady steps, pauses and the end."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.training import STEP_SECONDS
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.lake.arrivals import POLL_SECONDS
from gpulake.tasks.results.training.logged import ELAPSED, TrainingLog

_SLOW_START = 1.5
_PAUSE, _RARE_PAUSE, _RARE_SHARE, _SHORTEST_PAUSE_SECONDS = 5, 2, 0.1, 0.1
_CLOCK_SLACK = 2 * SECOND


class Occasion(NamedTuple):
    """What is known of a run besides its log."""

    lifetime: Window | None = None
    warmup: int = 0


@dataclass(frozen=True)
class Phases:
    """Each array has a value for each logged step. NaN is not known."""

    counts: Floats
    """The steps that a row stands for."""
    times: Floats
    seconds: Floats
    """For one step."""
    elapsed: Floats
    """Seconds since the row before, with what lay between the steps."""
    pauses: Floats
    is_steady: NDArray[np.bool_]
    is_coarse: bool
    """Whether single steps are too quick for the times that they are told by."""
    lifetime: Window | None
    """None unless the steps lie within it."""
    is_launched: bool

    @property
    def steady_seconds(self) -> float:
        return float((self.elapsed - self.pauses)[self.is_steady].sum())

    @property
    def startup_seconds(self) -> float:
        if self.lifetime is None:
            return float(np.nansum(self.elapsed[: self.is_steady.argmax()]))
        return self.lifetime.seconds - self.ending_seconds - self.steady_seconds - float(self.pauses.sum())

    @property
    def ending_seconds(self) -> float:
        return max(float(self.lifetime.end - self.times[-1]) / SECOND, 0) if self.lifetime else 0


def column(log: TrainingLog, name: str) -> Floats:
    return np.array([step.figures.get(name, np.nan) for step in log.steps], float)


def divide(log: TrainingLog, occasion: Occasion) -> Phases:
    gaps = np.diff(np.array([step.step for step in log.steps], float))
    counts = np.maximum(np.append(min(log.steps[0].step, gaps[0]) if len(gaps) else 1, gaps), 1)
    seconds = column(log, log.own_seconds or STEP_SECONDS)
    seconds[~np.isfinite(seconds) | (seconds < 0)] = np.nan
    times, is_by_arrival = _times_of(log, occasion.lifetime)
    is_logged = not np.isnan(seconds[1:]).any() and not np.isnan(seconds).all()
    if is_logged:
        elapsed, times = _with_gaps(np.nan_to_num(seconds) * counts, times, occasion.lifetime)
    else:
        elapsed = np.diff(column(log, ELAPSED) if np.isnan(times).any() else times / SECOND, prepend=np.nan)
        elapsed[elapsed < 0] = np.nan
        seconds = np.where(np.isnan(seconds), elapsed / counts, seconds)

    lifetime = occasion.lifetime
    if lifetime and not (times[0] - np.nan_to_num(elapsed[0]) * SECOND >= lifetime.start - _slack(lifetime)):
        lifetime = None
    since_launch = times - lifetime.start if lifetime else np.nancumsum(elapsed) * SECOND
    is_steady = _after_startup(
        seconds, since_launch - np.nan_to_num(elapsed) * SECOND < occasion.warmup, occasion.warmup
    )
    is_steady &= ~np.isnan(elapsed)
    is_coarse = is_by_arrival and not is_logged and is_steady.any() and np.median(elapsed[is_steady]) < 5 * POLL_SECONDS
    return Phases(
        counts,
        times,
        seconds,
        elapsed,
        _pauses(elapsed, counts, is_steady),
        is_steady,
        bool(is_coarse),
        lifetime,
        bool(occasion.lifetime),
    )


def _slack(lifetime: Window) -> float:
    return 0.02 * (lifetime.end - lifetime.start)


def _times_of(log: TrainingLog, lifetime: Window | None) -> tuple[Floats, bool]:
    """The trainer's own, unless they are missing or of another zone. Also says if they are the lines' arrivals."""
    own = np.array([step.time for step in log.steps], float)
    is_within = (
        lifetime is None or ((own >= lifetime.start - _CLOCK_SLACK) & (own <= lifetime.end + _CLOCK_SLACK)).all()
    )
    if is_within and not np.isnan(own).any():
        return own, False
    lines = [step.line for step in log.steps if step.line is not None and step.line < len(log.arrivals)]
    if len(lines) < len(own):
        return np.full(len(own), np.nan), False
    return np.minimum(log.arrivals[lines], lifetime.end if lifetime else np.inf), True


def _with_gaps(logged: Floats, times: Floats, lifetime: Window | None) -> tuple[Floats, Floats]:
    """The logged seconds with the time that passed between the steps, and when each step ended.

    A line can come late, as from a buffer, but never early. So time has been lost only where every later line is late.
    """
    if np.isnan(times).any():
        return logged, times
    so_far = logged.cumsum() * SECOND
    lost = np.minimum.accumulate((times - so_far)[::-1])[::-1]
    elapsed = logged + np.diff(lost, prepend=lost[0]) / SECOND
    fits = lifetime is not None and lost[0] >= lifetime.start - _slack(lifetime)
    return elapsed, so_far + lost if fits else times


def _after_startup(seconds: Floats, is_warming: NDArray[np.bool_], warmup: int) -> NDArray[np.bool_]:
    """Start-up lasts while the first steps are much slower than the later half, and until the warm-up is over."""
    later = seconds[len(seconds) // 2 :]
    if np.isnan(later).all():
        return np.zeros(len(seconds), bool)
    usual = max(np.nanmedian(later), np.nanmean(later) / _SLOW_START)
    is_slow = np.isnan(seconds) | ((seconds > _SLOW_START * usual) & (np.arange(len(seconds)) < len(seconds) // 2))
    first = max(int(is_slow.argmin()), int(is_warming.argmin()) if warmup else 0)
    is_steady: NDArray[np.bool_] = np.arange(len(seconds)) >= first
    return is_steady


def _pauses(elapsed: Floats, counts: Floats, is_steady: NDArray[np.bool_]) -> Floats:
    """What a step took beyond the usual, if it took five times as long, or twice as long as nine in ten."""
    if not is_steady.any():
        return np.zeros(len(elapsed))
    usual = np.median((elapsed / counts)[is_steady]) * counts
    is_long = is_steady & (elapsed > _RARE_PAUSE * usual) & (elapsed - usual >= _SHORTEST_PAUSE_SECONDS)
    is_rare = is_long.sum() <= max(_RARE_SHARE * is_steady.sum(), 1)
    return np.where(is_long & (is_rare | (elapsed > _PAUSE * usual)), elapsed - usual, 0)
