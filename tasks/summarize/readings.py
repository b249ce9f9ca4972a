"""A run's series with their meaning attached: valid samples only, in base units."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpulake.base.times import Window
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Catalogue, Metric
from gpulake.schemas.telemetry.series import Floats, Integers, Series, covered, usual_spacing
from gpulake.tasks.lake.samples_file import read_parts


@dataclass(frozen=True)
class Reading:
    source: str
    query: str
    series: Series
    metric: Metric
    ts: Integers
    values: Floats
    spacing: float
    """The usual time between its samples."""

    def inside(self, window: Window) -> Floats:
        return self.values[(self.ts >= window.start) & (self.ts < window.end)]

    def coverage(self, window: Window) -> float:
        return covered(self.ts, window, self.spacing)

    def has_few_refreshes(self, window: Window) -> bool:
        return window.end - window.start < 3 * (self.metric.refresh or 0)


def read_run(samples: Path | BinaryIO, run: Run) -> Iterator[list[Reading]]:
    """Batches that hold a histogram's buckets together. A series that two queries return comes once."""
    catalogue = Catalogue(run.metrics, run.types)
    seen: set[tuple[str, int]] = set()
    for source, query, block in read_parts(samples):
        batch = []
        for series, ts, values in block:
            if (source, series.series_id) in seen:
                continue
            seen.add((source, series.series_id))
            metric = catalogue.describe(series.metric)
            if source in run.refreshes and metric.refresh:
                metric = metric.model_copy(update={"refresh": run.refreshes[source]})
            valid = ~np.isnan(values)
            scale = 1 if metric.kind == "histogram" else metric.scale  # Buckets count; their bounds are scaled.
            spacing = _spacing(ts, None if source == "prometheus" else run.interval, source in ("nvml", "host"))
            batch.append(Reading(source, query, series, metric, ts[valid], values[valid] * scale, spacing))
        yield batch


def _spacing(ts: Integers, interval: int | None, is_ticked: bool) -> float:
    """Two samples say nothing about how many were missed between them, so a sampler's own interval rules.
    A scraped page may be slow, or give times of its own."""
    if interval and (is_ticked or len(ts) < 4):
        return interval
    return max(usual_spacing(ts), interval or 0)
