"""A workload's history as its present replicas would have had it. After a cut, fewer of them share the same demand."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpulake.base.times import Window
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.advise.levels import Level, at_the_same_hours, is_autoscaled, lasting_levels
from gpulake.tasks.advise.sizing.history import GPU_SIGNALS, JOB_KINDS, Rows, Workload
from gpulake.tasks.models.values import QUARTER

_CPU_COLUMNS = ("cpu_busiest", "cpu_max", "cpu_mean")
_GPU_RATIOS = tuple(name for name in GPU_SIGNALS if name != "memory_max")
_KINDS_THAT_SHARE_NO_DEMAND = (*JOB_KINDS, "DaemonSet")


def on_present_replicas(workload: Workload, lives: Sequence[Window], period: Window) -> Workload:
    """`lives` are those of its pods."""
    pods_now = workload.replicas["now"] * workload.pods_per_replica
    if not 0 < pods_now < len(lives) or workload.subject.workload_kind in _KINDS_THAT_SHARE_NO_DEMAND:
        return workload
    ends = np.arange(period.start + QUARTER, period.end, QUARTER, dtype=float)
    begun, ended = (
        np.sort(times).searchsorted(ends, "right")
        for times in zip(*((own.start, own.end) for own in lives), strict=True)
    )
    counts = np.where(begun > ended, begun - ended, np.nan)
    levels = lasting_levels(ends, counts, least_count=2)
    if is_autoscaled(levels):
        return replace(workload, is_autoscaled=True)
    if not any(level.value > pods_now for level in levels):
        return workload

    def factors_for(rows: Rows) -> Floats:
        then = _values_at(levels, rows["end"])
        is_after_cut = rows["end"] > ends[counts > pods_now].max()
        return np.where(is_after_cut, 1, np.maximum(then / pods_now, 1))

    compute, gpu = workload.compute, workload.gpu
    return replace(
        workload,
        compute=compute.scaled(_CPU_COLUMNS, _as_far_as_seen(compute, factors_for(compute))),
        gpu=gpu and replace(gpu, rows=gpu.rows.scaled(_GPU_RATIOS, factors_for(gpu.rows), at_most=1)),
    )


def _values_at(levels: Sequence[Level], times: Floats) -> Floats:
    places = np.searchsorted([level.since for level in levels], times, "right") - 1
    return np.array([level.value for level in levels])[np.maximum(places, 0)]


def _as_far_as_seen(rows: Rows, factors: Floats) -> Floats:
    """Some CPU goes on a replica's own upkeep, and does not move. The use since the cut shows how much does."""
    ends, cores = rows["end"], rows["cpu_busiest"]
    is_known = ~np.isnan(cores)
    before, after = is_known & (factors > 1), is_known & (ends > ends[factors > 1].max(initial=0))
    if not (before.any() and after.any()):
        return factors
    weights = at_the_same_hours(ends[before], ends[after])
    had, would_have = (np.average(own[before], weights=weights) for own in (cores, cores * factors))
    moved_share = np.clip((cores[after].mean() - had) / (would_have - had), 0, 1) if had else 1
    return 1 + (factors - 1) * moved_share
