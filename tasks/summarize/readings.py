"""A run's series with their meaning attached, in base units, and what every telemetry figure is made with."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.times import SECOND, Window
from gpulake.schemas.gpu.nvidia import NVML, NVML_ENERGY, NVML_ENERGY_SPACING, NVML_POWER
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Better, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Catalogue, Metric, Scope
from gpulake.schemas.telemetry.series import GAP_SPACINGS, Floats, Integers, Series, covered, usual_spacing
from gpulake.tasks.lake.series_file import SeriesFile, StoredSeries
from gpulake.tasks.summarize.copies import quantity_of

UNFOLLOWED = "unfollowed_count"

_SERIES_AT_HAND = 8


class Samples(NamedTuple):
    ts: Integers
    values: Floats
    spacing: float
    """The usual time between them."""


@dataclass(frozen=True)
class Reading:
    """Its samples are loaded when they are looked at, so a run's readings need not fit in memory together."""

    source: str
    query: str
    series: Series
    metric: Metric
    load: Callable[[], Samples]
    rate: "Reading | None" = None
    """For a counter that is seldom read: a gauge of how fast it grows."""

    @property
    def ts(self) -> Integers:
        return self.load().ts

    @property
    def values(self) -> Floats:
        return self.load().values

    @property
    def spacing(self) -> float:
        return self.load().spacing

    def with_samples(self, samples: Samples) -> "Reading":
        return replace(self, load=lambda: samples)

    def inside(self, window: Window) -> Floats:
        return self.values[(self.ts >= window.start) & (self.ts < window.end)]

    def coverage(self, window: Window) -> float:
        return covered(self.ts, window, self.spacing)

    def has_few_refreshes(self, window: Window) -> bool:
        return window.end - window.start < 3 * (self.metric.refresh or 0)


@contextmanager
def read_run(samples: Path | BinaryIO, run: Run, signals: Collection[str] | None = None) -> Iterator[list[Reading]]:
    """Those of some signals, or all. They can be looked at until the block ends. A series that two queries return
    comes once."""
    catalogue = Catalogue(run.metrics, run.types)

    def is_wanted(series: Series) -> bool:
        return signals is None or catalogue.of(series).signal in (*signals, UNFOLLOWED)

    @functools.lru_cache(_SERIES_AT_HAND)
    def load(stored: StoredSeries) -> Samples:
        ts, values = file.samples_of(stored)
        metric = catalogue.of(stored.series)
        interval = None if stored.source == "prometheus" else run.interval
        if interval and stored.series.metric == NVML_ENERGY:
            interval = max(interval, NVML_ENERGY_SPACING)
        valid = ~np.isnan(values)
        # Buckets count; their bounds are scaled.
        scale = 1 if metric.kind == "histogram" else metric.scale_of(values[valid])
        return Samples(ts[valid], values[valid] * scale, _spacing(ts, interval, stored.source in (NVML, "host")))

    with closing(SeriesFile(samples, is_wanted)) as file:
        readings: dict[tuple[str, int], Reading] = {}
        for stored in file.series:
            metric = catalogue.of(stored.series)
            if stored.source in run.refreshes and metric.refresh:
                metric = metric.model_copy(update={"refresh": run.refreshes[stored.source]})
            reading = Reading(stored.source, stored.query, stored.series, metric, partial(load, stored))
            readings.setdefault((stored.source, stored.series.series_id), reading)
        trusted = _without_clients(list(readings.values()))
        yield _with_rates([reading for reading in trusted if signals is None or reading.metric.signal in signals])


def unfollowed_trees(readings: Iterable[Reading]) -> set[str]:
    """The roles whose work was done in a container that could not be measured."""
    counts = (reading for reading in readings if (reading.source, reading.metric.signal) == ("host", UNFOLLOWED))
    return {count.query for count in counts if len(count.values) and count.values[-1]}


def _without_clients(readings: list[Reading]) -> list[Reading]:
    """All that was measured of such a tree is the engine's client."""
    trees = unfollowed_trees(readings)
    return [
        own for own in readings if own.source != "host" or own.query not in trees or own.metric.signal == UNFOLLOWED
    ]


def _with_rates(readings: list[Reading]) -> list[Reading]:
    powers = {reading.series.labels: reading for reading in readings if reading.series.metric == NVML_POWER}
    return [
        replace(reading, rate=powers.get(reading.series.labels)) if reading.series.metric == NVML_ENERGY else reading
        for reading in readings
    ]


def _spacing(ts: Integers, interval: int | None, is_ticked: bool) -> float:
    """Two samples say nothing about how many were missed between them, so a sampler's own interval rules.
    A scraped page may be slow, or give times of its own."""
    if interval and (is_ticked or len(ts) < 4):
        return interval
    return max(usual_spacing(ts), interval or 0)


def merge_copies(readings: Iterable[Reading]) -> list[Reading]:
    """One reading for each source and quantity: its copies end to end, and the highest where they coincide."""
    sampled = (reading for reading in readings if len(reading.ts))
    groups = grouped(sampled, lambda reading: (reading.source, quantity_of(reading.series, reading.metric)))
    merged = []
    for same in groups.values():
        if len(same) == 1 and (np.diff(same[0].ts) > 0).all():
            merged.append(same[0])
            continue
        ts, where = np.unique(np.concatenate([reading.ts for reading in same]), return_inverse=True)
        values = np.full(len(ts), -np.inf)
        np.maximum.at(values, where, np.concatenate([reading.values for reading in same]))
        merged.append(same[0].with_samples(Samples(ts, values, min(reading.spacing for reading in same))))
    return merged


def peak_of_sum(readings: Sequence[Reading], window: Window) -> float | None:
    """The highest total at one time. Each series keeps its latest value, until it has gone quiet."""
    times = functools.reduce(np.union1d, (reading.ts for reading in readings), np.empty(0, np.int64))
    times = times[(times >= window.start) & (times < window.end)]
    total = np.zeros(len(times))
    for reading in readings:
        latest = np.searchsorted(reading.ts, times, side="right") - 1
        patience = np.where(latest == len(reading.ts) - 1, 1, GAP_SPACINGS) * min(reading.spacing, 60 * SECOND)
        total += np.where((latest >= 0) & (times - reading.ts[latest] < patience), reading.values[latest], 0)
    return float(total.max()) if len(times) else None


def weakness(coverage: float, few_refreshes: bool) -> str | None:
    if coverage < ENOUGH_COVERAGE:
        return "low_coverage"
    return "few_refreshes" if few_refreshes else None


def total_figure(
    metric: str,
    value: float,
    unit: str,
    scope: Scope,
    method: str,
    coverage: float,
    few: bool = False,
    better: Better | None = "lower",
) -> Result:
    """A mean or a peak over part of a run is weak, but a total over part of it is wrong."""
    if coverage < 0.995:
        method += f"; samples cover {coverage:.0%} of the window"
    result = figure(metric, value, unit, scope, method, weakness(coverage, few), better)
    if result.flag == "low_coverage":
        return replace(result, value=None, raw_value=repr(value))
    return result


def figure(
    metric: str,
    value: float,
    unit: str,
    scope: Scope | None,
    method: str,
    flag: str | None = None,
    better: Better | None = "lower",
) -> Result:
    return Result(
        origin="telemetry",
        metric=metric,
        value=value,
        unit=unit,
        better=better,
        scope=scope,
        method=method,
        flag=flag,
    ).validated()
