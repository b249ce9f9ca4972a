"""The `usage` table: five-minute statistics of a fleet's series, over whole blocks at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa

from gpulake.schemas.arrays import repeated_text
from gpulake.schemas.catalogue import Catalogue, Metric
from gpulake.schemas.columns import TIME
from gpulake.schemas.harvest import USAGE_INTERVAL
from gpulake.schemas.series import GAP_SPACINGS, Block, Entity, Floats, Integers, Mask, Series, usual_spacing
from gpulake.schemas.tables import USAGE
from gpulake.schemas.times import SECOND, Window
from gpulake.tasks.summarize.copies import Copy, attribute, group_overlapping, quantity_of, scope_of
from gpulake.tasks.summarize.statistics import increments

_ROW = np.dtype(
    [("series", "i4"), ("ts", "i8"), ("first", "i8"), ("last", "i8")]
    + [(name, "f8") for name in ("seconds", "min_value", "mean_value", "max_value")]
)
Rows = np.ndarray[tuple[int], np.dtype[np.void]]


class Usage:
    """Samples further apart than `margin` are never joined, so that an interval comes out the same whichever
    side of a request's edge its neighbours fall on."""

    def __init__(self, catalogue: Catalogue, margin: int) -> None:
        self._catalogue, self._margin = catalogue, margin
        self._series: list[Series] = []
        self._numbers: dict[int, tuple[int, str]] = {}
        self._rows: list[Rows] = [np.empty(0, _ROW)]

    def add(self, query: str, block: Block, window: Window) -> None:
        """Take a validated block that reaches into the margins of a window of whole intervals."""
        for one in block.series:
            if one.series_id not in self._numbers:
                self._numbers[one.series_id] = len(self._series), query
                self._series.append(one)
        # A series that two queries return counts for the first.
        block = block.only([self._numbers[one.series_id][1] == query for one in block.series]).valid()
        counts = [self._catalogue.describe(one.metric).kind in ("counter", "histogram") for one in block.series]
        if len(gauges := block.only([not is_counter for is_counter in counts])):
            self._keep(gauges, _gauge_rows(gauges, self._margin), window)
        if len(counters := self._without_stale(block.only(counts))):
            wraps = np.array([self._catalogue.describe(one.metric).wraps for one in counters.series])
            self._keep(counters, _counter_rows(counters, wraps, self._margin), window)

    def table(self) -> pa.Table:
        metrics = [self._catalogue.describe(one.metric) for one in self._series]
        subjects = [(one, metric, *attribute([one], metric)) for one, metric in zip(self._series, metrics, strict=True)]
        rows = np.concatenate(self._rows)
        rows = _count_once(rows[np.argsort(rows["series"], kind="stable")], subjects)

        names = [_as_rate(metric) for _, metric, _, _ in subjects]
        order = sorted(
            range(len(subjects)),
            key=lambda i: (names[i][0], subjects[i][0].labels, subjects[i][0].metric, subjects[i][3] or ""),
        )
        rank = np.argsort(order)[rows["series"]]
        rows = rows[np.lexsort((rows["ts"], rank))]
        counts = np.bincount(rank, minlength=len(order))
        texts: dict[str, Sequence[str | None]] = {
            "signal": [names[i][0] for i in order],
            "unit": [names[i][1] for i in order],
            "kind": [subjects[i][1].kind for i in order],
            "scope": [scope_of(subjects[i][2], subjects[i][1]) for i in order],
            "labels": [subjects[i][0].labels for i in order],
            "shared_with": [subjects[i][3] for i in order],
        }
        texts |= {name: [subjects[i][2][field] for i in order] for field, name in enumerate(Entity._fields)}
        columns = {name: repeated_text(values, counts) for name, values in texts.items()}
        columns["ts"] = pa.array(np.ascontiguousarray(rows["ts"]), TIME)
        columns |= {
            name: pa.array(np.ascontiguousarray(rows[name]))
            for name in ("seconds", "min_value", "mean_value", "max_value")
        }
        return USAGE.checked(pa.table(columns).select(USAGE.schema.names))

    def _keep(self, block: Block, rows: Rows, window: Window) -> None:
        rows = rows[(rows["ts"] >= window.start) & (rows["ts"] < window.end)]
        metrics = (self._catalogue.describe(one.metric) for one in block.series)
        scale = np.array([1 if metric.kind == "histogram" else metric.scale for metric in metrics])[rows["series"]]
        for name in ("min_value", "mean_value", "max_value"):
            rows[name] *= scale
        rows["series"] = np.array([self._numbers[one.series_id][0] for one in block.series])[rows["series"]]
        self._rows.append(rows)

    def _without_stale(self, block: Block) -> Block:
        """An energy counter never stands still, so a repeat is a value that has not been refreshed yet."""
        is_energy = np.array([self._catalogue.describe(one.metric).unit == "joules" for one in block.series], bool)
        if not is_energy.any():
            return block
        stale = np.append(False, (np.diff(block.values) == 0) & block.continues()) & block.per_row(is_energy)
        starts = block.offsets[:-1]
        stale[starts] = np.logical_or.reduceat(stale, starts)  # The first is then of unknown age.
        return block.where(~stale)


Subject = tuple[Series, Metric, Entity, str | None]


def _gauge_rows(block: Block, margin: int) -> Rows:
    """Each sample stands for the time in its interval that is nearest to it, and none stands for a gap."""
    ts, values = block.ts, block.values
    steps = np.diff(ts)
    same_series = block.continues()
    joined = _joined(block, steps, same_series, margin)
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


def _counter_rows(block: Block, wraps: Mask, margin: int) -> Rows:
    """The rate between two samples holds for all the time between them, in whichever intervals that is."""
    ts = block.ts
    steps = np.diff(ts)
    usable = block.continues() & (steps <= margin)
    if wraps.any():
        usable &= ~(block.per_row(wraps)[1:] & (np.diff(block.values) < 0))
    if not len(at := np.flatnonzero(usable)):
        return np.empty(0, _ROW)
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


def _joined(block: Block, steps: Integers, same_series: Mask, margin: int) -> Mask:
    """Whether each step between rows is within one series, and no gap."""
    joined = same_series & (steps <= margin)
    if not joined.any() or steps[joined].max() <= GAP_SPACINGS * steps[joined].min():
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
    rows: Rows = np.empty(len(starts), _ROW)
    rows["series"], rows["ts"], rows["first"], rows["last"] = owner, ts, first, last
    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    total = np.add.reduceat(weights, starts)
    # A lone sample covers no time, and is kept for its peak.
    mean = np.divide(np.add.reduceat(values * weights, starts), total, out=(lowest + highest) / 2, where=total > 0)
    rows["seconds"], rows["min_value"], rows["max_value"] = total / SECOND, lowest, highest
    rows["mean_value"] = np.clip(mean, lowest, highest)
    return rows


def _count_once(rows: Rows, subjects: list[Subject]) -> Rows:
    """Drop the rows that repeat another's quantity at the same time. Rows come sorted by series; one whose
    GPU turns out to be shared is given a new subject."""
    by_quantity: dict[Hashable, list[int]] = defaultdict(list)
    for number, (series, metric, _, _) in enumerate(subjects):
        by_quantity[quantity_of(series, metric)].append(number)
    offsets = np.searchsorted(rows["series"], np.arange(len(subjects) + 1))
    keep = np.ones(len(rows), bool)
    numbers: dict[tuple[int, Entity, str | None], int] = {}
    for same in (same for same in by_quantity.values() if len(same) > 1):
        places = np.concatenate([np.arange(offsets[number], offsets[number + 1]) for number in same])
        by_interval: dict[int, list[tuple[int, int, float, Copy]]] = defaultdict(list)
        for place, (number, ts, first, last, seconds, _, mean, peak) in zip(
            places.tolist(), rows[places].tolist(), strict=True
        ):
            by_interval[ts].append((place, number, peak, Copy(subjects[number][0], first, last, mean * seconds)))
        for found in (found for found in by_interval.values() if len(found) > 1):
            for group in group_overlapping([copy for *_, copy in found]):
                place, number, _, _ = found[group[0]]
                series, metric, *before = subjects[number]
                keep[[found[index][0] for index in group[1:]]] = False
                rows["max_value"][place] = max(found[index][2] for index in group)
                if list(after := attribute([found[index][3].series for index in group], metric)) != before:
                    if (number, *after) not in numbers:
                        numbers[number, *after] = len(subjects)
                        subjects.append((series, metric, *after))
                    rows["series"][place] = numbers[number, *after]
    return rows[keep]


def _as_rate(metric: Metric) -> tuple[str, str | None]:
    """The signal and unit under which a metric appears here. Cores are CPU time's rate already."""
    if metric.kind == "histogram":
        return f"{metric.signal}_bucket_per_second", "count_per_second"
    if metric.kind == "counter" and metric.unit != "cores":
        return f"{metric.signal}_per_second", metric.unit and f"{metric.unit}_per_second"
    return metric.signal, metric.unit
