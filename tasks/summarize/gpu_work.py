"""Whether a run's GPUs did useful work: their share of the tensor cores' peak, and a stall at its end."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gpulake.base.times import MINUTE, SECOND, Window
from gpulake.schemas.gpu.nvidia import NVML
from gpulake.schemas.gpu.ratings import rating_of
from gpulake.schemas.records.measurements import Device, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry import stalls
from gpulake.tasks.summarize.readings import Reading, figure, merge_copies, weakness

_TENSOR, _CLOCK, _BUSY = "gpu_tensor_active_ratio", "gpu_sm_clock_hertz", "gpu_busy_ratio"
_POWER, _LIMIT, _ENGINE = "gpu_power_watts", "gpu_power_limit_watts", "gpu_engine_active_ratio"
_SIGNALS = (_CLOCK, _BUSY, _POWER, _LIMIT, _ENGINE, *stalls.COUNTER_SIGNALS)

_SHORTEST_BEFORE_FAILING = 10 * SECOND
"""A run that did not succeed was not merely waiting for a checkpoint."""
_LEAST_SAMPLES = 5
_TIME_TO_END = MINUTE


def flops_figure(run: Run, readings: Sequence[Reading]) -> Iterator[Result]:
    """Only if it is known for each of its GPUs."""
    ratios, tensors = [], []
    for device, own in _by_device(run, readings):
        rating = rating_of(device.model)
        if not rating or _TENSOR not in own or _CLOCK not in own or _has_stuck_counters(own, run.window):
            return
        tensor, clock = own[_TENSOR], own[_CLOCK]
        inside = (tensor.ts >= run.window.start) & (tensor.ts < run.window.end)
        if not inside.any():
            return
        hertz = np.interp(tensor.ts[inside], clock.ts, clock.values)
        ratios.append(np.minimum(tensor.values[inside] * hertz / rating.hertz, 1).mean())
        tensors.append(tensor)
    if ratios:
        flag = weakness(min(own.coverage(run.window) for own in tensors), tensors[0].has_few_refreshes(run.window))
        method = "an estimate: tensor activity times the SM clock, over the card's clock at its peak"
        yield figure("flops_ratio", float(np.mean(ratios)), "ratio", "gpu", method, flag, better=None)


def stalled_at_the_end(run: Run, readings: Sequence[Reading]) -> dict[str, Window]:
    """By UUID, the stall in which each GPU ended the run."""
    shortest = stalls.SHORTEST if run.status == "succeeded" else _SHORTEST_BEFORE_FAILING
    found = {}
    for device, own in _by_device(run, readings):
        stall = _last_stall(device, own, run.lifetime) if device.gpu_instance is None else None
        if stall and stall.end - stall.start >= shortest:
            found[device.gpu_uuid] = stall
    return found


def _by_device(run: Run, readings: Sequence[Reading]) -> Iterator[tuple[Device, Mapping[str, Reading]]]:
    """Each with its readings by signal, and its board's. NVML's come before any other source's."""
    devices = [device for device in run.devices if device.assigned]
    boards = {device.gpu_uuid for device in devices}
    wanted = (own for own in readings if own.metric.signal in _SIGNALS and own.series.entity.gpu_uuid in boards)
    by_place: dict[tuple[str | None, str | None], dict[str, Reading]] = defaultdict(dict)
    for reading in sorted(merge_copies(wanted), key=lambda reading: reading.source == NVML):
        entity = reading.series.entity
        instance = entity.gpu_instance if reading.metric.scope == "gpu_instance" else None
        by_place[entity.gpu_uuid, instance][reading.metric.signal] = reading
    for device in devices:
        yield device, by_place[device.gpu_uuid, None] | by_place[device.gpu_uuid, device.gpu_instance]


def _has_stuck_counters(own: Mapping[str, Reading], window: Window) -> bool:
    """A GPU cannot work without either its engine or its memory."""
    others = [own[signal] for signal in (_ENGINE, "gpu_dram_active_ratio") if signal in own]
    is_at_work = _BUSY in own and own[_BUSY].inside(window).any()
    return bool(is_at_work and others and not any(reading.inside(window).any() for reading in (*others, own[_TENSOR])))


def _last_stall(device: Device, own: Mapping[str, Reading], life: Window) -> Window | None:
    power, busy, rating = own.get(_POWER), own.get(_BUSY) or own.get(_ENGINE), rating_of(device.model)
    if not power or not busy:
        return None
    rated_watts = (
        rating.watts if rating else max(own[signal].values.max() for signal in (_POWER, _LIMIT) if signal in own)
    )
    counters = [own[signal] for signal in stalls.COUNTER_SIGNALS if signal in own]
    limits = stalls.WITH_COUNTERS if counters else stalls.WITHOUT_COUNTERS

    ts, watts = power.ts[(power.ts >= life.start) & (power.ts < life.end)], power.inside(life)
    is_busy = np.interp(ts, busy.ts, busy.values) >= limits.least_busy
    spins = is_busy & (watts <= limits.most_watts(rated_watts))
    for counter in counters:
        spins &= np.interp(ts, counter.ts, counter.values) < stalls.QUIET_BELOW
    if not spins.any():
        return None
    last = np.flatnonzero(spins)[-1]
    first = np.flatnonzero(~spins[:last]).max(initial=-1) + 1
    low, high = np.percentile(watts[first : last + 1], [5, 95])
    is_at_the_end = life.end - ts[last] <= _TIME_TO_END + power.spacing and not is_busy[last + 1 :].any()
    is_flat = high - low <= limits.swing * watts[first : last + 1].mean()
    is_stall = is_at_the_end and is_flat and last - first + 1 >= _LEAST_SAMPLES
    return Window(int(ts[first]), int(ts[last])) if is_stall else None
