"""The arithmetic of five-minute intervals, over whole blocks at once."""

import numpy as np

from gpulake.base.times import SECOND
from gpulake.schemas.records.harvest import USAGE_INTERVAL
from gpulake.schemas.telemetry.series import GAP_SPACINGS, Block, Floats, Integers, Mask, usual_spacing
from gpulake.tasks.summarize.statistics import increments

ROW = np.dtype(
    [("series", "i4"), ("ts", "i8"), ("first", "i8"), ("last", "i8")]
    + [(name, "f8") for name in ("seconds", "min_value", "mean_value", "max_value")]
)
"""One series in one interval. `first` and `last` bound the time that it covers."""
Rows = np.ndarray[tuple[int], np.dtype[np.void]]


def without_stale(block: Block, margin: int) -> Block:
    """An energy counter never stands still, so a repeat is a value that has not been refreshed yet."""
    stale = np.append(False, (np.diff(block.values) == 0) & block.continues())
    has_repeats = block.per_row(np.logical_or.reduceat(stale, block.offsets[:-1]))
    is_first = np.append(True, ~steps_without_gaps(block, margin))  # of a series, or after a gap
    is_of_unknown_age = is_first & has_repeats
    return block.where(~(stale | is_of_unknown_age))


def gauge_rows(block: Block, joined: Mask) -> Rows:
    """Each sample stands for the time in its interval that is nearest to it, and none stands for a gap."""
    ts, values = block.ts, block.values
    steps = np.diff(ts)
    same_series = block.continues()
    interval = ts // USAGE_INTERVAL
    breaks = np.flatnonzero((interval[1:] != interval[:-1]) | ~same_series)
    starts, ends = np.append(0, breaks + 1), np.append(breaks, len(ts) - 1)
    begins = interval[starts] * USAGE_INTERVAL

    halves = steps * joined * 0.5
    halves[breaks] = 0
    weights = np.append(halves, 0)
    weights[1:] += halves
    first = np.where(np.append(False, joined[breaks]), begins, ts[starts])
    last = np.where(np.append(joined[breaks], False), begins + USAGE_INTERVAL, ts[ends])
    weights[starts] += ts[starts] - first
    weights[ends] += last - ts[ends]
    return _rows(np.searchsorted(block.offsets, starts, "right") - 1, begins, first, last, starts, values, weights)


def counter_rows(block: Block, joined: Mask, wraps: bool) -> Rows:
    """The rate between two samples holds for all the time between them, in whichever intervals that is."""
    ts = block.ts
    steps = np.diff(ts)
    usable = joined & (np.diff(block.values) >= 0) if wraps else joined
    at = np.flatnonzero(usable)
    if not len(at):
        return np.empty(0, ROW)
    rates = increments(block.values)[at] / steps[at] * SECOND
    opening = ts[at] // USAGE_INTERVAL
    parts = (ts[at + 1] - 1) // USAGE_INTERVAL - opening + 1
    begins = (np.repeat(opening - np.cumsum(parts) + parts, parts) + np.arange(parts.sum())) * USAGE_INTERVAL
    at, rates = np.repeat(at, parts), np.repeat(rates, parts)
    first, last = np.maximum(ts[at], begins), np.minimum(ts[at + 1], begins + USAGE_INTERVAL)
    owner = block.per_row(np.arange(len(block.series)))[at]
    breaks = np.flatnonzero((begins[1:] != begins[:-1]) | (owner[1:] != owner[:-1]))
    starts, ends = np.append(0, breaks + 1), np.append(breaks, len(at) - 1)
    return _rows(owner[starts], begins[starts], first[starts], last[ends], starts, rates, (last - first).astype(float))


def steps_within(block: Block, margin: int) -> Mask:
    """Whether each step between rows is within one series, and no longer than the margin."""
    return block.continues() & (np.diff(block.ts) <= margin)


def steps_without_gaps(block: Block, margin: int) -> Mask:
    """The same, and no gap by that series' own spacing."""
    steps = np.diff(block.ts)
    joined = steps_within(block, margin)
    lengths = steps[joined]
    if not len(lengths) or lengths.max() <= GAP_SPACINGS * lengths.min():
        return joined
    starts = block.offsets[:-1]
    shortest = np.minimum.reduceat(np.append(np.where(joined, steps, margin), margin), starts)
    longest = np.maximum.reduceat(np.append(steps * joined, 0), starts)
    for index in np.flatnonzero(longest > GAP_SPACINGS * shortest):
        start, end = block.offsets[index : index + 2]
        joined[start : end - 1] &= steps[start : end - 1] <= GAP_SPACINGS * usual_spacing(block.ts[start:end])
    return joined


def _rows(
    owner: Integers,
    ts: Integers,
    first: Integers,
    last: Integers,
    starts: Integers,
    values: Floats,
    weights: Floats,
) -> Rows:
    rows: Rows = np.empty(len(starts), ROW)
    rows["series"], rows["ts"], rows["first"], rows["last"] = owner, ts, first, last
    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    total = np.add.reduceat(weights, starts)
    # A lone sample covers no time, and is kept for its peak.
    mean = np.divide(np.add.reduceat(values * weights, starts), total, out=(lowest + highest) / 2, where=total > 0)
    rows["seconds"], rows["min_value"], rows["max_value"] = total / SECOND, lowest, highest
    rows["mean_value"] = np.clip(mean, lowest, highest)
    return rows
