"""Native histograms, as the count, sum and cumulative buckets of classic ones."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from gpulake.schemas.telemetry.catalogue import Catalogue
from gpulake.schemas.telemetry.entities import identify
from gpulake.schemas.telemetry.series import Block


class NativeHistogram(msgspec.Struct):
    count: str
    sum: str
    buckets: list[tuple[int, str, str, str]] | None = None
    """Which ends are open, the lower bound, the upper bound and the count. Empty buckets are left out."""


def classic_series(
    name: str,
    labels: Mapping[str, str],
    samples: Sequence[tuple[float, NativeHistogram]],
    catalogue: Catalogue,
) -> Block:
    """Lower bounds become buckets too, so that a quantile is never spread over the empty range below one."""
    buckets = [(row, *bucket[1:]) for row, (_, sample) in enumerate(samples) for bucket in sample.buckets or []]
    bounds = sorted({bound for _, low, high, _ in buckets for bound in (low, high)} - {"-Inf"} | {"+Inf"}, key=float)
    place = {bound: index for index, bound in enumerate(bounds)}
    counts = np.zeros((len(bounds), len(samples)))
    for row, _, high, count in buckets:
        counts[place[high], row] += float(count)
    totals = [float(sample.count) for _, sample in samples]
    values = np.vstack([counts.cumsum(axis=0)[:-1], totals, totals, [float(sample.sum) for _, sample in samples]])
    series = [identify(f"{name}_bucket", {**labels, "le": bound}, catalogue) for bound in bounds]
    series += [identify(f"{name}_{suffix}", labels, catalogue) for suffix in ("count", "sum")]
    ts = np.array([round(at * 1000) for at, _ in samples], np.int64)
    return Block(series, np.arange(len(series) + 1) * len(ts), np.tile(ts, len(series)), values.ravel())
