"""The CPU and memory figures of a run: of a local process tree, or of a target's containers."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpulake.base.times import Window
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.series import Coverage
from gpulake.schemas.telemetry.workloads import OUTPUT_SIDECAR
from gpulake.tasks.summarize.devices import is_targets
from gpulake.tasks.summarize.figures import figure, merge_copies, peak_of_sum, total_figure, weakness
from gpulake.tasks.summarize.readings import Reading
from gpulake.tasks.summarize.summaries import Summary, summarize


def process_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    tree = {
        reading.metric.signal: reading
        for reading in readings
        if (reading.source, reading.query) == ("host", run.subject)
    }
    kernel = run.accounting if run.subject == "job" and run.window == run.lifetime else None
    whose = f"the {run.subject}'s process tree"
    growth = summarize(tree["cpu_used_cores"], run).growth if "cpu_used_cores" in tree else None
    if kernel:
        yield figure("cpu_seconds", kernel.cpu_seconds, "seconds", "process", f"kernel accounting of {whose}")
    elif growth:
        method = f"sampled counter of {whose}"
        coverage = growth.seconds / run.window.seconds
        yield total_figure("cpu_seconds", growth.increase, "seconds", "process", method, coverage)

    peaks = [float(kernel.largest_process_bytes)] if kernel and kernel.largest_process_bytes else []
    is_weak = False
    if memory := tree.get("memory_peak_bytes"):
        # Each sample is the peak since the one before, so the first one past the end still counts.
        first, last = np.searchsorted(memory.ts, [run.window.start + 1, run.window.end])
        peaks += memory.values[first : last + 1].tolist()
        is_weak = "memory_used_bytes" not in tree or tree["memory_used_bytes"].coverage(run.window) < ENOUGH_COVERAGE
    if peaks and max(peaks) > 0:
        flag = "low_coverage" if is_weak or not memory else None
        yield figure("memory_peak_bytes", max(peaks), "bytes", "process", f"resident peak of {whose}", flag)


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
    cpu = [reading for reading in containers if reading.metric.signal == "cpu_used_cores"]
    ours = {reading.series for reading in cpu}
    if used := [
        summary.growth.increase
        for summary in summaries
        if summary.source == source and summary.series in ours and summary.growth
    ]:
        method = f"{source}: sum of the target's containers"
        yield total_figure("cpu_seconds", sum(used), "seconds", "container", method, *_strength(cpu, run.window))
    memory = merge_copies([reading for reading in containers if reading.metric.signal == "memory_used_bytes"])
    peak = peak_of_sum(memory, run.window)
    if peak is not None:
        method = f"{source}: sampled working set of the target's containers"
        yield figure("memory_peak_bytes", peak, "bytes", "container", method, weakness(*_strength(memory, run.window)))


def _strength(readings: Sequence[Reading], window: Window) -> tuple[float, bool]:
    """Their coverage together, and whether they rest on too few refreshes."""
    coverage = Coverage(window)
    for reading in readings:
        coverage.add(reading.ts)
    return coverage.share, any(reading.has_few_refreshes(window) for reading in readings)
