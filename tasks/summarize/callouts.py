"""What a reader of a run's figures should know: throttling, errors, and company on its GPUs."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpulake.schemas.records.run import Result, Run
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


def call_out(
    run: Run, readings: Sequence[Reading], summaries: Sequence[Summary], figures: Sequence[Result]
) -> list[str]:
    own = {(device.gpu_uuid, device.gpu_instance) for device in run.devices if device.assigned}
    names = {
        device.gpu_uuid: device.gpu_uuid
        if device.gpu_index is None or run.subject == "target"
        else f"GPU {device.gpu_index}"
        for device in run.devices
        if device.assigned
    }
    notes: dict[tuple[str, str], str] = {}  # One a GPU and topic, however many sources and slices say it.
    for one in sorted(readings, key=lambda one: one.source != "nvml"):
        entity = one.series.entity
        is_ours = (entity.gpu_uuid, entity.gpu_instance) in own or one.metric.scope == "gpu"
        if entity.gpu_uuid in names and is_ours and len(one.ts):
            for topic, text in _findings(one, run):
                notes.setdefault((entity.gpu_uuid, topic), f"{names[entity.gpu_uuid]} {text}.")
    for uuid in sorted(
        {uuid for one in summaries if one.shared_with and (uuid := one.entity.gpu_uuid) and uuid in names}
    ):
        notes[uuid, "shared"] = f"{names[uuid]} is time-sliced: its figures include other pods' work."
    for uuid in sorted({uuid for uuid, instance in own if instance is not None}):
        notes[uuid, "board"] = f"Power and energy are those of all of {names[uuid]}, not of a MIG slice."
    weak = [
        f"{sentence} {', '.join(metrics)}."
        for flag, sentence in _FLAGS.items()
        if (metrics := [figure.metric for figure in figures if figure.flag == flag])
    ]
    return [*notes.values(), *weak]


def _findings(reading: Reading, run: Run) -> Iterator[tuple[str, str]]:
    signal, window = reading.metric.signal, run.window
    inside = reading.inside(window)
    if signal == "gpu_throttle_reasons" and len(inside):
        for bits, cause in _THROTTLES.items():
            if share := np.mean(inside.astype(np.int64) & bits > 0):
                yield cause, f"was throttled by {cause} in {max(share, 0.01):.0%} of samples"
    elif signal in _THROTTLE_TIMES and (seconds := _increase(reading, run)):
        yield _THROTTLE_TIMES[signal], f"was throttled by {_THROTTLE_TIMES[signal]} for {seconds:.3g} s"
    elif signal in _ERROR_COUNTS and (count := _increase(reading, run)):
        yield signal, f"had {count:.0f} {_ERROR_COUNTS[signal]}"
    elif signal == "gpu_xid_code":
        # DCGM keeps showing the last code for ever, so only a change is news. NVML gives each one once.
        is_new = np.diff(reading.values, prepend=reading.values[0]) != 0
        is_new[0] = reading.ts[0] > run.lifetime.start + min(reading.spacing, 60_000)
        for code in reading.values[(is_new | (reading.source == "nvml")) & (reading.ts >= run.lifetime.start)]:
            if code:
                yield f"xid {code}", f"raised XID {code:.0f}"
    elif signal == "gpu_process_memory_bytes" and run.subject != "target" and len(inside):
        labels = reading.series.label_map()
        # A container cannot look up the host's process ids, but a process that was there first is not its job.
        was_there_first = run.subject == "job" and reading.ts[0] < run.started_at
        if labels.get("owner") == "other" or (labels.get("owner") == "unknown" and was_there_first):
            size = f"{inside.max() / 2**20:,.0f} MiB"
            yield (
                labels["pid"],
                f"was also used by process {labels['pid']} ({size}), which its figures include",
            )


def _increase(reading: Reading, run: Run) -> float:
    touching = statistics.time_shares(reading.ts, run.window) > 0
    return float(statistics.increments(reading.values)[touching].sum())
