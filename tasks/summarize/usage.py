"""The `usage` table: five-minute statistics of a fleet's series, over whole blocks at once."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpulake.base.times import Window
from gpulake.schemas.tables import USAGE
from gpulake.schemas.tables.columns import TIME, repeated_text
from gpulake.schemas.telemetry.catalogue import Catalogue, Metric
from gpulake.schemas.telemetry.series import Block, Entity, Floats, Integers, Series
from gpulake.tasks.summarize.codes import DERIVED
from gpulake.tasks.summarize.copies import Copy, attribute, group_overlapping, quantity_of, scope_of
from gpulake.tasks.summarize.handovers import Handovers, Turns, follows_pods
from gpulake.tasks.summarize.intervals import (
    ROW,
    Rows,
    counter_rows,
    gauge_rows,
    steps_within,
    steps_without_gaps,
    without_stale,
)

# Building the table holds the GIL, so threads gain nothing by doing it together, and their peaks would add up.
_ONE_AT_A_TIME = threading.Lock()


class _Subject(NamedTuple):
    """What some rows describe."""

    series: Series
    metric: Metric
    entity: Entity
    shared_with: str | None

    @classmethod
    def of(cls, copies: Sequence[Series], metric: Metric) -> "_Subject":
        series, entity, shared_with = attribute(copies, metric)
        return cls(series, metric, entity, shared_with)


class Usage:
    """Samples further apart than `margin` are never joined, so that an interval comes out the same whichever
    side of a request's edge its neighbours fall on."""

    def __init__(self, catalogue: Catalogue, margin: int) -> None:
        self._catalogue, self._margin = catalogue, margin
        self._queries: dict[int, str] = {}
        self._series: dict[int, tuple[int, Series]] = {}
        self._rows: list[Rows] = [np.empty(0, ROW)]
        self._handovers = Handovers(margin)
        self.gpus_with_energy: set[str] = set()
        """Those that have an energy counter, though one that never moves gives no rows."""

    def add(self, query: str, block: Block, window: Window) -> None:
        """Take a validated block that reaches into the margins of a window of whole intervals."""
        # A series that two queries return counts for the first.
        block = block.only([self._queries.setdefault(series.series_id, query) == query for series in block.series])
        for name, same in block.by_metric(self._catalogue.name_of):
            metric = self._catalogue.describe(name)
            if metric.kind == "counter" and metric.unit == "joules":
                inside = same.within(window).series
                self.gpus_with_energy.update(filter(None, (series.entity.gpu_uuid for series in inside)))
                same = without_stale(same, self._margin)
            if len(same):
                self._add_metric(same, metric, window)
            if metric.signal in DERIVED and len(derived := DERIVED[metric.signal](same)):
                self._add_metric(derived, self._catalogue.describe(derived.series[0].metric), window)

    def table(self) -> pa.Table:
        """Call it once, at the end."""
        with _ONE_AT_A_TIME:
            rows, turns = self._handovers.bridge(np.concatenate(self._rows))
            self._rows.clear()
            subjects = [_Subject.of([series], self._catalogue.of(series)) for _, series in self._series.values()]
            kept = _count_once(rows, subjects, turns)
            return _to_table(rows, kept, subjects)

    def _add_metric(self, block: Block, metric: Metric, window: Window) -> None:
        is_counter = metric.kind in ("counter", "histogram")
        if is_counter and not follows_pods(metric):
            joined = steps_within(block, self._margin)
        else:
            joined = steps_without_gaps(block, self._margin)
        rows = counter_rows(block, joined, metric.wraps) if is_counter else gauge_rows(block, joined)
        rows = rows[(rows["ts"] >= window.start) & (rows["ts"] < window.end)]
        scales = _scales(block, metric)
        for name in ("min_value", "mean_value", "max_value"):
            rows[name] *= scales[rows["series"]]
        numbers = [self._series.setdefault(series.series_id, (len(self._series), series))[0] for series in block.series]
        rows["series"] = np.array(numbers)[rows["series"]]
        self._rows.append(rows)
        if follows_pods(metric):
            self._handovers.note_edges(block, joined, metric, window, numbers, scales)


def _scales(block: Block, metric: Metric) -> Floats:
    """For each series, what turns its values into the base unit."""
    if metric.kind == "histogram":  # Buckets count observations, whatever the unit of their bounds.
        return np.ones(len(block.series))
    if not metric.may_be_percent:
        return np.full(len(block.series), metric.scale)
    return np.array([metric.scale_of(values) for values in np.split(block.values, block.offsets[1:-1])])


def _count_once(rows: Rows, subjects: list[_Subject], turns: Turns) -> Integers:
    """The rows that repeat no other's quantity at the same time. One whose GPU turns out to be shared is
    given a new subject."""
    by_quantity: dict[Hashable, list[int]] = defaultdict(list)
    for number, subject in enumerate(subjects):
        by_quantity[quantity_of(subject.series, subject.metric)].append(number)
    by_series = np.argsort(rows["series"], kind="stable")
    offsets = np.append(0, np.bincount(rows["series"], minlength=len(subjects)).cumsum())
    keep = np.ones(len(rows), bool)
    added: dict[tuple[Series, Entity, str | None], int] = {}
    for same in (same for same in by_quantity.values() if len(same) > 1):
        places = np.concatenate([by_series[offsets[number] : offsets[number + 1]] for number in same])
        by_interval: dict[int, list[tuple[int, Copy]]] = defaultdict(list)
        for place, (number, ts, first, last, seconds, _, mean, _) in zip(places, rows[places].tolist(), strict=True):
            copy = Copy(subjects[number].series, first, last, mean * seconds, turns.get((number, ts), frozenset()))
            by_interval[ts].append((place, copy))
        for placed in by_interval.values():
            for group in (group for group in group_overlapping([copy for _, copy in placed]) if len(group) > 1):
                leader, *repeats = (placed[index][0] for index in group)
                keep[repeats] = False
                rows["max_value"][leader] = rows["max_value"][[leader, *repeats]].max()
                number = rows["series"][leader]
                before = subjects[number]
                after = _Subject.of([placed[index][1].series for index in group], before.metric)
                key = (after.series, after.entity, after.shared_with)
                if key != (before.series, before.entity, before.shared_with):
                    if added.setdefault(key, len(subjects)) == len(subjects):
                        subjects.append(after)
                    rows["series"][leader] = added[key]
    return np.flatnonzero(keep)


def _to_table(rows: Rows, kept: Integers, subjects: Sequence[_Subject]) -> pa.Table:
    """Sorted by signal, series and time, in whatever order the series arrived."""
    keys = [
        (_as_rate(subject.metric)[0], subject.series.labels, subject.series.metric, subject.shared_with or "")
        for subject in subjects
    ]
    order = sorted(range(len(subjects)), key=keys.__getitem__)
    rank = np.argsort(order)[rows["series"][kept]]
    kept, counts = kept[np.lexsort((rows["ts"][kept], rank))], np.bincount(rank, minlength=len(order))
    subjects = [subjects[number] for number in order]
    texts: dict[str, Sequence[str | None]] = {
        "signal": [_as_rate(subject.metric)[0] for subject in subjects],
        "unit": [_as_rate(subject.metric)[1] for subject in subjects],
        "kind": [subject.metric.kind for subject in subjects],
        "scope": [scope_of(subject.entity, subject.metric) for subject in subjects],
        "labels": [subject.series.labels for subject in subjects],
        "shared_with": [subject.shared_with for subject in subjects],
    }
    texts |= {name: [subject.entity[field] for subject in subjects] for field, name in enumerate(Entity._fields)}
    columns = {name: repeated_text(values, counts) for name, values in texts.items()}
    columns |= {name: pa.array(rows[name][kept]) for name in ("seconds", "min_value", "mean_value", "max_value")}
    columns["ts"] = pa.array(rows["ts"][kept], TIME)
    return USAGE.checked(pa.table(columns).select(USAGE.schema.names))


def _as_rate(metric: Metric) -> tuple[str, str | None]:
    """The signal and unit under which a metric appears here. Cores are CPU time's rate already."""
    if metric.kind == "histogram":
        return f"{metric.signal}_bucket_per_second", "count_per_second"
    if metric.kind == "counter" and metric.unit != "cores":
        return f"{metric.signal}_per_second", metric.unit and f"{metric.unit}_per_second"
    return metric.signal, metric.unit
