"""What a benchmark's runs did with their GPU, apart from what other processes did with it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpulake.base.text import quantity
from gpulake.schemas.earlier_releases import process_memory_peaks
from gpulake.schemas.records.measurements import SummaryRow
from gpulake.tasks.advise.sizing.history import (
    GPU_COLUMNS,
    GPU_SIGNALS,
    POLLED_MEMORY,
    SHARED_GPU,
    Cache,
    GpuUse,
    Rows,
    most,
)
from gpulake.tasks.advise.sizing.past_runs import PastRun
from gpulake.tasks.advise.sizing.vllm import describe_cache
from gpulake.tasks.models.values import BLIP_BELOW, IDLE_BELOW


@dataclass(frozen=True)
class _OtherProcesses:
    """The other processes on a run's GPU."""

    memory: float
    own_memory: float
    """NaN where NVML did not tell the run's own processes."""
    stayed_idle: bool

    @property
    def can_be_told_apart(self) -> bool:
        return self.stayed_idle and not math.isnan(self.own_memory)


def gpu_use(runs: Sequence[PastRun], bytes_per_token: Mapping[str, int]) -> GpuUse | None:
    """Runs whose use cannot be told from a neighbour's are left out, unless there are no others."""
    if not runs[-1].devices:
        return None
    clear = [run for run in runs if not (others := _other_processes(run)) or others.can_be_told_apart]
    runs = [run for run in clear if run.devices] or runs
    newest = runs[-1]
    device, count = newest.devices[0], len(newest.devices)
    is_shared = any(summary.shared_with for summary in _gpu_series(newest, GPU_SIGNALS["memory_max"]))
    obstacle = None
    if is_shared:
        obstacle = SHARED_GPU
    elif count > 1:
        obstacle = f"It has {count} devices, and a process can use only one MIG slice. Name one in `gpus`."
    return GpuUse(
        Rows(GPU_COLUMNS, np.array([_gpu_row(run) for run in runs]).T),
        device.model,
        device.mig_profile,
        count=count,
        memory_bytes=device.memory_bytes,
        obstacle=obstacle,
        doubt=_doubt(newest),
        caveat=_caveat(runs),
        is_shared=is_shared,
        cache=_vllm_cache(newest, bytes_per_token),
    )


def _other_processes(run: PastRun) -> _OtherProcesses | None:
    if run.figure("gpu_others_memory_bytes"):
        stayed_idle = run.value("gpu_others_busy_ratio") < IDLE_BELOW
        return _OtherProcesses(run.value("gpu_others_memory_bytes"), run.peak("gpu_process_memory"), stayed_idle)
    if _was_polled(run) or run.scope("cpu_seconds") != "process":
        return None
    others, own = process_memory_peaks(run.summaries, run.devices)
    return _OtherProcesses(others, own or math.nan, stayed_idle=False) if others else None


def _doubt(run: PastRun) -> str | None:
    others = _other_processes(run)
    if not others or others.can_be_told_apart:
        return None
    held = f"Other processes held {quantity(others.memory, 'bytes')} of its GPU"
    if math.isnan(others.own_memory):
        return f"{held}, and NVML lists none of its own. If they do its work, name them as its `server` or `target`."
    return f"{held}, and their activity cannot be told from its own. Run it on a GPU of its own."


def _caveat(runs: Sequence[PastRun]) -> str | None:
    if others := next(filter(None, map(_other_processes, reversed(runs))), None):
        return f"Other processes held {quantity(others.memory, 'bytes')} of its GPU, and stayed idle."
    if not any(map(_was_polled, runs)):
        return "Its memory was only sampled, so a short peak may have been missed."
    return None


def _was_polled(run: PastRun) -> bool:
    return any(summary.signal in ("gpu_memory_peak_bytes", POLLED_MEMORY) for summary in run.summaries)


def _gpu_row(run: PastRun) -> list[float]:
    values = {name: most(row.max_value for row in _gpu_series(run, signal)) for name, signal in GPU_SIGNALS.items()}
    if values["busy"] >= BLIP_BELOW and np.fmax(values["engine_active"], values["sm_active"]) == 0:
        values |= dict.fromkeys(("engine_active", "sm_active", "dram_active"), math.nan)  # The counters are stuck.
    others = _other_processes(run)
    if others and not math.isnan(others.own_memory):
        values["memory_max"] = others.own_memory
    else:
        polled = most(summary.max_value for summary in _gpu_series(run, POLLED_MEMORY))
        values["memory_max"] = float(np.fmax(run.peak("gpu_memory"), polled))
    return [run.row.ended_at, *values.values()]


def _gpu_series(run: PastRun, signal: str) -> list[SummaryRow]:
    """Those of the run's own devices, and those of no device, as a server's cache is."""
    held = {(device.gpu_uuid, device.gpu_instance) for device in run.devices}
    return [
        summary
        for summary in run.series(signal)
        if not summary.gpu_uuid or (summary.gpu_uuid, summary.gpu_instance) in held
    ]


def _vllm_cache(run: PastRun, bytes_per_token: Mapping[str, int]) -> Cache | None:
    """None for anything but vLLM."""
    of_vllm = [summary.label_map() for summary in run.summaries if summary.metric.startswith(("vllm:", "vllm_"))]
    if of_vllm:
        labels = {name: value for label_map in of_vllm for name, value in label_map.items()}
        return describe_cache(labels, labels.get("model_name"), bytes_per_token)
    return Cache() if "vllm" in f"{run.row.image} {run.row.benchmark}".lower() else None
