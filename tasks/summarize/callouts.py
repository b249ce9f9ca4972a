"""What a reader of a run's figures should know: throttling, errors, and company on its GPUs and CPUs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpulake.base.text import MIB, quantity
from gpulake.base.times import MINUTE
from gpulake.schemas.gpu.nvidia import HEAT_BITS, NVML, POWER_BRAKE_BIT, POWER_CAP_BIT, SLOWDOWN_BIT
from gpulake.schemas.records.measurements import Device, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.contention import contention_of
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.summarize import statistics
from gpulake.tasks.summarize.gpu_energy import board_powers
from gpulake.tasks.summarize.gpu_memory import is_neighbour, neighbours_of, unlisted_memory
from gpulake.tasks.summarize.gpu_work import stalled_at_the_end
from gpulake.tasks.summarize.readings import Reading, merge_copies, unfollowed_trees
from gpulake.tasks.summarize.summaries import Summary

_THROTTLES = {
    POWER_CAP_BIT: "its power cap",
    SLOWDOWN_BIT: "a hardware slowdown",
    HEAT_BITS: "heat",
    POWER_BRAKE_BIT: "the power brake",
}
_THROTTLE_TIMES = {"gpu_power_throttled_seconds": "its power cap", "gpu_thermal_throttled_seconds": "heat"}
_THROTTLE_SHARES = {f"{signal}_per_second": cause for signal, cause in _THROTTLE_TIMES.items()} | {
    "gpu_hardware_slowdown_ratio": _THROTTLES[SLOWDOWN_BIT]
}
_ERROR_COUNTS = {
    "gpu_ecc_corrected_count": "corrected ECC errors",
    "gpu_ecc_uncorrected_count": "uncorrected ECC errors",
}
_TELLING_SIGNALS = {
    "gpu_throttle_reasons",
    "gpu_xid_code",
    "gpu_process_memory_bytes",
    "gpu_healthy",
    *_THROTTLE_TIMES,
    *_THROTTLE_SHARES,
    *_ERROR_COUNTS,
}
_UNFOLLOWED = (
    "The {} used a container that gpulake could not follow, so it has no CPU or memory figure. One that `docker run` "
    "or `podman run` starts on this machine, and that lasts a second, is followed."
)
_FLAGS = {
    "low_coverage": "Samples cover too little of the run to trust",
    "few_refreshes": "The run spans too few refreshes of their source to trust",
}


class Callout(NamedTuple):
    text: str
    is_throttling: bool = False
    is_stall: bool = False


class _Finding(NamedTuple):
    """About one GPU. Of those on one topic, the first is enough, however many sources and slices say it."""

    topic: str
    words: str
    is_throttling: bool = False


def call_out(
    run: Run, readings: Sequence[Reading], summaries: Sequence[Summary], figures: Sequence[Result]
) -> list[Callout]:
    devices = [device for device in run.devices if device.assigned]
    own = {(device.gpu_uuid, device.gpu_instance) for device in devices}
    names = {device.gpu_uuid: _name_of(device, run) for device in devices}

    ours = [
        reading
        for reading in readings
        if reading.series.entity.gpu_uuid in names
        and (
            reading.metric.scope == "gpu" or (reading.series.entity.gpu_uuid, reading.series.entity.gpu_instance) in own
        )
    ]
    callouts = _of_each_gpu(run, ours, names)
    for uuid, stall in stalled_at_the_end(run, readings).items():
        text = (
            f"{names[uuid]} was stalled for the last {stall.seconds:,.0f} s: busy, at idle power, and moving no data."
        )
        callouts.append(Callout(text, is_stall=True))
    for uuid, power in board_powers(run, readings).items():
        if power.doubted_counter_watts is not None:
            counted, sampled = quantity(power.doubted_counter_watts, "watts"), quantity(power.watts, "watts")
            text = f"The energy counter of {names[uuid]} gives {counted}, which contradicts its power of {sampled}."
            callouts.append(Callout(f"{text} Energy is taken from the power."))
    if not neighbours_of(run, readings) and (unlisted := unlisted_memory(run, readings)):
        size = quantity(unlisted, "bytes")
        callouts.append(Callout(f"Processes that NVML does not list held {size} of GPU memory throughout."))
    contention = contention_of((summary.row() for summary in summaries if summary.source == "host"), run.window.seconds)
    if contention and contention.is_starved and run.subject != "target":
        callouts.append(Callout(f"Contention for CPU starved the {run.subject}: {contention}."))
    if run.subject in unfollowed_trees(readings):
        callouts.append(Callout(_UNFOLLOWED.format(run.subject)))

    time_sliced = {summary.entity.gpu_uuid for summary in summaries if summary.shared_with}
    for uuid in sorted(names.keys() & time_sliced):
        callouts.append(Callout(f"{names[uuid]} is time-sliced: its figures include other pods' work."))
    for uuid in sorted({uuid for uuid, instance in own if instance is not None}):
        callouts.append(Callout(f"Power and energy are those of all of {names[uuid]}, not of a MIG slice."))
    for flag, sentence in _FLAGS.items():
        if metrics := [figure.metric for figure in figures if figure.flag == flag]:
            callouts.append(Callout(f"{sentence} {', '.join(metrics)}."))
    return callouts


def _of_each_gpu(run: Run, readings: Sequence[Reading], names: Mapping[str, str]) -> list[Callout]:
    """A GPU has one history, whichever pods its series name in turn."""
    beginnings: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for reading in readings:
        if len(reading.ts) and reading.metric.signal != "gpu_xid_code":
            beginnings[reading.source, reading.series.entity.gpu_uuid].append(int(reading.ts[0]))

    by_topic: dict[tuple[str, str], Callout] = {}
    histories = merge_copies(reading for reading in readings if reading.metric.signal in _TELLING_SIGNALS)
    for history in sorted(histories, key=lambda reading: reading.source != NVML):
        uuid = history.series.entity.gpu_uuid or ""
        first_reported = min(beginnings[history.source, uuid], default=run.lifetime.start)
        for finding in _findings(history, run, first_reported):
            callout = Callout(f"{names[uuid]} {finding.words}.", finding.is_throttling)
            by_topic.setdefault((uuid, finding.topic), callout)
    return list(by_topic.values())


def _name_of(device: Device, run: Run) -> str:
    """A target's or a job's GPUs may be on several nodes, where their numbers repeat."""
    is_local = run.subject != "target" and not run.slurm
    return f"GPU {device.gpu_index}" if is_local and device.gpu_index is not None else device.gpu_uuid


def _findings(reading: Reading, run: Run, first_reported: int) -> Iterator[_Finding]:
    signal = reading.metric.signal
    inside = reading.inside(run.window)
    if signal == "gpu_throttle_reasons" and len(inside):
        for bits, cause in _THROTTLES.items():
            samples = np.count_nonzero(inside.astype(np.int64) & bits)
            if samples > (bits == SLOWDOWN_BIT):  # One sample of that can be an ordinary change of clock.
                share = samples / len(inside)
                yield _Finding(cause, f"was throttled by {cause} in {max(share, 0.01):.0%} of samples", True)
    elif signal in _THROTTLE_TIMES:
        cause = _THROTTLE_TIMES[signal]
        if seconds := _increase(reading, run):
            yield _Finding(cause, f"was throttled by {cause} for {seconds:.3g} s", True)
    elif signal in _THROTTLE_SHARES and inside.any():
        cause = _THROTTLE_SHARES[signal]
        yield _Finding(cause, f"was throttled by {cause} for {max(inside.mean(), 0.01):.0%} of the time", True)
    elif signal == "gpu_healthy" and not inside.all():
        yield _Finding(signal, "was marked as unhealthy")
    elif signal in _ERROR_COUNTS:
        if count := _increase(reading, run):
            yield _Finding(signal, f"had {count:.0f} {_ERROR_COUNTS[signal]}")
    elif signal == "gpu_xid_code":
        yield from (
            _Finding(f"xid {code}", f"raised XID {code:.0f}") for code in _new_xids(reading, run, first_reported)
        )
    elif signal == "gpu_process_memory_bytes" and len(inside) and is_neighbour(reading, run):
        pid = reading.series.label_map()["pid"]
        size = f"{inside.max() / MIB:,.0f} MiB"
        yield _Finding(pid, f"was also used by process {pid} ({size}), which its figures include")


def _new_xids(reading: Reading, run: Run, first_reported: int) -> Floats:
    """DCGM keeps showing the last code for ever, so one is news only if the GPU reported without it. NVML gives
    each one once."""
    is_new = np.diff(reading.values, prepend=reading.values[0]) != 0
    is_new[0] = reading.ts[0] > first_reported + min(reading.spacing, MINUTE) / 2
    is_news = (is_new | (reading.source == NVML)) & (reading.ts >= run.lifetime.start) & (reading.values != 0)
    codes: Floats = reading.values[is_news]
    return codes


def _increase(reading: Reading, run: Run) -> float:
    touching = statistics.time_shares(reading.ts, run.window) > 0
    return float(statistics.increments(reading.values)[touching].sum())
