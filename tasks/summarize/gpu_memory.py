"""The GPU memory figures of a run: of its devices, of its own processes, and of the others on those devices."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpulake.base.groups import grouped
from gpulake.base.text import GIB, listed
from gpulake.base.times import Window
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.records.measurements import ENOUGH_COVERAGE, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.catalogue import Scope
from gpulake.tasks.summarize.readings import Reading, figure, merge_copies, peak_of_sum, weakness

_USED, _USED_AND_RESERVED = "gpu_memory_used_bytes", "gpu_memory_used_and_reserved_bytes"
_PEAK = "gpu_memory_peak_bytes"
_PROCESS, _PROCESS_PEAK = "gpu_process_memory_bytes", "gpu_process_memory_peak_bytes"
_PROCESS_BUSY = "gpu_process_busy_ratio"
_LEAST_UNLISTED_BYTES = GIB  # Less may be the driver's, or a screen's.


def gpu_memory_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    """The peak of the run's devices, whoever used them, and that of its own processes."""
    device_count = sum(device.assigned for device in run.devices)
    chosen = _best_of_each_device(_on_own_devices(run, readings, _USED, _USED_AND_RESERVED), run.window)
    sampled = peak_of_sum(chosen, run.window)
    polled = _peak_of_peaks(_on_own_devices(run, readings, _PEAK), run.window)
    peak = max((own for own in (sampled, polled) if own is not None), default=None)
    if peak is None or not chosen:
        return
    coverage = min(reading.coverage(run.window) for reading in chosen) if len(chosen) == device_count else 0
    flag = weakness(coverage, any(reading.has_few_refreshes(run.window) for reading in chosen))
    scope: Scope = "gpu_instance" if any(device.assigned and device.gpu_instance for device in run.devices) else "gpu"
    sources = listed(reading.source for reading in chosen)
    method = f"{sources}: highest sampled sum over {len(chosen)} of {device_count} devices"
    if polled is not None:
        method += ", with memory polls between samples"
    if any(reading.metric.signal == _USED_AND_RESERVED for reading in chosen):
        method += ", including what an old driver reserves"
    yield figure("gpu_memory_peak_bytes", peak, "bytes", scope, method, flag)

    processes = _on_own_devices(run, readings, _PROCESS_PEAK) if run.subject in ("job", "server") else []
    if own_peak := _peak_of_peaks([process for process in processes if not is_neighbour(process, run)], run.window):
        # Processes that follow each other within a tick would add up, but never had more than the others left.
        staying = [process for process in neighbours_of(run, readings) if _stays_throughout(process, run.window)]
        left = peak - sum(process.values.min() for process in staying)
        method = f"{NVML}: highest sum over the {run.subject}'s processes, with memory polls between samples"
        yield figure("gpu_process_memory_peak_bytes", min(own_peak, float(left)), "bytes", "process", method, flag)


def neighbour_figures(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    """None unless something else used the run's devices."""
    neighbours = neighbours_of(run, readings)
    if neighbours:
        held = _peak_of_peaks(neighbours, run.window) or peak_of_sum(neighbours, run.window)
        method = f"{NVML}: highest sampled sum over other processes"
    else:
        held = unlisted_memory(run, readings)
        method = f"{NVML}: in use from before the command until after it"
    if not held:
        return
    yield figure("gpu_others_memory_bytes", held, "bytes", "process", method, better=None)

    activity = {process.series.labels: process for process in _on_own_devices(run, readings, _PROCESS_BUSY)}
    theirs = [activity.get(process.series.labels) for process in neighbours]
    during = [process.values[process.ts > run.window.start] for process in theirs if process]
    if neighbours and len(during) == len(neighbours) and all(map(len, during)):
        busiest = float(max(values.max() for values in during))
        method = f"{NVML}: highest activity of another process"
        yield figure("gpu_others_busy_ratio", busiest, "ratio", "process", method, better=None)


def neighbours_of(run: Run, readings: Sequence[Reading]) -> list[Reading]:
    """The memory of each other process that was on the run's devices during its measured phase."""
    processes = _on_own_devices(run, readings, _PROCESS)
    present = (
        process for process in processes if len(process.inside(run.window)) or _stays_throughout(process, run.window)
    )
    return [process for process in present if is_neighbour(process, run)]


def is_neighbour(process: Reading, run: Run) -> bool:
    """A container cannot look up the host's process ids, but a process that was there first is not its job."""
    if run.subject not in ("job", "server"):
        return False
    owner = process.series.label_map().get("owner")
    if owner == "unknown":
        return run.subject == "job" and bool(process.ts[0] < run.launched_at)
    return owner != run.subject


def unlisted_memory(run: Run, readings: Sequence[Reading]) -> float:
    """Inside a container, NVML may not list the other containers' processes. Their memory still shows: the job's own
    comes and goes on top of it."""
    if run.subject != "job":
        return 0
    used = [reading for reading in _on_own_devices(run, readings, _USED) if reading.source == NVML]
    floors = [reading.values.min() for reading in used if reading.ts[0] < run.launched_at and np.ptp(reading.values)]
    return float(sum(floor for floor in floors if floor > _LEAST_UNLISTED_BYTES))


def _on_own_devices(run: Run, readings: Sequence[Reading], *signals: str) -> list[Reading]:
    own = {(device.gpu_uuid, device.gpu_instance) for device in run.devices if device.assigned}
    return merge_copies(
        reading
        for reading in readings
        if reading.metric.signal in signals
        and (reading.series.entity.gpu_uuid, reading.series.entity.gpu_instance) in own
    )


def _stays_throughout(process: Reading, window: Window) -> bool:
    return bool(process.ts[0] <= window.start and process.ts[-1] >= window.end)


def _best_of_each_device(readings: Sequence[Reading], window: Window) -> list[Reading]:
    def rank(reading: Reading) -> tuple[bool, bool, bool, float]:
        coverage = reading.coverage(window)
        is_enough = coverage >= ENOUGH_COVERAGE
        return is_enough, reading.metric.signal == _USED, is_enough and reading.source == NVML, coverage

    by_device = grouped(readings, lambda reading: (reading.series.entity.gpu_uuid, reading.series.entity.gpu_instance))
    return [max(same, key=rank) for same in by_device.values()]


def _peak_of_peaks(readings: Sequence[Reading], window: Window) -> float | None:
    """Each sample is the peak since the one before, so the first one past the end still counts."""
    first_past_end = [reading.ts[reading.ts >= window.end][:1] for reading in readings]
    last = max((int(ts[0]) for ts in first_past_end if len(ts)), default=window.end)
    return peak_of_sum(readings, Window(window.start + 1, last + 1))
