"""The `summaries` table: a row a series, over a run's measured phase."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, SummaryFlag, SummaryRow
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Metric
from gpulake.schemas.telemetry.series import Entity, Floats, Integers, Series
from gpulake.tasks.summarize import statistics
from gpulake.tasks.summarize.copies import Copy, attribute, group_overlapping, quantity_of, scope_of
from gpulake.tasks.summarize.readings import Reading
from gpulake.tasks.summarize.statistics import QUANTILES, Growth

# Energy and CPU time accrue all the while. Other counters count events.
_CONTINUOUS = ("joules", "cores")


@dataclass
class Summary:
    source: str
    query: str
    series: Series
    metric: Metric
    entity: Entity
    sample_count: int
    coverage: float
    span: tuple[int, int]
    flag: SummaryFlag | None = None
    lowest: float | None = None
    mean: float | None = None
    quantiles: tuple[float | None, ...] = (None,) * len(QUANTILES)
    highest: float | None = None
    growth: Growth | None = None
    shared_with: str | None = None

    def row(self) -> SummaryRow:
        p50, p95, p99 = self.quantiles
        return SummaryRow(
            source=self.source,
            metric=self.series.metric,
            labels=self.series.labels,
            series_id=self.series.series_id,
            signal=self.metric.signal,
            unit=self.metric.unit,
            kind=self.metric.kind,
            scope=scope_of(self.entity, self.metric),
            sample_count=self.sample_count,
            coverage=self.coverage,
            min_value=self.lowest,
            mean_value=self.mean,
            p50=p50,
            p95=p95,
            p99=p99,
            max_value=self.highest,
            increase=self.growth.increase if self.growth else None,
            rate=self.growth.rate if self.growth else None,
            flag=self.flag,
            shared_with=self.shared_with,
            **self.entity._asdict(),
        )


def summarize_all(readings: Iterable[Reading], run: Run) -> Iterator[Summary]:
    families: dict[Series, dict[float, Reading]] = defaultdict(dict)
    for reading in readings:
        if reading.metric.kind != "histogram":
            yield summarize(reading, run)
            continue
        labels = reading.series.label_map()
        try:
            bound = float(labels.pop("le")) * reading.metric.scale
        except (KeyError, ValueError):
            yield summarize(replace(reading, metric=Metric.model_construct(signal=reading.series.metric)), run)
            continue
        family = Series.of(reading.series.metric.removesuffix("_bucket"), labels, reading.series.entity)
        families[family][bound] = reading
    for family, buckets in families.items():
        yield _summarize_histogram(family, buckets, run)


def summarize(reading: Reading, run: Run) -> Summary:
    window, metric, ts = run.window, reading.metric, reading.ts
    count = len(reading.inside(window))
    summary = Summary(
        reading.source,
        reading.query,
        reading.series,
        metric,
        reading.series.entity,
        count,
        reading.coverage(window),
        _span(ts, window),
    )
    if metric.kind in ("counter", "histogram"):
        spread = _count(summary, reading, run)
    else:
        spread = statistics.gauge_distribution(ts, reading.values, window, reading.spacing)
    if spread:
        summary.lowest, summary.highest = spread.lowest, spread.highest
        if metric.kind != "state":  # The mean of codes means nothing.
            summary.mean, summary.quantiles = spread.mean, spread.quantiles
    if summary.flag is None:
        summary.flag = _weakness(summary, reading, run)
    return summary


def count_once(summaries: Iterable[Summary]) -> list[Summary]:
    """Without the copies that one source has of a quantity, and with each histogram's mean."""
    by_quantity = grouped(summaries, lambda summary: (summary.source, quantity_of(summary.series, summary.metric)))
    kept = []
    for same in by_quantity.values():
        for group in group_overlapping([Copy(summary.series, *summary.span, _amount(summary)) for summary in same]):
            leader = same[group[0]]
            _, leader.entity, leader.shared_with = attribute([same[index].series for index in group], leader.metric)
            peaks = [same[index].highest for index in group]
            leader.highest = max((peak for peak in peaks if peak is not None), default=None)
            kept.append(leader)
    totals = {(summary.source, summary.metric.signal, summary.series.labels): summary.growth for summary in kept}
    for summary in kept:
        if summary.metric.kind == "histogram" and summary.growth and summary.growth.increase > 0:
            total = totals.get((summary.source, f"{summary.metric.signal}_sum", summary.series.labels))
            summary.mean = total.increase / summary.growth.increase if total else None
    return sorted(kept, key=lambda summary: (summary.source, summary.series.metric, summary.series.labels))


def _span(ts: Integers, window: Window) -> tuple[int, int]:
    """The part of the window that a series lasts. One that lies outside keeps its own times."""
    if not len(ts):
        return 0, 0
    first, last = int(ts[0]), int(ts[-1])
    if last < window.start or first > window.end:
        return first, last
    return max(first, window.start), min(last, window.end)


def _count(summary: Summary, reading: Reading, run: Run) -> statistics.Distribution | None:
    """Fill in a counter's growth. CPU time is named as its rate, cores, and so has a distribution too."""
    ts, values, metric = reading.ts, reading.values, reading.metric
    if metric.unit == "joules":
        ts, values = statistics.refreshes(ts, values)
    steps, in_time = statistics.increments(values), statistics.time_shares(ts, run.window)
    if metric.wraps and (np.diff(values)[in_time > 0] < 0).any():
        summary.flag = "wrapped"
        return None
    if reading.rate:
        shares = statistics.paced_shares(ts, reading.rate.ts, reading.rate.values, run.window)
    elif metric.unit in _CONTINUOUS:
        shares = in_time
    else:
        shares = statistics.event_shares(ts, steps, run.window, run.warmed_up)
    summary.growth = statistics.growth(ts, steps, shares, run.window)
    if metric.unit != "cores" or not summary.growth:
        return None
    # CPU time moves in steps of 10 ms, which would make wild rates of the short intervals around a mark.
    lengths = np.diff(ts)
    usable = (in_time > 0) & (lengths >= min(reading.spacing / 2, lengths[in_time > 0].max()))
    spread = statistics.Distribution.of((steps / lengths * SECOND)[usable], (in_time * lengths)[usable])
    mean = summary.growth.rate
    return replace(spread, mean=mean, lowest=min(spread.lowest, mean), highest=max(spread.highest, mean))


def _summarize_histogram(family: Series, buckets: dict[float, Reading], run: Run) -> Summary:
    bounds = np.array(sorted(buckets))
    every = buckets[bounds[-1]]
    summary = replace(summarize(every, run), series=family)
    if summary.growth is None:
        return summary
    shares = statistics.event_shares(every.ts, statistics.increments(every.values), run.window, run.warmed_up)
    has_reset = np.diff(every.values) < 0

    def increase(bucket: Reading) -> float:
        # A bucket that began later was empty before. All reset together, even one that has caught up again.
        values: Floats = np.append(0, bucket.values)[np.searchsorted(bucket.ts, every.ts, side="right")]
        return float(np.where(has_reset, values[1:], np.diff(values)) @ shares)

    counts = np.array([increase(buckets[bound]) for bound in bounds])
    summary.quantiles = tuple(statistics.bucket_quantile(quantile, bounds, counts) for quantile in QUANTILES)
    return summary


def _weakness(summary: Summary, reading: Reading, run: Run) -> SummaryFlag | None:
    if not summary.sample_count and not (summary.growth and reading.source != "prometheus"):
        return "no_samples"
    if summary.coverage < ENOUGH_COVERAGE:
        return "low_coverage"
    return "few_refreshes" if reading.has_few_refreshes(run.window) else None


def _amount(summary: Summary) -> float:
    if summary.growth:
        return summary.growth.increase
    return (summary.mean or summary.highest or 0) * max(summary.coverage, 1e-9)
