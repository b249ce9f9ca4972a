"""The CPU and memory figures of a run: of its process trees, or of a target's containers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.times import SECOND, Window
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Scope
from gpulake.schemas.telemetry.series import Coverage
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.readings import (
    Reading,
    Samples,
    figure,
    merge_copies,
    peak_of_sum,
    total_figure,
    unfollowed_trees,
    weakness,
)
from gpulake.tasks.summarize.summaries import Summary, summarize

_MOST_UNSAMPLED = 0.05
_LEAST_STEP_SAMPLES = 20
_LEAST_CONTAINER_SAMPLES = 3  # A cgroup is read between samples too.


def process_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    """A Slurm job has a tree on each of its nodes."""
    if run.subject in unfollowed_trees(readings):
        return
    own = (reading for reading in readings if (reading.source, reading.query) == ("host", run.subject))
    trees = grouped(own, lambda reading: reading.metric.signal)
    tree_count = max(len(run.slurm.nodes), 1) if run.slurm else 1
    whose = f"the {run.subject}'s process tree" + (f"s on {tree_count} nodes" if tree_count > 1 else "")
    if trees["container_count"]:
        whose += ", with its containers' cgroups"
    # What `srun` or an engine starts is no descendant of the command, and its last moments fall between two samples.
    least_samples = (
        _LEAST_STEP_SAMPLES if trees["step_count"] else _LEAST_CONTAINER_SAMPLES if trees["container_count"] else 0
    )
    is_whole_tree = run.subject == "job" and run.window == run.lifetime and not least_samples
    kernel = run.accounting if is_whole_tree else None

    growths = list(filter(None, (summarize(counter, run).growth for counter in trees["cpu_used_cores"])))
    if kernel:
        yield figure("cpu_seconds", kernel.cpu_seconds, "seconds", "process", f"kernel accounting of {whose}")
    elif growths:
        coverage = min(growth.seconds for growth in growths) / run.window.seconds if len(growths) >= tree_count else 0
        is_short = run.window.seconds * SECOND < least_samples * (run.interval or 0)
        sampled = sum(growth.increase for growth in growths)
        yield _cpu_seconds(sampled, "process", f"sampled counter of {whose}", coverage, is_short)

    peaks = [float(kernel.largest_process_bytes or 0)] if kernel else []
    peaks.append(sum(_peak_within(memory, run.window) for memory in trees["memory_peak_bytes"]))
    covering = [used for used in trees["memory_used_bytes"] if used.coverage(run.window) >= ENOUGH_COVERAGE]
    if max(peaks) > 0:
        is_weak = len(covering) < tree_count or not trees["memory_peak_bytes"]
        flag = "low_coverage" if is_weak else None
        yield figure("memory_peak_bytes", max(peaks), "bytes", "process", f"resident peak of {whose}", flag)


def _peak_within(peaks: Reading, window: Window) -> float:
    """Each sample is the peak since the one before, so the first one past the end still counts."""
    first, last = np.searchsorted(peaks.ts, [window.start + 1, window.end])
    return float(peaks.values[first : last + 1].max(initial=0))


def container_figures(run: Run, readings: Sequence[Reading], summaries: Sequence[Summary]) -> Iterator[Result]:
    containers = [
        reading
        for reading in readings
        if reading.metric.scope == "container"
        and reading.series.entity.container not in (None, "POD", OUTPUT_SIDECAR)
        and is_targets(reading, run)
    ]
    source = min((reading.source for reading in containers), default=None)  # One is enough; two would count twice.
    containers = [reading for reading in containers if reading.source == source]
    counted_once = {summary.series for summary in summaries if summary.source == source}
    cpu = [reading for reading in containers if reading.metric.signal == "cpu_used_cores"]
    cpu = [_from_its_start(reading, run) for reading in cpu if reading.series in counted_once]
    growths = [summarize(reading, run).growth for reading in cpu]
    if used := [growth.increase for growth in growths if growth]:
        method = f"{source}: sum of the target's containers"
        yield _cpu_seconds(sum(used), "container", method, *_strength(cpu, run.window))
    memory = merge_copies([reading for reading in containers if reading.metric.signal == "memory_used_bytes"])
    peak = peak_of_sum(memory, run.window)
    if peak is not None:
        method = f"{source}: sampled working set of the target's containers"
        yield figure("memory_peak_bytes", peak, "bytes", "container", method, weakness(*_strength(memory, run.window)))


def _from_its_start(counter: Reading, run: Run) -> Reading:
    """A Job's container has used nothing when it starts, so its first sample is a total from there."""
    is_jobs_own = run.job and run.resources and counter.series.entity.container == run.resources.container
    if not is_jobs_own or not len(counter.ts) or not run.started_at < counter.ts[0] < run.lifetime.end:
        return counter
    samples = Samples(np.append(run.started_at, counter.ts), np.append(0, counter.values), counter.spacing)
    return counter.with_samples(samples)


def _cpu_seconds(sampled: float, scope: Scope, method: str, coverage: float, few_refreshes: bool = False) -> Result:
    """cAdvisor's last sample of a container is up to 20 s before its end. The time that no sample covers is taken to
    have been like the rest."""
    is_estimable = coverage >= ENOUGH_COVERAGE
    total = sampled / min(coverage, 1) if is_estimable else sampled
    result = total_figure("cpu_seconds", total, "seconds", scope, method, coverage, few_refreshes)
    if result.flag is None and coverage < 1 - _MOST_UNSAMPLED:
        return replace(result, flag="extrapolated")
    return result


def _strength(readings: Sequence[Reading], window: Window) -> tuple[float, bool]:
    """Their coverage together, and whether they rest on too few refreshes."""
    coverage = Coverage(window)
    for reading in readings:
        coverage.add(reading.ts)
    return coverage.share, any(reading.has_few_refreshes(window) for reading in readings)
