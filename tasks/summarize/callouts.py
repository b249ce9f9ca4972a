"""What a reader of a run's figures should know: throttling, errors, and company on its GPUs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpulake.base.quantities import MIB
from gpulake.base.times import MINUTE
from gpulake.schemas.records.measurements import Device, Result
from gpulake.schemas.records.run import Run
from gpulake.schemas.telemetry.series import Floats
from gpulake.tasks.summarize import statistics
from gpulake.tasks.summarize.readings import Reading
from gpulake.tasks.summarize.summaries import Summary

# The other bits say that the GPU is idle, or that someone set its clocks.
_THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "the power brake"}
_THROTTLE_TIMES = {"gpu_power_throttled_seconds": "its power cap", "gpu_thermal_throttled_seconds": "heat"}
_ERROR_COUNTS = {
    "gpu_ecc_corrected_count": "corrected ECC errors",
    "gpu_ecc_uncorrected_count": "uncorrected ECC errors",
}
_FLAGS = {
    "low_coverage": "Samples cover too little of the run to trust",
    "few_refreshes": "The run spans too few refreshes of their source to trust",
}


class Callout(NamedTuple):
    text: str
    is_throttling: bool = False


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

    by_topic: dict[tuple[str, str], Callout] = {}
    for reading in sorted(readings, key=lambda reading: reading.source != "nvml"):
        uuid = reading.series.entity.gpu_uuid
        is_ours = (uuid, reading.series.entity.gpu_instance) in own or reading.metric.scope == "gpu"
        if uuid in names and is_ours and len(reading.ts):
            for finding in _findings(reading, run):
                callout = Callout(f"{names[uuid]} {finding.words}.", finding.is_throttling)
                by_topic.setdefault((uuid, finding.topic), callout)
    callouts = list(by_topic.values())

    time_sliced = {summary.entity.gpu_uuid for summary in summaries if summary.shared_with}
    for uuid in sorted(names.keys() & time_sliced):
        callouts.append(Callout(f"{names[uuid]} is time-sliced: its figures include other pods' work."))
    for uuid in sorted({uuid for uuid, instance in own if instance is not None}):
        callouts.append(Callout(f"Power and energy are those of all of {names[uuid]}, not of a MIG slice."))
    for flag, sentence in _FLAGS.items():
        if metrics := [figure.metric for figure in figures if figure.flag == flag]:
            callouts.append(Callout(f"{sentence} {', '.join(metrics)}."))
    return callouts


def _name_of(device: Device, run: Run) -> str:
    """A target's GPUs may be on several nodes, where their numbers repeat."""
    return device.gpu_uuid if device.gpu_index is None or run.subject == "target" else f"GPU {device.gpu_index}"


def _findings(reading: Reading, run: Run) -> Iterator[_Finding]:
    signal = reading.metric.signal
    inside = reading.inside(run.window)
    if signal == "gpu_throttle_reasons" and len(inside):
        for bits, cause in _THROTTLES.items():
            if share := np.mean(inside.astype(np.int64) & bits > 0):
                yield _Finding(cause, f"was throttled by {cause} in {max(share, 0.01):.0%} of samples", True)
    elif signal in _THROTTLE_TIMES:
        cause = _THROTTLE_TIMES[signal]
        if seconds := _increase(reading, run):
            yield _Finding(cause, f"was throttled by {cause} for {seconds:.3g} s", True)
    elif signal in _ERROR_COUNTS:
        if count := _increase(reading, run):
            yield _Finding(signal, f"had {count:.0f} {_ERROR_COUNTS[signal]}")
    elif signal == "gpu_xid_code":
        yield from (_Finding(f"xid {code}", f"raised XID {code:.0f}") for code in _new_xids(reading, run))
    elif signal == "gpu_process_memory_bytes" and len(inside) and _is_neighbour(reading, run):
        pid = reading.series.label_map()["pid"]
        size = f"{inside.max() / MIB:,.0f} MiB"
        yield _Finding(pid, f"was also used by process {pid} ({size}), which its figures include")


def _new_xids(reading: Reading, run: Run) -> Floats:
    """DCGM keeps showing the last code for ever, so only a change is news. NVML gives each one once."""
    is_new = np.diff(reading.values, prepend=reading.values[0]) != 0
    is_new[0] = reading.ts[0] > run.lifetime.start + min(reading.spacing, MINUTE)
    is_news = (is_new | (reading.source == "nvml")) & (reading.ts >= run.lifetime.start) & (reading.values != 0)
    codes: Floats = reading.values[is_news]
    return codes


def _is_neighbour(process: Reading, run: Run) -> bool:
    """A container cannot look up the host's process ids, but a process that was there first is not its job."""
    if run.subject == "target":
        return False
    owner = process.series.label_map().get("owner")
    was_there_first = run.subject == "job" and bool(process.ts[0] < run.started_at)
    return owner == "other" or (owner == "unknown" and was_there_first)


def _increase(reading: Reading, run: Run) -> float:
    touching = statistics.time_shares(reading.ts, run.window) > 0
    return float(statistics.increments(reading.values)[touching].sum())
