"""The arithmetic of one series over one window."""

from dataclasses import dataclass

import numpy as np

from gpulake.base.times import SECOND, Window
from gpulake.schemas.telemetry.series import GAP_SPACINGS, Floats, Integers

QUANTILES = (0.5, 0.95, 0.99)
_ENERGY_TOLERANCE = 0.25
_LEAST_POWER_SAMPLES = 5
_FLOWING = 0.8  # A counter that moves in this share of its intervals is taken to move all the time.


@dataclass(frozen=True)
class Distribution:
    lowest: float
    mean: float
    quantiles: tuple[float, ...]
    highest: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Distribution":
        """A quantile is the lowest value at or below which that share of the weight lies."""
        weights = weights if weights.any() else np.ones(len(values))
        quantiles = np.quantile(values, QUANTILES, weights=weights, method="inverted_cdf")
        lowest, highest = float(values.min()), float(values.max())
        mean = float(np.clip(np.average(values, weights=weights), lowest, highest))
        return cls(lowest, mean, tuple(quantiles.tolist()), highest)


@dataclass(frozen=True)
class Growth:
    increase: float
    seconds: float
    """How much of the window has a sample on both sides."""

    @property
    def rate(self) -> float:
        return self.increase / self.seconds


def gauge_distribution(ts: Integers, values: Floats, window: Window, spacing: float) -> Distribution | None:
    """Each sample inside the window stands for the time that is nearest to it, and none stands for a gap."""
    inside = (ts >= window.start) & (ts < window.end)
    if not inside.any():
        return None
    shared = np.diff(np.clip(ts, window.start, window.end)) * (np.diff(ts) <= GAP_SPACINGS * spacing)
    shared = np.where(inside[:-1] & inside[1:], shared / 2, shared)
    weights = np.append(shared, 0) + np.append(0, shared)
    return Distribution.of(values[inside], weights[inside])


def increments(values: Floats) -> Floats:
    """A counter's growth between samples. One that fell has started again from zero."""
    steps = np.diff(values)
    return np.where(steps < 0, values[1:], steps)


def time_shares(ts: Integers, window: Window) -> Floats:
    """For each interval between samples, the share of it that lies in the window."""
    return np.diff(np.clip(ts, window.start, window.end)) / np.diff(ts)


def paced_shares(ts: Integers, rate_ts: Integers, rates: Floats, window: Window) -> Floats:
    """For each interval between a counter's samples, the share of its growth that lies in the window, going by
    samples of its rate. Each of those stands for the time since the one before."""
    by_time = time_shares(ts, window)
    if len(rate_ts) < 2:
        return by_time
    accrued = np.append(0, np.cumsum(rates[1:] * np.diff(rate_ts)))
    whole = np.diff(np.interp(ts, rate_ts, accrued))
    inside = np.diff(np.interp(np.clip(ts, window.start, window.end), rate_ts, accrued))
    is_paced = (whole > 0) & (ts[:-1] >= rate_ts[0]) & (ts[1:] <= rate_ts[-1])
    shares: Floats = np.divide(inside, whole, out=by_time, where=is_paced)
    return shares


def contradicts_power(counter_watts: float, mean_watts: float, spread_watts: float, sample_count: int) -> bool:
    """Whether an energy counter's rate is further from the sampled power than sampling can explain. The spread is
    the highest sample less the lowest."""
    if sample_count < _LEAST_POWER_SAMPLES:
        return False
    return bool(abs(counter_watts - mean_watts) > _ENERGY_TOLERANCE * mean_watts + spread_watts / sample_count**0.5)


def event_shares(ts: Integers, steps: Floats, window: Window, warmed_up: bool) -> Floats:
    """For a counter of events, the share of each interval's growth that belongs to the window.

    An interval that straddles an edge is divided by time only if events flow on both sides of the edge.
    Otherwise its events are the window's, except at the end of a warm-up: there they are the warm-up's last
    requests, which servers count on completion.
    """
    shares = time_shares(ts, window)
    overlapping = np.flatnonzero(shares)
    if not len(overlapping):
        return shares
    flowing = np.mean(steps[overlapping] > 0) >= _FLOWING
    first, last = overlapping[0], overlapping[-1]
    if ts[last + 1] > window.end and not (flowing and last + 1 < len(steps) and steps[last + 1] > 0):
        shares[last] = 1 - max(window.start - ts[last], 0) / (ts[last + 1] - ts[last])
    if ts[first] < window.start:
        outside = (window.start - ts[first]) / (ts[first + 1] - ts[first])
        if warmed_up and not flowing:
            shares[first] = 0
        elif not warmed_up and not (flowing and first > 0 and steps[first - 1] > 0):
            shares[first] += outside
    return shares


def growth(ts: Integers, steps: Floats, shares: Floats, window: Window) -> Growth | None:
    """None if no two samples bound any part of the window."""
    spanned = np.ptp(np.clip(ts, window.start, window.end)) if len(ts) else 0
    return Growth(float(steps @ shares), float(spanned) / SECOND) if spanned else None


def refreshes(ts: Integers, values: Floats) -> tuple[Integers, Floats]:
    """The samples at which an energy counter was renewed. A GPU always uses energy, so a repeated value is a
    stale reading. Where there are any, the first sample may be stale too, and is left out."""
    moved = np.diff(values) != 0
    return (ts, values) if moved.all() else (ts[1:][moved], values[1:][moved])


def bucket_quantile(quantile: float, bounds: Floats, counts: Floats) -> float | None:
    """As PromQL's `histogram_quantile`, from ascending bounds that end at infinity and cumulative counts."""
    counts = np.maximum.accumulate(counts)
    if len(bounds) < 2 or not np.isposinf(bounds[-1]) or counts[-1] <= 0:
        return None
    rank = quantile * counts[-1]
    index = int(np.searchsorted(counts, rank))
    if index == len(bounds) - 1:
        return float(bounds[-2])
    if index == 0 and bounds[0] <= 0:
        return float(bounds[0])
    low, below = (bounds[index - 1], counts[index - 1]) if index else (0, 0)
    return float(low + (bounds[index] - low) * (rank - below) / (counts[index] - below))
